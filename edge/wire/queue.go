package wire

import "github.com/ringcdn/ringcdn/internal/message"

// What the kernel may queue for an HTTP/1 client. Its memory for sockets is shared by
// the whole host, so a few hundred clients that stop reading could use it all up.
const (
	// shortQueue is for a body that is being relayed. With megabytes, a stalled
	// client would look fast, and be given memory upstream.
	shortQueue = 256 << 10

	// longQueue is for a hit, and is Linux's own default limit.
	longQueue = 4 << 20

	// maxSlowQueues is how much slow clients may hold in all, before new bodies are
	// rationed. Rations can double the CPU time of a fast download, so they wait for a need.
	maxSlowQueues = 32 << 20
)

// limitQueue prepares the socket for a response. If it reports true, FreeQueue must follow that.
func (c *conn) limitQueue(resp *message.Response, hit bool) (limited bool) {
	if resp.Body == nil || 0 <= resp.Length && resp.Length <= shortQueue {
		return false
	}
	switch scarce := c.server.load.slowQueues.Load() >= maxSlowQueues; {
	case scarce && hit:
		c.socket.Ration(longQueue)
	case scarce:
		c.socket.Ration(shortQueue)
	case hit:
		return false
	default:
		c.socket.KeepQueueShort(shortQueue)
	}
	return true
}

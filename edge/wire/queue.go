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

// queueLimit is what a socket may queue. The zero value leaves that to the kernel.
type queueLimit struct {
	most     int
	rationed bool
}

func queueLimitFor(resp *message.Response, hit, scarce bool) queueLimit {
	long := resp.Body != nil && (resp.Length < 0 || resp.Length > shortQueue)
	switch {
	case long && !hit:
		return queueLimit{shortQueue, scarce}
	case scarce: // short bodies too, since a client can ask for many and read none
		return queueLimit{longQueue, true}
	}
	return queueLimit{}
}

// limitQueue prepares the socket for a response. The limit stays until another
// response needs another, so most cost no system call.
func (c *conn) limitQueue(resp *message.Response, hit bool) {
	limit := queueLimitFor(resp, hit, c.server.load.slowQueues.Load() >= maxSlowQueues)
	if limit == c.queue {
		return
	}
	c.queue = limit
	if limit.rationed {
		c.socket.Ration(limit.most)
	} else {
		c.socket.EndRation(limit.most)
	}
}

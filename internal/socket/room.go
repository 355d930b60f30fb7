package socket

import "sync/atomic"

// FreeWaiters is how many of a [Group]'s connections may wait with full buffers.
// Keeping to the room in a socket costs a fast client up to a fifth more CPU,
// which is worth paying only once the buffers add up.
const FreeWaiters = 64

// unknownRoom is the room of a socket that cannot be measured.
const unknownRoom = 1 << 20

// Group is what the connections of one server share.
type Group struct {
	Splicer
	Relayed Burst        // for responses that an origin has just sent
	waiting atomic.Int64 // writes that wait for the other side
	lot     lot
}

// Close must follow the end of the group's last connection.
func (g *Group) Close() {
	g.Splicer.Close()
	g.lot.close()
}

// Room returns how many bytes, up to most, a writer should prepare. While many of
// the group's writes wait, that is about what the socket takes without a wait,
// so that the writer holds no buffer if the other side stalls.
func (s *Conn) Room(most int) int {
	if s.group == nil || s.group.waiting.Load() < FreeWaiters {
		return most
	}
	if s.room.Load() < int64(most) {
		_ = s.raw.Control(s.measure) // if it is closed, the write says so
	}
	return int(min(max(s.room.Load(), 0), int64(most)))
}

func (g *Group) countWaiting(change int64) {
	if g != nil {
		g.waiting.Add(change)
	}
}

package wire

import (
	"cmp"
	"time"

	"github.com/ringcdn/ringcdn/internal/socket"
)

// MaxHeaderBytes bounds a request's line and header. A longer one gets 431.
const MaxHeaderBytes = 64 << 10

const tooManyFields = "The request has too many header fields.\n"

// Limits bounds what clients can hold. A zero field takes its default.
type Limits struct {
	// Connections bounds the open connections. At the limit, the client address
	// that holds most loses one to each newcomer. The default is three quarters
	// of the limit on open files, up to 100,000. With nine tenths in use the
	// timeouts shrink tenfold, so that idle and slow clients make room.
	Connections int

	// Header is the time for a TLS handshake, and for a request's head: from
	// its first byte, or from the start of a new connection. Default 20 s.
	Header time.Duration

	// Idle is how long a connection is kept between requests. Default 120 s.
	Idle time.Duration

	// Stall is how long a client may send none of its upload, or take none of
	// its response. A transfer that moves has no time limit. Default 60 s.
	Stall time.Duration
}

const (
	crowdedSpeedup = 10

	// shutdownGrace is how long a closing server keeps a connection after its
	// last response. A busy client thus learns of the close from a response,
	// and not from a request that fails.
	shutdownGrace = 500 * time.Millisecond

	// lingerTime is how long a closing connection's input is discarded. To
	// close with input unread sends a reset, which can destroy the response.
	lingerTime = time.Second
)

func (l Limits) withDefaults() Limits {
	clients, _ := socket.FileShares()
	return Limits{
		Connections: cmp.Or(l.Connections, clients),
		Header:      cmp.Or(l.Header, 20*time.Second),
		Idle:        cmp.Or(l.Idle, 120*time.Second),
		Stall:       cmp.Or(l.Stall, 60*time.Second),
	}
}

// crowded reports whether open connections are close to the limit.
func (l Limits) crowded(open int) bool {
	return open*10 >= l.Connections*9
}

// at returns the limits that hold with so many connections open.
func (l Limits) at(open int) Limits {
	if l.crowded(open) {
		l.Header /= crowdedSpeedup
		l.Idle /= crowdedSpeedup
		l.Stall /= crowdedSpeedup
	}
	return l
}

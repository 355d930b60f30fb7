package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	tcp "github.com/ringcdn/ringcdn/internal/socket"
)

// glance is how long a read waits before it starts to watch its
// context. Most end sooner, and so never pay for watching.
const glance = 50 * time.Millisecond

// socket is a TCP connection whose reads and writes fail when ctx ends or
// nothing moves for too long. It lies under TLS, which cannot go on after a
// write that timed out part of the way.
type socket struct {
	tcp.Conn
	ctx           context.Context // of the call that is reading
	patience      time.Duration   // for a read; 0 waits for ever
	writePatience time.Duration
	readBy        time.Time // the read deadline that is set
	glancing      bool      // the next read has its deadline already
	polling       bool      // reads do not wait, and only tell whether there is news
	ended         bool      // a read has met the end of the TCP stream

	// While an upload goes on, the origin's silence is no lack of progress.
	uploading      atomic.Bool
	awaitingClient atomic.Bool
	lastUpload     atomic.Pointer[time.Time]
}

var errUnasked = errors.New("closed, or sent bytes that nobody asked for")

func (s *socket) Read(p []byte) (int, error) {
	if s.polling {
		if s.Quiet() {
			return 0, os.ErrDeadlineExceeded // the one error that TLS survives
		}
		return 0, errUnasked
	}
	s.beginGlance()
	s.glancing = false
	n, err := s.Conn.Read(p)
	if expired(err) {
		start := time.Now()
		n, err = s.watching(func() (int, error) { return s.readPatiently(p, start) })
	}
	if err == io.EOF {
		s.ended = true
	}
	return n, err
}

// beginGlance limits the wait for the next read's input to a glance. Half of one
// will do, which spares a busy connection most changes of its timer.
func (s *socket) beginGlance() {
	if s.glancing {
		return
	}
	s.glancing = true
	if left := time.Until(s.readBy); left < glance/2 || left > glance {
		s.readBy = time.Now().Add(glance)
		_ = s.SetReadDeadline(s.readBy) // if it fails, so does the read
	}
}

// watching closes the connection if ctx ends during wait. It then fails
// whatever wait says, or the close could hit the connection's next user.
func (s *socket) watching(wait func() (int, error)) (int, error) {
	stop := context.AfterFunc(s.ctx, func() { _ = s.Close() })
	n, err := wait()
	if !stop() {
		return 0, s.ctx.Err()
	}
	return n, err
}

func (s *socket) readPatiently(p []byte, start time.Time) (int, error) {
	for {
		deadline := s.readDeadline(start)
		if !deadline.IsZero() && time.Now().After(deadline) {
			return 0, fmt.Errorf("%w: nothing received for %s", ErrTimeout, s.patience)
		}
		if n, err := s.readUntil(p, deadline); !expired(err) {
			return n, err
		}
	}
}

func (s *socket) readUntil(p []byte, deadline time.Time) (int, error) {
	s.readBy = deadline
	if err := s.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

func (s *socket) readDeadline(start time.Time) time.Time {
	if s.patience == 0 {
		return time.Time{}
	}
	if s.awaitingClient.Load() {
		start = time.Now()
	} else if last := s.lastUpload.Load(); last != nil && last.After(start) {
		start = *last
	}
	return start.Add(s.patience)
}

func (s *socket) Write(p []byte) (int, error) {
	written, err := s.WriteNow(p)
	s.noteWritten(written)
	if err != nil || written == len(p) {
		return written, err
	}
	if s.uploading.Load() { // ctx is the reader's to watch
		return s.writePatiently(p, written)
	}
	return s.watching(func() (int, error) { return s.writePatiently(p, written) })
}

func (s *socket) writePatiently(p []byte, written int) (int, error) {
	for {
		n, err := s.writeSome(p[written:])
		written += n
		if !expired(err) {
			return written, err
		}
		if n == 0 {
			return written, fmt.Errorf("%w: nothing accepted for %s", ErrTimeout, s.writePatience)
		}
	}
}

func (s *socket) writeSome(p []byte) (int, error) {
	if err := s.SetWriteDeadline(time.Now().Add(s.writePatience)); err != nil {
		return 0, err
	}
	n, err := s.Conn.Write(p)
	s.noteWritten(n)
	return n, cmp.Or(s.SetWriteDeadline(time.Time{}), err)
}

func (s *socket) noteWritten(n int) {
	if n > 0 && s.uploading.Load() {
		s.noteUpload()
	}
}

func (s *socket) noteUpload() {
	s.lastUpload.Store(new(time.Now()))
}

func expired(err error) bool {
	return err != nil && errors.Is(err, os.ErrDeadlineExceeded)
}

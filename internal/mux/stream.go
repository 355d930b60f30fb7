package mux

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

var (
	errStopped = errors.New("stream stopped")
	errLength  = errors.New("body differs from its declared length")
)

// Stream is the sending half of one response. One goroutine sends; any may
// call Grant and Stop.
type Stream struct {
	w      *Writer
	id     uint32
	ctx    context.Context
	cancel context.CancelFunc
	stall  time.Duration
	timer  *time.Timer // stops a stream that has waited for stall

	// Guarded by w.mu.
	wake      sync.Cond
	credit    int64
	remaining int64 // of the declared length; negative if there is none
	sentAt    int64 // w.sent when the timer was set
	queued    bool
	over      bool // ended or stopped: it sends no more
}

// Open starts a stream that may send credit bytes until [Stream.Grant]. It is
// stopped if it cannot send for stall, unless that is 0. Stop it when done.
func (w *Writer) Open(ctx context.Context, id uint32, credit int64, stall time.Duration) *Stream {
	s := &Stream{w: w, id: id, credit: credit, stall: stall}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.wake.L = &w.mu
	w.mu.Lock()
	defer w.mu.Unlock()
	w.streams++
	return s
}

// Streams counts the streams that have neither ended nor been stopped. A
// stream leaves the count before the other side can see its end.
func (w *Writer) Streams() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.streams
}

// Context ends when s is stopped.
func (s *Stream) Context() context.Context { return s.ctx }

// Stop makes sure that s sends no more, and ends its context.
func (s *Stream) Stop() {
	s.w.mu.Lock()
	s.end()
	s.w.mu.Unlock()
	s.cancel()
}

func (s *Stream) end() {
	if !s.over {
		s.over = true
		s.w.streams--
		s.wake.Signal()
	}
}

// Head sends the frames that build appends, unless s is over. build runs
// under the Writer's lock, and reports whether they end the stream.
func (s *Stream) Head(build func(dst []byte) (frames []byte, ended bool)) (more bool) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if s.over || s.w.err != nil {
		return false
	}
	batch, ended := s.w.open(), false
	if *batch, ended = build(*batch); ended {
		s.end()
		s.push()
	} else {
		s.w.flushSoon() // the first bytes of the body may be in time to share the write
	}
	return !ended
}

// Send sends the body of resp, which it closes, and ends the stream. After
// an error the stream has not ended, and the caller must reset it.
func (s *Stream) Send(resp *message.Response) error {
	s.remaining = resp.Length
	err := resp.Copy(s.ctx, sender{s})
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	switch {
	case resp.Length > 0 && s.remaining == 0:
		return nil // the last bytes ended the stream
	case err != nil:
		return err
	case s.over || s.w.err != nil:
		return errStopped
	case s.remaining > 0:
		return errLength
	}
	s.add(nil, End)
	return nil
}

// sender is a Stream as the destination of a body.
type sender struct{ *Stream }

func (s sender) Write(p []byte) (int, error) {
	w := s.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.remaining >= 0 && int64(len(p)) > s.remaining {
		return 0, errLength
	}
	for sent := 0; sent < len(p); {
		if !s.awaitTurn() {
			return sent, errStopped
		}
		n := min(int64(len(p)-sent), s.credit, w.credit, batchSize)
		s.credit, w.credit, s.remaining = s.credit-n, w.credit-n, s.remaining-n
		w.sent += n
		var flags uint8
		if s.remaining == 0 {
			flags = End
		}
		s.add(p[sent:sent+int(n)], flags)
		sent += int(n)
	}
	return len(p), nil
}

func (s *Stream) add(data []byte, flags uint8) {
	batch := s.w.open()
	*batch = AppendData(*batch, s.id, data, flags)
	if flags == End {
		s.end()
	}
	s.push()
}

// push writes at once if no other stream is open that could share the write.
func (s *Stream) push() {
	others := s.w.streams
	if !s.over {
		others--
	}
	if others == 0 {
		s.w.flush()
	} else {
		s.w.flushSoon()
	}
}

package mux

import "time"

// Grant adds to the connection's credit and returns the sum.
func (w *Writer) Grant(n int64) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.credit += n
	w.wakeNext()
	return w.credit
}

// Spend takes n bytes of the connection's credit if it has them. It is for
// a body that is appended whole, between Begin and Commit.
func (w *Writer) Spend(n int) bool {
	if int64(n) > w.credit {
		return false
	}
	w.credit -= int64(n)
	return true
}

// Grant adds to the stream's credit, which may go below zero, and returns the sum.
func (s *Stream) Grant(n int64) int64 {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.credit += n
	s.wake.Signal()
	return s.credit
}

// Spend is [Writer.Spend] for the build function of [Stream.Head], and takes
// the stream's credit too.
func (s *Stream) Spend(n int) bool {
	if int64(n) > s.credit || !s.w.Spend(n) {
		return false
	}
	s.credit -= int64(n)
	return true
}

// awaitTurn waits until s may add a frame, and returns how large, or 0 if it
// never may. Streams take turns in order, and only the first in line is woken.
func (s *Stream) awaitTurn() int {
	w := s.w
	defer s.leaveQueue()
	for waited := false; !s.over && w.err == nil; waited = true {
		if s.credit <= 0 {
			s.leaveQueue()
		} else if turn := s.turn(); turn > 0 {
			s.unwatch(waited)
			return turn
		} else if s.queued == nil {
			s.queued = w.queue.PushBack(s)
		}
		if !waited {
			s.watch()
		}
		w.flushSoon()
		s.wake.Wait()
	}
	s.unwatch(true)
	return 0
}

// turn returns how much s may add now.
func (s *Stream) turn() int {
	w := s.w
	if w.queue.Front() != s.queued || w.credit <= 0 {
		return 0
	}
	return int(min(s.credit, w.credit, int64(w.space())))
}

func (s *Stream) leaveQueue() {
	if s.queued != nil {
		s.w.queue.Remove(s.queued)
		s.queued = nil
		s.w.wakeNext()
	}
}

func (w *Writer) wakeNext() {
	if first := w.queue.Front(); first != nil {
		first.Value.(*Stream).wake.Signal()
	}
}

func (s *Stream) watch() {
	s.sentAt = s.w.sent
	if s.timer != nil {
		s.timer.Reset(s.stall)
	} else if s.stall > 0 {
		s.timer = time.AfterFunc(s.stall, s.expire)
	}
}

func (s *Stream) unwatch(waited bool) {
	if waited && s.timer != nil {
		s.timer.Stop()
	}
}

// expire stops a stream that its receiver has starved of credit. One that is
// merely in line on a slow connection waits on.
func (s *Stream) expire() {
	s.w.mu.Lock()
	moving := s.queued != nil && (s.w.credit > 0 || s.w.sent != s.sentAt)
	if moving {
		s.watch()
	}
	s.w.mu.Unlock()
	if !moving {
		s.Stop()
	}
}

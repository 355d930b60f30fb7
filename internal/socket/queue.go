package socket

// A rationed queue starts at firstQueue, and is never more than a quarter of what has been written.
const (
	firstQueue = 16 << 10
	queueShare = 4
)

// KeepQueueShort makes writes wait while the kernel has over size bytes that it has
// not begun to send. On a slow path it would otherwise queue megabytes of one
// response, and all later ones would have to wait behind them.
func (s *Conn) KeepQueueShort(size int) {
	_ = s.raw.Control(func(fd uintptr) { s.limitQueue(fd, int64(size)) }) // closed: nothing is queued
}

func (s *Conn) limitQueue(fd uintptr, size int64) {
	s.maxQueue.Store(size)
	s.room.Store(0)
	sysLimitQueue(fd, size)
}

// Ration makes the other side earn its queue by reading, up to most bytes, a
// power of two. What it earned under an earlier ration counts.
func (s *Conn) Ration(most int) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.ration = int64(most)
	s.KeepQueueShort(int(s.earnedQueue()))
}

// EndRation replaces any ration with a fixed limit, or with none if size is 0.
func (s *Conn) EndRation(size int) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.ration = 0
	s.KeepQueueShort(size)
}

// earn notes that n bytes of a rationed body were written. It needs s.writing.
func (s *Conn) earn(fd uintptr, n int) {
	s.earned += int64(n)
	if size := s.earnedQueue(); size > s.maxQueue.Load() {
		s.limitQueue(fd, size)
	}
}

// earnedQueue grows by doubling, so that it seldom changes.
func (s *Conn) earnedQueue() int64 {
	size := int64(firstQueue)
	for size < s.ration && 2*size <= s.earned/queueShare {
		size *= 2
	}
	return size
}

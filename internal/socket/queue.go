package socket

// The kernel's memory for sockets is shared by the whole host. Left alone it queues
// up to 4 MiB for each client, so a few hundred that stop reading can use it all up.
const (
	// ShortQueue is the most that the kernel may queue of a rationed body.
	ShortQueue = 256 << 10

	// In a crowd, a body's queue starts at firstQueue, and doubles whenever it
	// would still be no more than a queueShare-th of what has been written.
	firstQueue = 16 << 10
	queueShare = 4
)

// KeepQueueShort makes writes wait while the kernel has over size bytes that
// it has not begun to send; 0 lifts the limit. On a slow path it would otherwise
// queue megabytes of one response, and all later ones would have to wait behind them.
func (s *Conn) KeepQueueShort(size int) {
	_ = s.raw.Control(func(fd uintptr) { s.limitQueue(fd, int64(size)) }) // closed: nothing is queued
}

func (s *Conn) limitQueue(fd uintptr, size int64) {
	s.maxQueue.Store(size)
	s.room.Store(0)
	sysLimitQueue(fd, size)
}

// Ration keeps the queue short for one body, until [Conn.EndRation]. In a crowd, the
// client has to earn even that much by reading, so one that reads nothing costs little.
func (s *Conn) Ration() {
	if !s.group.Crowded() {
		s.KeepQueueShort(ShortQueue)
		return
	}
	s.KeepQueueShort(firstQueue)
	s.writing.Lock()
	defer s.writing.Unlock()
	s.earning, s.earned = true, 0
}

// EndRation lifts the limit.
func (s *Conn) EndRation() {
	s.writing.Lock()
	s.earning = false
	s.writing.Unlock()
	s.KeepQueueShort(0)
}

// earn notes that n bytes were written. It needs s.writing.
func (s *Conn) earn(fd uintptr, n int) {
	s.earned += int64(n)
	if doubled := 2 * s.maxQueue.Load(); doubled <= s.earned/queueShare {
		s.limitQueue(fd, doubled)
		s.earning = doubled < ShortQueue
	}
}

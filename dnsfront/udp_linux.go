package dnsfront

import (
	"cmp"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// From busyRate queries a second, measured over each rateWindow, waking
	// for each query costs more than looking for them every pollInterval.
	busyRate     = 50_000
	rateWindow   = 10 * time.Millisecond
	pollInterval = 200 * time.Microsecond
)

// udpSocket answers a socket's queries in batches. Nearly all the cost of DNS
// is the kernel's, and the part that can be saved is waking up. So, as a
// network card does, it is woken by each arrival while they are few, and by a
// short timer while they are many.
//
// Go's poller would hear of every arrival and every finished send. It is
// therefore given an epoll of our own, which holds the timer, and the socket
// only while that is quiet. A goroutine that waits on it holds no thread.
type udpSocket struct {
	socket, timer, epoll int

	poller *os.File // of epoll
	raw    syscall.RawConn
	step   func(uintptr) bool // s.drain, bound once
	batch  *batch
	err    error

	busy        bool
	windowStart time.Time
	received    int // since windowStart
}

// newUDPSocket takes conn's socket, and closes conn.
func newUDPSocket(f *Front, conn *net.UDPConn) (*udpSocket, error) {
	defer func() { _ = conn.Close() }()
	local := conn.LocalAddr().(*net.UDPAddr).IP
	s := &udpSocket{socket: -1, timer: -1, batch: newBatch(f, local.IsUnspecified())}
	s.step = s.drain
	err := s.adopt(conn)
	if err == nil {
		err = s.setOptions(local)
	}
	if err == nil {
		err = s.openPoller()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *udpSocket) adopt(conn *net.UDPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { s.socket, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return cmp.Or(controlErr, os.NewSyscallError("fcntl", err))
}

func (s *udpSocket) setOptions(local net.IP) error {
	// Replies are small enough for any path. Never fragmenting them spares
	// the kernel an ID for each, and leaves a forger no fragment to replace.
	_ = unix.SetsockoptInt(s.socket, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE)
	if !local.IsUnspecified() {
		return nil
	}
	level, option := unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO // covers IPv4 on a dual socket
	if local.To4() != nil {
		level, option = unix.IPPROTO_IP, unix.IP_PKTINFO
	}
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(s.socket, level, option, 1))
}

func (s *udpSocket) openPoller() (err error) {
	if s.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	if s.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	nonblockErr := unix.SetNonblock(s.epoll, true) // so that NewFile gives it to Go's poller
	s.poller = os.NewFile(uintptr(s.epoll), "epoll")
	s.raw, err = s.poller.SyscallConn()
	return cmp.Or(nonblockErr, err, s.watch(unix.EPOLL_CTL_ADD, s.timer), s.watch(unix.EPOLL_CTL_ADD, s.socket))
}

func (s *udpSocket) watch(op, fd int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epoll, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN}))
}

func (s *udpSocket) close() {
	if s.poller != nil {
		_ = s.poller.Close() // waits for drain to return
	}
	_, _ = unix.Close(s.timer), unix.Close(s.socket)
}

// serve answers queries for a while.
func (s *udpSocket) serve() error {
	if err := s.raw.Read(s.step); err != nil {
		return err
	}
	return s.err
}

// drain answers one batch. It returns false, to wait, if that emptied the
// socket: a later arrival or the timer will end the wait, so there is no need
// for one more call to be told that nothing is left.
func (s *udpSocket) drain(uintptr) (done bool) {
	var count int
	if count, s.err = s.batch.exchange(s.socket); s.err != nil {
		return true
	}
	s.pace(count)
	if count == batchSize {
		return true
	}
	if s.busy {
		once := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(pollInterval))}
		_, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(s.timer), 0, uintptr(unsafe.Pointer(&once)), 0, 0, 0)
		return errno != 0 // with no timer to end it, do not wait
	}
	return false
}

// pace counts arrivals, and at the end of each window chooses what wakes us.
func (s *udpSocket) pace(arrivals int) {
	s.received += arrivals
	elapsed := time.Since(s.windowStart)
	if elapsed < rateWindow {
		return
	}
	busy := float64(s.received) >= busyRate*elapsed.Seconds()
	s.windowStart, s.received = time.Now(), 0
	op := unix.EPOLL_CTL_ADD
	if busy {
		op = unix.EPOLL_CTL_DEL
	}
	// Either way of waking works, so after a failure the present one stays.
	if busy != s.busy && s.watch(op, s.socket) == nil {
		s.busy = busy
	}
}

// Package socket has the TCP connection under the lanes, the peer link and the
// origin client, where a system call is most of what a request costs.
package socket

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Conn is a TCP connection that spends as few system calls as it can. Like any
// [net.Conn] it may be shared: readers take turns, and so do writers.
//
// An ordinary Read tries the socket, finds it empty, waits and tries again.
// Inside [Conn.Poll] the first try is saved.
type Conn struct {
	tcp   transport
	raw   syscall.RawConn
	group *Group

	polled  int  // the descriptor while Poll's step runs, else -1
	drained bool // the last read in this step emptied the socket
	hasty   bool // a Read returns ErrDrained in place of waiting; see Bulk

	reading sync.Mutex // held for a whole Read, Ask, Quiet or Poll
	in      input
	probe   [1]byte
	unread  []byte // see Unread

	writing sync.Mutex // held for a whole write; TLS writes from within a read too
	out     output
	batch   *[]byte // set during Gather
	corked  bool    // see Cork
	ration  int64   // the most that its queue may grow to; 0 outside Ration
	earned  int64   // bytes written under all rations

	waits    atomic.Uint64
	room     atomic.Int64 // as last measured, less what was written since
	maxQueue atomic.Int64 // see KeepQueueShort
	heard    atomic.Bool

	lull   lull
	ticket atomic.Int32 // of its latest stay in the group's lot; 0 if it never parked

	// Bound once, since a method value that escapes is an allocation.
	tryRead, tryWrite, tryAsk func(fd uintptr) bool
	tryProbe, measure         func(fd uintptr)
}

// transport is what a Conn needs of a [net.TCPConn], besides its [syscall.RawConn].
type transport interface {
	Close() error
	CloseRead() error
	CloseWrite() error
	SetLinger(seconds int) error
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
	SetDeadline(time.Time) error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// longAgo is a deadline that ends any wait.
var longAgo = time.Unix(1, 0)

// Wrap returns conn as a Conn that sends no files, or unchanged if it is not
// an open TCP connection.
func Wrap(conn net.Conn) net.Conn {
	s := new(Conn)
	if tcp, ok := conn.(*net.TCPConn); ok && s.Init(tcp, nil) == nil {
		return s
	}
	return conn
}

// Init makes s the owner of tcp. Without a group it sends no files.
func (s *Conn) Init(tcp *net.TCPConn, group *Group) error {
	raw, err := tcp.SyscallConn()
	s.init(tcp, raw, group)
	return err
}

func (s *Conn) init(tcp transport, raw syscall.RawConn, group *Group) {
	s.tcp, s.raw, s.group, s.polled = tcp, raw, group, -1
	s.tryRead, s.tryWrite, s.tryAsk = s.readReady, s.writeReady, s.askReady
	s.tryProbe = func(fd uintptr) { s.readReady(fd) }
	s.measure = func(fd uintptr) { s.room.Store(sysRoom(fd, s.maxQueue.Load())) }
}

// Heard reports whether any input has been read.
func (s *Conn) Heard() bool { return s.heard.Load() }

// HungUp reports whether the client has closed or reset its side.
func (s *Conn) HungUp() (gone bool) {
	return s.raw.Control(func(fd uintptr) { gone = sysHungUp(int(fd)) }) != nil || gone
}

// Unsent returns how many bytes the client has yet to acknowledge, if known.
func (s *Conn) Unsent() (n int) {
	_ = s.raw.Control(func(fd uintptr) { n = sysUnsent(int(fd)) }) // closed: none
	return n
}

// HasInput reports whether bytes have arrived that are yet to be read.
func (s *Conn) HasInput() (has bool) {
	_ = s.raw.Control(func(fd uintptr) { // closed: none
		n, _, _ := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // an error is no input
		has = n > 0
	})
	return has
}

// EndInput wakes the reader, which gets what has arrived and then io.EOF.
func (s *Conn) EndInput() {
	_ = s.tcp.CloseRead() // it fails only if the reader has had its error
}

// ResetOnClose chooses whether closing, even by the death of the process,
// resets the connection.
func (s *Conn) ResetOnClose(reset bool) {
	seconds := -1
	if reset {
		seconds = 0
	}
	_ = s.tcp.SetLinger(seconds) // it fails only if closed already
}

// Close also resumes the connection if it is parked.
func (s *Conn) Close() error {
	err := s.tcp.Close()
	if ticket := s.ticket.Load(); ticket != 0 {
		s.group.lot.wake(ticket)
	}
	return err
}

func (s *Conn) CloseWrite() error                  { return s.tcp.CloseWrite() }
func (s *Conn) LocalAddr() net.Addr                { return s.tcp.LocalAddr() }
func (s *Conn) RemoteAddr() net.Addr               { return s.tcp.RemoteAddr() }
func (s *Conn) SetDeadline(t time.Time) error      { return s.tcp.SetDeadline(t) }
func (s *Conn) SetReadDeadline(t time.Time) error  { return s.tcp.SetReadDeadline(t) }
func (s *Conn) SetWriteDeadline(t time.Time) error { return s.tcp.SetWriteDeadline(t) }

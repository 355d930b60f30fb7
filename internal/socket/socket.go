// Package socket has the TCP connection under the lanes and the peer link,
// where a system call is most of what a request costs.
package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ringcdn/ringcdn/origin/message"
)

// Conn is a TCP connection that spends as few system calls as it can. It
// allows one reader and one writer at a time.
//
// An ordinary Read tries the socket, finds it empty, waits and tries again.
// Inside [Conn.Poll] the first try is saved.
type Conn struct {
	tcp     *net.TCPConn
	raw     syscall.RawConn
	splicer *Splicer

	polled  int  // the descriptor while Poll's step runs, else -1
	drained bool // the last read in this step emptied the socket
	in      input
	out     output

	// TLS writes from within a read too, which can be during Gather.
	writing sync.Mutex
	batch   *[]byte // set during Gather

	waits atomic.Uint64

	// Bound once, since a method value that escapes is an allocation.
	tryRead, tryWrite func(fd uintptr) bool
}

// input is a Read under way.
type input struct {
	buf []byte
	n   int
	err error
}

// output is a write under way: head, then body.
type output struct {
	head    []byte
	body    message.Chunk
	blocked bool
	err     error
}

// gatherSize is how much Gather hands to the kernel at a time.
const gatherSize = 128 << 10

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, gatherSize)) }}

// Wrap returns conn as a Conn that sends no files, or unchanged if it is not
// an open TCP connection.
func Wrap(conn net.Conn) net.Conn {
	s := new(Conn)
	if tcp, ok := conn.(*net.TCPConn); ok && s.Init(tcp, nil) == nil {
		return s
	}
	return conn
}

// Init makes s the owner of tcp. It needs shared only to send files.
func (s *Conn) Init(tcp *net.TCPConn, shared *Splicer) (err error) {
	s.tcp, s.splicer, s.polled = tcp, shared, -1
	s.tryRead, s.tryWrite = s.readReady, s.writeReady
	s.raw, err = tcp.SyscallConn()
	return err
}

// ErrDrained is what Read returns inside Poll in place of waiting. Being
// temporary, it does not spoil a TLS connection.
var ErrDrained error = syscall.EAGAIN

// Poll calls step now, and again whenever input arrives, until it returns
// true. Step may return false only once Read has returned ErrDrained.
func (s *Conn) Poll(step func() (done bool)) error {
	defer func() { s.polled = -1 }()
	return s.raw.Read(func(fd uintptr) bool {
		s.polled, s.drained = int(fd), false
		return step()
	})
}

func (s *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if s.polled < 0 {
		s.in = input{buf: p}
		if err := s.raw.Read(s.tryRead); err != nil {
			return 0, err
		}
		s.in.buf = nil
		return s.in.n, s.in.err
	}
	if s.drained {
		return 0, ErrDrained
	}
	n, err := readOnce(s.polled, p)
	s.drained = n < len(p)
	return n, err
}

func (s *Conn) readReady(fd uintptr) bool {
	s.in.n, s.in.err = readOnce(int(fd), s.in.buf)
	return s.in.err != ErrDrained
}

func readOnce(fd int, p []byte) (int, error) {
	for {
		switch n, err := sysRead(fd, p); {
		case err == syscall.EINTR:
		case err == syscall.EAGAIN:
			return 0, ErrDrained
		case err != nil:
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: err}
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (s *Conn) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	var err error
	switch {
	case s.batch == nil:
		err = s.Send(p, message.Chunk{})
	case len(*s.batch)+len(p) <= cap(*s.batch):
		*s.batch = append(*s.batch, p...)
	default:
		err = s.Send(*s.batch, message.Bytes(p))
		*s.batch = (*s.batch)[:0]
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Gather joins the writes made during write, since TLS makes one for each record.
func (s *Conn) Gather(write func() error) (err error) {
	batch := batches.Get().(*[]byte)
	defer batches.Put(batch)
	s.writing.Lock()
	*batch, s.batch = (*batch)[:0], batch
	s.writing.Unlock()
	defer func() {
		s.writing.Lock()
		defer s.writing.Unlock()
		if s.batch = nil; err == nil {
			err = s.Send(*batch, message.Chunk{})
		}
	}()
	return write()
}

// Waits changes whenever a write starts or stops waiting for the other side,
// and is odd while one does.
func (s *Conn) Waits() uint64 { return s.waits.Load() }

// Send writes head and then body, from its file if it has one.
func (s *Conn) Send(head []byte, body message.Chunk) error {
	s.out = output{head: head, body: body}
	err := s.raw.Write(s.tryWrite)
	if s.out.blocked {
		s.waits.Add(1)
	}
	if err == nil {
		err = s.out.err
	}
	s.out = output{}
	return err
}

func (s *Conn) writeReady(fd uintptr) bool {
	out := &s.out
	for len(out.head)+out.body.Size > 0 {
		n, err := out.writeOnce(int(fd), s.splicer)
		switch {
		case err == syscall.EINTR:
		case err == syscall.EAGAIN:
			if out.blocked {
				s.waits.Add(1)
			}
			s.waits.Add(1)
			out.blocked = true
			return false
		case err != nil:
			out.err = os.NewSyscallError("write", err)
			return true
		case n == 0:
			out.err = io.ErrUnexpectedEOF // the file is shorter than its chunk
			return true
		default:
			ofHead := min(n, len(out.head))
			out.head, out.body = out.head[ofHead:], out.body.Slice(n-ofHead, out.body.Size)
		}
	}
	return true
}

func (o *output) writeOnce(fd int, splicer *Splicer) (int, error) {
	switch {
	case len(o.head) > 0 && o.body.Size > 0 && o.body.File == nil:
		return sysWriteTwo(fd, o.head, o.body.Data)
	case len(o.head) > 0:
		return sysWrite(fd, o.head)
	case o.body.File == nil:
		return sysWrite(fd, o.body.Data)
	case o.body.Data != nil && !o.blocked: // a full socket would waste most of the splicer's work
		if n, ok, err := splicer.send(fd, o.body.Data); ok {
			return n, err
		}
	}
	return sysSendFile(fd, o.body)
}

// HungUp reports whether the client has closed or reset its side.
func (s *Conn) HungUp() (gone bool) {
	return s.raw.Control(func(fd uintptr) { gone = sysHungUp(int(fd)) }) != nil || gone
}

// Unsent returns how many bytes the client has yet to acknowledge, if known.
func (s *Conn) Unsent() (n int) {
	_ = s.raw.Control(func(fd uintptr) { n = sysUnsent(int(fd)) }) // closed: none
	return n
}

// EndInput wakes the reader, which gets what has arrived and then io.EOF. So a
// request that arrives with the timeout is still answered.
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

func (s *Conn) CloseWrite() error                  { return s.tcp.CloseWrite() }
func (s *Conn) Close() error                       { return s.tcp.Close() }
func (s *Conn) LocalAddr() net.Addr                { return s.tcp.LocalAddr() }
func (s *Conn) RemoteAddr() net.Addr               { return s.tcp.RemoteAddr() }
func (s *Conn) SetDeadline(t time.Time) error      { return s.tcp.SetDeadline(t) }
func (s *Conn) SetReadDeadline(t time.Time) error  { return s.tcp.SetReadDeadline(t) }
func (s *Conn) SetWriteDeadline(t time.Time) error { return s.tcp.SetWriteDeadline(t) }

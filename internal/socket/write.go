package socket

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// output is a write under way: head, then body.
type output struct {
	head    []byte
	body    message.Chunk
	hasty   bool // it stops where it would wait
	patient bool // it first waits until the socket has plenty of room
	blocked bool
	since   time.Time // when it first blocked
	err     error
}

// staysCached is how long a file's bytes that were just read are taken to be in the page cache.
const staysCached = time.Second

// gatherSize is how much Gather holds back. More measured slower.
const gatherSize = 48 << 10

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, gatherSize)) }}

func (s *Conn) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	var err error
	switch {
	case s.batch == nil:
		return s.send(output{head: p})
	case len(*s.batch)+len(p) <= cap(*s.batch):
		*s.batch = append(*s.batch, p...)
	default:
		_, err = s.send(output{head: *s.batch, body: message.Bytes(p)})
		*s.batch = (*s.batch)[:0]
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// WriteNow writes what the kernel takes without a wait, and so needs no deadline.
func (s *Conn) WriteNow(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.send(output{head: p, hasty: true})
}

// Cork lets the kernel hold back later writes until CloseWrite, which must follow
// at once. The last bytes and the end of the connection then share a packet.
func (s *Conn) Cork() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.corked = true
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
		s.batch = nil
		if err == nil {
			_, err = s.send(output{head: *batch})
		}
	}()
	return write()
}

// AwaitRoom waits, as a write would, until much of the socket's queue is free.
func (s *Conn) AwaitRoom() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := s.send(output{patient: true})
	return err
}

// Waits changes whenever a write starts or stops waiting for the other side,
// and is odd while one does.
func (s *Conn) Waits() uint64 { return s.waits.Load() }

// Send writes head and then body, from its file if it has one.
func (s *Conn) Send(head []byte, body message.Chunk) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := s.send(output{head: head, body: body})
	return err
}

// send returns how much of the head was written. The caller holds s.writing.
func (s *Conn) send(out output) (int, error) {
	s.out = out
	if s.room.Load() > 0 {
		s.room.Add(-int64(len(out.head) + out.body.Size))
	}
	err := s.raw.Write(s.tryWrite)
	if s.out.blocked {
		s.waits.Add(1)
		s.group.countWaiting(-1)
	}
	if err == nil {
		err = s.out.err
	}
	n := len(out.head) - len(s.out.head)
	s.out = output{}
	return n, err
}

func (s *Conn) writeReady(fd uintptr) bool {
	out := &s.out
	if out.patient && !sysWritable(int(fd)) {
		s.noteWait()
		return false
	}
	for len(out.head)+out.body.Size > 0 {
		n, err := out.writeOnce(int(fd), s.group, s.corked)
		switch {
		case err == syscall.EINTR:
		case err == syscall.EAGAIN && out.hasty:
			return true
		case err == syscall.EAGAIN:
			s.noteWait()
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
			if s.ration > 0 {
				s.earn(fd, n)
			}
		}
	}
	return true
}

func (s *Conn) noteWait() {
	if s.out.blocked {
		s.waits.Add(1)
	} else {
		s.group.countWaiting(1)
		s.out.since = time.Now()
	}
	s.waits.Add(1)
	s.out.blocked = true
}

func (o *output) writeOnce(fd int, group *Group, corked bool) (int, error) {
	switch {
	case len(o.head) > 0 && o.body.Size > 0 && o.body.File == nil:
		return sysWriteTwo(fd, o.head, o.body.Data)
	case len(o.head) > 0:
		return sysWrite(fd, o.head, corked)
	case o.body.File == nil:
		return sysWrite(fd, o.body.Data, corked)
	case o.body.Data != nil && !o.blocked: // a full socket would waste most of the splicer's work
		if n, ok, err := group.send(fd, o.body.Data); ok {
			return n, err
		}
	}
	return sysSendFile(fd, o.body, o.blocked && o.body.Data == nil && time.Since(o.since) > staysCached)
}

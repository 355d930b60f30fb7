package socket

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxPipes = 16
	pipeSize = 512 << 10
)

// Splicer sends the mapped pages of a memory file without a copy, as sendfile
// does. But sendfile looks up each page in the file, and a memory file's pages
// are small; finding them through the mapping saves a fifth of the CPU.
type Splicer struct {
	mu   sync.Mutex
	free []*pipe
	made int // counts failed attempts too, so that a system that refuses is not asked for ever
}

// pipe carries pages to a socket. It is empty between calls.
type pipe struct{ out, in, null int }

// send sends the start of mapped, whose pages must never be written again. If
// ok is false it did nothing, and sendfile must do the work.
func (s *Splicer) send(fd int, mapped []byte) (n int, ok bool, err error) {
	p := s.take()
	if p == nil {
		return 0, false, nil
	}
	pages := unix.Iovec{Base: &mapped[0]}
	pages.SetLen(min(len(mapped), pipeSize))
	held, err := result(syscall.RawSyscall6(unix.SYS_VMSPLICE, uintptr(p.in), uintptr(unsafe.Pointer(&pages)), 1, unix.SPLICE_F_NONBLOCK, 0, 0))
	if err != nil {
		p.close()
		return 0, false, nil
	}
	n, err = splice(p.out, fd, held)
	if left := held - n; left > 0 {
		// What is left would go to the pipe's next user.
		if dropped, _ := splice(p.out, p.null, left); dropped != left {
			p.close()
			return n, true, err
		}
	}
	s.mu.Lock()
	s.free = append(s.free, p)
	s.mu.Unlock()
	return n, true, err
}

func splice(from, to, size int) (int, error) {
	return result(syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(size), unix.SPLICE_F_NONBLOCK))
}

func (s *Splicer) take() *pipe {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.free) - 1; last >= 0 {
		p := s.free[last]
		s.free = s.free[:last]
		return p
	}
	if s.made == maxPipes {
		return nil
	}
	s.made++
	return newPipe()
}

func newPipe() *pipe {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return nil
	}
	null, openErr := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	_, sizeErr := unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, pipeSize)
	p := &pipe{out: ends[0], in: ends[1], null: null}
	if errors.Join(openErr, sizeErr) != nil {
		p.close()
		return nil
	}
	return p
}

func (p *pipe) close() {
	for _, fd := range []int{p.out, p.in, p.null} {
		_ = unix.Close(fd) // nothing in it is wanted
	}
}

// Close must follow the last send.
func (s *Splicer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.free {
		p.close()
	}
	s.free = nil
}

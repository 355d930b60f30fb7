package main

import (
	"fmt"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// serveNull answers whatever it reads with one fixed response of 1 KiB, from a
// bare epoll loop. What it costs is the kernel's.
func serveNull(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	poller, err := unix.EpollCreate1(0)
	if err != nil {
		return err
	}
	failed := make(chan error)
	go func() { failed <- acceptInto(poller, listener) }()
	go func() { failed <- answerAll(poller) }()
	return <-failed
}

func acceptInto(poller int, listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		raw, err := conn.(*net.TCPConn).SyscallConn()
		if err != nil {
			return err
		}
		// A copy of the descriptor is unknown to the runtime's own poller.
		var fd int
		if err := raw.Control(func(shared uintptr) { fd, err = unix.Dup(int(shared)) }); err != nil {
			return err
		}
		if err == nil {
			err = conn.Close()
		}
		if err == nil {
			err = unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(fd)})
		}
		if err != nil {
			return err
		}
	}
}

func answerAll(poller int) error {
	response := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", small, make([]byte, small))
	request := make([]byte, 4096)
	events := make([]unix.EpollEvent, 128)
	transfer := func(call uintptr, fd int32, p []byte) bool {
		n, _, errno := syscall.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
		if errno != unix.EAGAIN && (errno != 0 || n == 0) {
			_ = unix.Close(int(fd)) // the client has gone
		}
		return errno == 0 && n > 0
	}
	for {
		n, err := unix.EpollWait(poller, events, -1)
		if err != nil && err != unix.EINTR {
			return err
		}
		for _, event := range events[:max(n, 0)] {
			if transfer(unix.SYS_RECVFROM, event.Fd, request) {
				transfer(unix.SYS_SENDTO, event.Fd, response)
			}
		}
	}
}

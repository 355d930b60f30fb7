package wan

import (
	"os"

	"golang.org/x/sys/unix"
)

// moveThreadToNewNamespace returns a file that keeps the namespace alive.
func moveThreadToNewNamespace() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, os.NewSyscallError("unshare", err)
	}
	return os.Open("/proc/thread-self/ns/net")
}

func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	// Not os.Open: the poller can watch the descriptor only after the ioctl.
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		_ = unix.Close(fd) // never written
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

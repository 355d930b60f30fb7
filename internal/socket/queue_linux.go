package socket

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func sysLimitQueue(fd uintptr, size int64) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int(size)) // only an old kernel refuses
}

// sysRoom estimates what a socket takes without a wait.
func sysRoom(fd uintptr, maxQueue int64) int64 {
	var memory [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(memory))
	if _, _, errno := syscall.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&memory)), uintptr(unsafe.Pointer(&size)), 0); errno != 0 {
		return unknownRoom
	}
	// The kernel counts its own bookkeeping against the buffer too, and for
	// small packets that is more than their bytes.
	queued := int64(memory[unix.SK_MEMINFO_WMEM_QUEUED])
	room := (int64(memory[unix.SK_MEMINFO_SNDBUF]) - queued) / 3
	if maxQueue == 0 {
		return room
	}
	var unsent int32 // stays 0 if unknown
	if queued > 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_IOCTL, fd, unix.SIOCOUTQNSD, uintptr(unsafe.Pointer(&unsent)))
	}
	return min(room, maxQueue-int64(unsent))
}

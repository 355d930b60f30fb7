package store

import (
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newMemoryFile returns nil if the system has none that is fit for use.
func newMemoryFile() *os.File {
	// A huge page would cover two spans, and freeing one would zero it in
	// place, under a socket that still sends from it.
	huge, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
	for _, mode := range []string{"[always]", "[within_size]", "[force]"} {
		if strings.Contains(string(huge), mode) {
			return nil
		}
	}
	const name = "ringcdn-blocks"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), name)
}

// mapRegion extends f by size bytes from offset, and maps them.
func mapRegion(f *os.File, offset int64, size int) ([]byte, error) {
	if err := f.Truncate(offset + int64(size)); err != nil {
		return nil, err
	}
	return unix.Mmap(int(f.Fd()), offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func unmapRegion(region []byte) {
	_ = unix.Munmap(region) // fails only for what was never mapped
}

func punchHole(f *os.File, offset, size int64) error {
	for {
		err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
		if err != unix.EINTR {
			return err
		}
	}
}

// tuneReads turns off two things that a read of f would otherwise do. Reading
// ahead brings in pages that nobody has checked. Noting the access time is a
// write, which makes even a read from the page cache wait for a stalled disk.
func tuneReads(f *os.File) {
	_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM)      // only advice
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_NOATIME) // refused for another user's file
}

// readCached fills buf if that needs no wait for the device or for a write.
func readCached(f *os.File, buf []byte, offset int64) bool {
	// RWF_NOWAIT alone may start a read, and wait for room in the device's queue.
	if !inPageCache(f, offset, int64(len(buf))) {
		return false
	}
	n, err := unix.Preadv2(int(f.Fd()), [][]byte{buf}, offset, unix.RWF_NOWAIT)
	return err == nil && n == len(buf)
}

// A disk hit makes the two calls below. Neither waits for a device, so they
// skip the scheduler, whose monitor thread would cost more than they do.

// changeTime returns when f last changed, in Unix nanoseconds. Unlike the
// modification time, it cannot be set back.
func changeTime(f *os.File) (int64, bool) {
	var stat unix.Statx_t
	var noPath byte
	_, _, errno := unix.RawSyscall6(unix.SYS_STATX, f.Fd(), uintptr(unsafe.Pointer(&noPath)),
		unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_CTIME, uintptr(unsafe.Pointer(&stat)), 0)
	return stat.Ctime.Sec*1e9 + int64(stat.Ctime.Nsec), errno == 0 && stat.Mask&unix.STATX_CTIME != 0
}

// inPageCache reports whether a part of f can be read without the disk. Before
// Linux 6.5 it never says so.
func inPageCache(f *os.File, offset, length int64) bool {
	var stat unix.Cachestat_t
	part := unix.CachestatRange{Off: uint64(offset), Len: uint64(length)}
	_, _, errno := unix.RawSyscall6(unix.SYS_CACHESTAT, f.Fd(), uintptr(unsafe.Pointer(&part)), uintptr(unsafe.Pointer(&stat)), 0, 0, 0)
	page := int64(os.Getpagesize())
	return errno == 0 && int64(stat.Cache) >= wholePages(offset+length)/page-offset/page
}

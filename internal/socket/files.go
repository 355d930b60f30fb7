package socket

import (
	"math"
	"syscall"
)

// maxClientFiles bounds the clients' share however high the limit is.
const maxClientFiles = 100_000

// FileShares divides the process's limit on open files. Clients get three
// quarters, and origins three quarters of the rest. What is left is for the
// disk cache, peers, name lookups and logs.
func FileShares() (clients, origins int) {
	files := math.MaxInt32 / 4 // so that it can be multiplied on any system
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		files = int(min(limit.Cur, math.MaxInt32/4))
	}
	clients = min(files/4*3, maxClientFiles)
	return clients, (files - clients) / 4 * 3
}

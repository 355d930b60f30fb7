package store

import (
	"errors"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ringcdn/ringcdn/internal/logonce"
)

// faultSilence is how long a fault must stay away before it is said again.
const faultSilence = time.Hour

// fault is a kind of trouble with the disk, as the log words it.
type fault string

const (
	damaged    fault = "disk cache is damaged; the objects affected will be fetched again"
	unwritable fault = "disk cache cannot be written; new objects are kept in memory only until it can"
	vanished   fault = "disk cache files were deleted; their objects will be fetched again"
	volumeFull fault = "disk cache's volume is full before cache.disk is reached; keeping fewer objects"
	indexFull  fault = "disk cache holds as many objects as cache.memory can index; raise that to keep more"
	behind     fault = "disk cache is slower than the fills; some objects are kept in memory only"
	stalled    fault = "disk cache does not answer; its objects are fetched again until it does"
	foreign    fault = "disk cache was written by another version or with another purge log; it has been emptied"
	unwanted   fault = "disk cache is turned off but its files cannot be removed; remove them before turning it on"
)

var (
	errChecksum = errors.New("wrong checksum")
	errCut      = errors.New("the file is cut short")
	errClosed   = errors.New("the store is closed")
)

// faultOf names the trouble when a file cannot be opened or changed.
func faultOf(err error) fault {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return vanished
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return volumeFull
	}
	return unwritable
}

// faults logs each kind of trouble once, and counts it.
type faults struct {
	log     *logonce.Log
	errors  atomic.Uint64
	skipped atomic.Uint64
	slow    atomic.Uint64
}

func newFaults(log *slog.Logger, dir string) *faults {
	if log != nil {
		log = log.With("dir", dir)
	}
	return &faults{log: logonce.NewAfterSilence(log, faultSilence)}
}

func (f *faults) warn(what fault, attrs ...any) { f.log.Warn(string(what), string(what), attrs...) }

func (f *faults) fail(what fault, err error) {
	f.errors.Add(1)
	f.warn(what, "error", err.Error())
}

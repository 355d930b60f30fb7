package store

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

const (
	// watchInterval is how often the writer looks at its folder, and tries
	// again after a failure.
	watchInterval = time.Second

	// closeWait bounds how long Close goes on writing what is queued.
	closeWait = 5 * time.Second
)

// writer is the one goroutine that changes files. It locks disk.mu only for
// the disk's own fields, and never across a system call. As nobody else adds
// or drops segments, it reads their list and sizes without the lock.
type writer struct {
	*disk
	dir, epoch string
	capacity   int64 // Options.Disk
	limit      int64 // capacity, or less if the volume is short of space

	folder *folder  // nil while it cannot be opened
	untidy bool     // the folder may hold files that the index does not know
	active *segment // being appended to, or nil
	next   uint64   // the next segment's number
	victim victim
	credit int64 // bytes that reclaim may move; only new writes add to it, so an idle disk stops moving records
	buf    []byte
}

func (w *writer) run() {
	defer close(w.done)
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	w.watch()
	for !w.isClosed() {
		w.finishRound()
		if wrote, reclaimed := w.writeQueue(), w.reclaim(); wrote || reclaimed {
			task.Signal(w.wake)
		}
		select {
		case <-w.wake:
		case <-ticker.C:
			w.watch()
		}
	}
	for deadline := time.Now().Add(closeWait); w.writeQueue(); {
		if time.Now().After(deadline) {
			w.setPaused(true)
		}
	}
	w.finishRound()
	w.eraseRemovals() // the blocks that the last round freed
	w.leaveFolder()
}

func (w *writer) isClosed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.closed
}

func (w *writer) setPaused(paused bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.paused = paused
}

// fail stops writing until the next watch. Reads and removals go on.
func (w *writer) fail(err error) {
	w.faults.fail(faultOf(err), err)
	w.setPaused(true)
}

// watch notices what others have done to the folder, and recovers from failures.
func (w *writer) watch() {
	err := w.tidy()
	w.stranded.Store(err != nil)
	if err != nil {
		w.fail(err)
		return
	}
	w.setPaused(false)
	w.measureVolume()
	w.makeRoom(0)
}

// tidy opens the folder again if it is gone, and makes sure that it holds the
// index's segments and no others.
func (w *writer) tidy() error {
	if w.folder != nil {
		gone, changed := w.folder.status()
		w.untidy = w.untidy || changed
		if gone {
			w.faults.fail(vanished, errors.New("the folder is gone"))
			for len(w.index.segments) > 0 {
				w.drop(w.index.segments[0]) // in case it was only moved
			}
			w.leaveFolder()
		}
	}
	if w.folder == nil {
		var err error
		if w.folder, err = openFolder(w.dir, w.epoch); err != nil {
			return err
		}
		w.untidy = true
	}
	if !w.untidy {
		return nil
	}
	w.untidy = false
	err := w.reconcile()
	w.untidy = w.untidy || err != nil
	return err
}

func (w *writer) reconcile() error {
	names, err := w.folder.list()
	if err != nil {
		return err
	}
	unknown := make(map[string]bool, len(names))
	for _, name := range names {
		unknown[name] = true
	}
	for _, seg := range slices.Clone(w.index.segments) {
		data, index := seg.name+dataSuffix, seg.name+indexSuffix
		if !unknown[data] || !unknown[index] {
			w.faults.fail(vanished, errors.New(seg.name+" is gone"))
			w.drop(seg)
			continue
		}
		unknown[data], unknown[index] = false, false
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !unknown[name] })
	if err := w.folder.remove(names...); err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, w.folder.prefix) }) {
		w.faults.warn(foreign)
	}
	return nil
}

// leaveFolder forgets all segments, and leaves their files as they are.
func (w *writer) leaveFolder() {
	for len(w.index.segments) > 0 {
		w.unload(w.index.segments[0])
	}
	if w.folder != nil {
		w.folder.close()
		w.folder = nil
	}
}

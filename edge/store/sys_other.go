//go:build !linux

package store

import (
	"errors"
	"os"
)

// Without a memory file, blocks are on the heap.

func newMemoryFile() *os.File { return nil }

func mapRegion(*os.File, int64, int) ([]byte, error) { return nil, errors.ErrUnsupported }

func unmapRegion([]byte) {}

func punchHole(*os.File, int64, int64) error { return errors.ErrUnsupported }

// No check of a block on disk is relied on later: each use copies and checks it.

func tuneReads(*os.File) {}

func readCached(*os.File, []byte, int64) bool { return false }

func changeTime(*os.File) (int64, bool) { return 0, false }

func inPageCache(*os.File, int64, int64) bool { return false }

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

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ringcdn/ringcdn/testbed"
)

const mebibyte = 1 << 20

func memoryRows() []row {
	crawl := func(size, bytes int) workload { return workload{size: size, objects: bytes / size} }
	return []row{
		{"memory-crawl", "peak memory through crawls of ten times a 64 MiB cache",
			withinBound(64*mebibyte, fetchInTurn(crawl(8<<10, 640*mebibyte), crawl(medium, 640*mebibyte), crawl(large, 640*mebibyte)))},
		{"memory-tiny", "peak memory with a million one-byte objects and a 64 MiB cache",
			withinBound(64*mebibyte, fetchInTurn(workload{size: 1, objects: 1_000_000}))},
		{"memory-stalled", "peak memory with a file three times a 64 MiB cache, and twenty stalled readers",
			withinBound(64*mebibyte, func(a *arena, s server) error { return a.stallReaders(s, 192*mebibyte, 20) })},
		{"memory-shift", "peak memory as a 256 MiB cache of small objects, some in use, turns to large ones",
			withinBound(256*mebibyte, shiftSizes)},
		sitesRow(),
	}
}

// withinBound makes a row's function that loads an edge, and judges its peak memory.
func withinBound(memory int64, load func(*arena, server) error) func(*bench) error {
	return inArena(func(a *arena) error {
		s, err := a.startEdges("ringcdn", testbed.Options{Config: fmt.Sprintf("cache: {memory: %d}", memory)})
		if err != nil {
			return err
		}
		return a.judgePeak(s.pids[0], memory, func() error { return load(a, s) })
	})
}

func fetchInTurn(loads ...workload) func(*arena, server) error {
	return func(a *arena, s server) error {
		for _, w := range loads {
			if err := a.fetchAll(s, w); err != nil {
				return err
			}
		}
		return nil
	}
}

// shiftSizes leaves small objects in use all over the heap, where they keep
// the pages of their evicted neighbours.
func shiftSizes(a *arena, s server) error {
	const objects = 150_000
	inUse := workload{size: small}
	for i := 0; i < objects; i += 7 {
		inUse.names = append(inUse.names, strconv.Itoa(i))
	}
	return fetchInTurn(workload{size: small, objects: objects}, inUse, workload{size: large, objects: 200})(a, s)
}

// stallReaders has readers stop at different points of one object, while
// another reads all of it.
func (a *arena) stallReaders(s server, size, readers int) error {
	w := workload{size: size}
	var group errgroup.Group
	for i := range readers {
		conn, err := a.dial(s, false)
		if err != nil {
			return err
		}
		a.cleanup(conn.Close)
		group.Go(func() error {
			_, err := io.WriteString(conn, w.request(0))
			if err := cmp.Or(err, conn.SetDeadline(time.Now().Add(startTimeout))); err != nil {
				return err
			}
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err == nil {
				_, err = io.CopyN(io.Discard, resp.Body, int64(i*size/readers))
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), a.fetchAll(s, w))
}

// memoryBound is what an edge with this cache.memory may take, besides its connections.
func memoryBound(memory int64) int64 { return memory/4*5 + 64*mebibyte }

// judgePeak judges an edge's peak memory while work runs.
func (b *bench) judgePeak(pid int, memory int64, work func() error) error {
	peak, err := peakMemory(pid, work)
	if err == nil {
		b.judgeMemory(peak, memoryBound(memory))
	}
	return err
}

func (b *bench) judgeMemory(peak, bound int64) {
	b.judge("peak memory, with the memory files", inMiB(peak), "under "+inMiB(bound), peak < bound)
}

func inMiB(bytes int64) string { return fmt.Sprint(bytes/mebibyte, " MiB") }

// peakMemory samples a process's memory while work runs.
func peakMemory(pid int, work func() error) (peak int64, err error) {
	files := memoryFilesOf(pid)
	done := make(chan error, 1)
	go func() { done <- work() }()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	var children []int
	for sample := 0; ; sample++ {
		select {
		case <-ticker.C:
			if sample%50 == 0 { // listing them takes half a millisecond, which would show in the 99th percentiles
				children = family(pid)[1:]
			}
			now, err := resident(pid, files)
			if err != nil {
				return 0, cmp.Or(<-done, err)
			}
			peak = max(peak, now+childBytes("RssAnon", children))
		case err := <-done:
			// The samples may have missed the peak.
			highWater, statusErr := statusBytes("VmHWM", pid)
			return max(peak, highWater+childBytes("VmHWM", family(pid)[1:])), cmp.Or(err, statusErr)
		}
	}
}

// childBytes sums a figure over nginx's workers, or an edge's compressing process.
func childBytes(name string, children []int) (total int64) {
	for _, child := range children {
		bytes, _ := statusBytes(name, child) // one that has ended has none
		total += bytes
	}
	return total
}

// descriptorsOf returns a path to each file that these processes have open.
func descriptorsOf(pids ...int) (paths []string) {
	for _, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
		paths = append(paths, files...)
	}
	return paths
}

// memoryFilesOf returns paths to the files in which an edge keeps its blocks.
func memoryFilesOf(pid int) []string {
	return slices.DeleteFunc(descriptorsOf(pid), func(file string) bool {
		target, _ := os.Readlink(file) // one that has been closed has none
		return !strings.HasPrefix(target, "/memfd:")
	})
}

// resident is a process's resident memory with all of its memory files, of
// which VmRSS has only the pages that were read through a mapping.
func resident(pid int, memoryFiles []string) (total int64, err error) {
	for _, file := range memoryFiles {
		var stat unix.Stat_t
		if err := unix.Stat(file, &stat); err != nil {
			return 0, err
		}
		total += stat.Blocks * 512
	}
	heap, heapErr := statusBytes("RssAnon", pid)
	code, codeErr := statusBytes("RssFile", pid)
	return total + heap + code, cmp.Or(heapErr, codeErr)
}

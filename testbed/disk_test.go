package testbed_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// library is a set of objects, inline and in blocks, on the one edge of a CDN.
type library struct {
	*testCDN
	bodies map[string]string

	// vanishing says that the disk may be emptied during a response. That cuts
	// a large body with no validator, whose rest cannot be fetched.
	vanishing bool
}

// startLibrary starts an edge with 2 MiB of memory and a disk, for a set four
// times that. Every other object has no validator, so it cannot be resumed.
func startLibrary(t *testing.T, options ...option) library {
	options = append(options, withFrontEnds(0), withConfig("cache: {memory: 2MiB, disk: 64MiB}"))
	l := library{testCDN: startCDN(t, 1, options...), bodies: map[string]string{}}
	for i := range 100 {
		size := []int{1, 2 << 10, 30 << 10, 40 << 10, 100 << 10}[i%5]
		if i < 2 {
			size = 5 << 19
		}
		target, headers := fmt.Sprint("/library/", i), []string{cacheForAnHour, `Etag: "1"`}
		l.bodies[target] = randomText(target, size)
		l.origin.serveBody(target, []byte(l.bodies[target]), headers[:1+i%2]...)
	}
	return l
}

// readAll fetches every object, checks it, and returns how many the origin was asked for.
func (l library) readAll() (fetched int) {
	l.t.Helper()
	for target, body := range l.bodies {
		before := l.origin.fetches(target)
		resp, err := l.try(l.request(http.MethodGet, "e1", target, nil))
		cut := errors.Is(err, io.ErrUnexpectedEOF) && resp.Response != nil && strings.HasPrefix(body, resp.body)
		if cut && l.vanishing && len(body) > oneBlock && resp.Header.Get("Etag") == "" {
			resp, err = l.try(l.request(http.MethodGet, "e1", target, nil))
		}
		if err != nil {
			l.t.Fatalf("%s: %v", target, err)
		}
		if resp.StatusCode != http.StatusOK || resp.body != body {
			l.t.Fatalf("%s: status %d, %d bytes of %d, or wrong ones", target, resp.StatusCode, len(resp.body), len(body))
		}
		fetched += min(l.origin.fetches(target)-before, 1)
	}
	return fetched
}

// saveAll fetches every object, and waits until the disk has them.
func (l library) saveAll() {
	l.t.Helper()
	await(l.t, "the library to be on disk", func() bool {
		return l.readAll() == 0 && l.onDisk() == len(l.bodies)
	})
}

func (l library) onDisk() int {
	l.t.Helper()
	found := regexp.MustCompile(`cache_objects\{tier="disk"\} (\d+)`).FindStringSubmatch(l.adminText("e1", "/metrics"))
	if found == nil {
		l.t.Fatal("the metrics do not count the objects on disk")
	}
	n, err := strconv.Atoi(found[1])
	must(l.t, err)
	return n
}

func (l library) folder() string { return filepath.Join(l.member("e1").Data, "cache") }

// harm opens each of the cache's files for change.
func (l library) harm(change func(f *os.File, size int64) error) {
	l.t.Helper()
	files, err := os.ReadDir(l.folder())
	must(l.t, err)
	for _, file := range files {
		f, err := os.OpenFile(filepath.Join(l.folder(), file.Name()), os.O_RDWR, 0)
		must(l.t, err)
		size, err := f.Seek(0, io.SeekEnd)
		must(l.t, err)
		must(l.t, change(f, size))
		must(l.t, f.Close())
	}
}

// expectSaidOnce checks that the edge has logged one line about its disk, with these words.
func (l library) expectSaidOnce(words string) {
	l.t.Helper()
	await(l.t, "the log to say "+words, func() bool { return strings.Contains(l.member("e1").Log(), words) })
	if log := l.member("e1").Log(); strings.Count(log, "disk cache") != 1 {
		l.t.Errorf("want one line about the disk cache in:\n%s", log)
	}
}

func TestDiskKeepsALibraryLargerThanMemoryThroughACrash(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, asProcesses())
	l.saveAll()
	if got := l.origin.allFetches(); got != len(l.bodies) {
		t.Errorf("origin fetches = %d, want %d", got, len(l.bodies))
	}
	l.kill("e1")
	l.start("e1")
	if fetched := l.readAll(); fetched > len(l.bodies)/50 {
		t.Errorf("after SIGKILL, %d of %d objects were fetched again", fetched, len(l.bodies))
	}
	resp := l.getVia("e1", "/library/1", "Range: bytes=1048570-1048585")
	if want := l.bodies["/library/1"][1048570:1048586]; resp.StatusCode != http.StatusPartialContent || resp.body != want {
		t.Errorf("a range across two blocks: status %d, body %q, want %q", resp.StatusCode, resp.body, want)
	}
}

func TestDiskHitsAreTheSameOverTLS(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withTLS())
	l.saveAll()
	l.stop("e1")
	l.start("e1")
	if fetched := l.readAll(); fetched > 0 {
		t.Errorf("after a restart, %d objects were fetched again", fetched)
	}
}

func TestInvalidatedObjectDoesNotComeBackFromDisk(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, asProcesses())
	l.saveAll()
	for _, target := range []string{"/library/1", "/library/6"} {
		l.bodies[target] = "edited"
		l.origin.serveBody(target, []byte("edited"), cacheForAnHour)
		l.do(l.request(http.MethodPut, "e1", target, strings.NewReader("edited")))
	}
	l.kill("e1")
	l.start("e1")
	l.readAll()
}

func flipMiddle(f *os.File, size int64) error {
	var b [1]byte
	if _, err := f.ReadAt(b[:], size/2); err != nil {
		return err
	}
	_, err := f.WriteAt([]byte{^b[0]}, size/2)
	return err
}

func TestDamagedDiskNeverServesAWrongByte(t *testing.T) {
	t.Parallel()
	flip := func(l library) { l.harm(flipMiddle) }
	cut := func(l library) { l.harm(func(f *os.File, size int64) error { return f.Truncate(size/2 + 1) }) }
	remove := func(l library) { must(l.t, os.RemoveAll(l.folder())) }
	for _, c := range []struct {
		name, said string
		stopped    bool
		harm       func(library)
	}{
		{"flipped bytes", "damaged", false, flip},
		{"flipped bytes while stopped", "damaged", true, flip},
		{"cut files", "damaged", false, cut},
		{"cut files while stopped", "damaged", true, cut},
		{"deleted folder", "deleted", false, remove},
		{"deleted data folder", "deleted", false, func(l library) { must(l.t, os.RemoveAll(l.member("e1").Data)) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			l := startLibrary(t)
			l.saveAll()
			if c.stopped {
				l.stop("e1")
			}
			c.harm(l)
			if c.stopped {
				l.start("e1")
			}
			l.vanishing = c.said == "deleted"
			l.readAll()
			l.expectSaidOnce(c.said)
			l.vanishing = false
			l.readAll()
			l.kill("e1")
			l.start("e1")
			l.readAll()
		})
	}
}

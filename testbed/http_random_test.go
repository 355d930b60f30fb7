package testbed_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// changingFile is a file whose every version is the same bytes, shifted.
type changingFile struct {
	target          string
	size            int
	version, purged atomic.Int64
	writing         sync.Mutex
}

var changingBytes = sync.OnceValue(func() string { return randomText("changing", 4*oneBlock) })

func (f *changingFile) body(version int64) string { return changingBytes()[version:][:f.size] }

func (f *changingFile) serve(kind, control string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		version := f.version.Load()
		body, fields := f.body(version), []string{control, fmt.Sprint("X-Version: ", version)}
		if kind != "no-validator" && kind != "nothing" {
			fields = append(fields, fmt.Sprintf(`Etag: "%d"`, version))
		}
		switch kind {
		case "no-ranges":
			reply(200, body, append(fields, lengthOf(body))...)(w, r)
		case "no-length", "nothing":
			reply(200, body, fields...)(w, r)
		default:
			content([]byte(body), fields...)(w, r)
		}
	}
}

// read asks for some of f, maybe leaves early, and checks all that arrived.
// It reports false if the response was cut, as a change of version may do.
func (f *changingFile) read(d door, random *rand.Rand) bool {
	from, to, method, fields := 0, f.size, "GET", []string(nil)
	switch random.IntN(6) {
	case 0:
		method = "HEAD"
	case 1, 2, 3:
		from = random.IntN(f.size)
		to = min(from+1+random.IntN(2*oneBlock), f.size)
		fields = append(fields, fmt.Sprintf("Range: bytes=%d-%d", from, to-1))
	}
	oldest := f.purged.Load()
	ctx, leave := context.WithCancel(d.t.Context())
	defer leave()
	resp, err := d.transport.RoundTrip(d.ask(method, f.target, fields...).WithContext(ctx))
	if err != nil {
		return false
	}
	defer func() { _ = resp.Body.Close() }()
	version, err := strconv.ParseInt(resp.Header.Get("X-Version"), 10, 64)
	if err != nil || version < oldest {
		d.t.Errorf("%s %s %v: %s with %v, after version %d", method, f.target, fields, resp.Status, resp.Header, oldest)
		return true
	}
	want := f.body(version)
	if resp.StatusCode == http.StatusPartialContent {
		want = want[from:to]
	}
	if random.IntN(4) == 0 {
		want = want[:random.IntN(len(want))]
	}
	got, err := io.ReadAll(io.LimitReader(resp.Body, int64(len(want))))
	if !strings.HasPrefix(want, string(got)) || err == nil && method == "GET" && len(got) < len(want) {
		d.t.Errorf("%s %v (%s): %d wrong bytes, error %v", f.target, fields, resp.Header.Get("Cache-Status"), len(got), err)
	}
	return err == nil
}

func TestRandomReadsOfChangingFilesGetOneCurrentVersion(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withRegions(2), withConfig("cache: {memory: 16MiB, disk: 32MiB}"))
	var files []*changingFile
	for _, kind := range []string{"etag", "no-validator", "no-ranges", "no-length", "nothing"} {
		for i, control := range []string{cacheForAnHour, "Cache-Control: no-cache", "Cache-Control: max-age=0, stale-while-revalidate=60"} {
			for _, size := range []int{20_000, 3*oneBlock + 7} {
				f := &changingFile{target: fmt.Sprint("/", kind, "-", i, "-", size), size: size}
				cdn.origin.handle(f.target, f.serve(kind, control))
				files = append(files, f)
			}
		}
	}
	var clients sync.WaitGroup
	var cuts atomic.Int64
	for client := range 6 {
		clients.Go(func() {
			random, d := rand.New(rand.NewPCG(1, uint64(client))), door{cdn, fmt.Sprint("e", client%3+1)}
			for step := range 3 * len(files) {
				// Clients move through the files together, so that they meet.
				f := files[(step/3+random.IntN(2))%len(files)]
				if random.IntN(12) > 0 {
					if !f.read(d, random) {
						cuts.Add(1)
					}
					continue
				}
				f.writing.Lock()
				if version := f.version.Add(1); random.IntN(2) == 0 {
					cdn.run("purge", cdn.url(f.target))
					f.purged.Store(version)
				}
				f.writing.Unlock()
			}
		})
	}
	clients.Wait()
	if got := cuts.Load(); got > 20 {
		t.Errorf("%d responses were cut, want only the few that a change overtakes", got)
	}
}

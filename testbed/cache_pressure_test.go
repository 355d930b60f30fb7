package testbed_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestFileLargerThanTheCacheKeepsItsHeadAndSparesHotObjects(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withFrontEnds(0), withConfig("cache: {memory: 16MiB}"))
	film := randomBytes("film", 48<<20)
	cdn.origin.serveBody("/film", film, cacheForAnHour, `Etag: "1"`)
	var hot []string
	for i := range 20 {
		hot = append(hot, fmt.Sprint("/hot/", i))
		cdn.origin.serveBody(hot[i], film[:100<<10], cacheForAnHour)
		cdn.getVia("e1", hot[i])
		cdn.getVia("e1", hot[i])
	}
	for range 3 {
		if cdn.getVia("e1", "/film").body != string(film) {
			t.Fatal("the film has wrong bytes")
		}
	}
	if got, most := cdn.origin.bytesSent("/film"), int64(3*len(film)-8<<20); got > most {
		t.Errorf("the origin sent %d bytes of the film, want at most %d", got, most)
	}
	for _, target := range hot {
		cdn.getVia("e1", target)
		if got := cdn.origin.fetches(target); got != 1 {
			t.Errorf("origin fetches of %s = %d, want 1", target, got)
		}
	}
}

func TestUnchangedPageIsNotWrittenAgainAndOutlivesARestart(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withFrontEnds(0), withConfig("cache: {memory: 8MiB, disk: 64MiB}"))
	page := randomBytes("page", 30_000)
	cdn.origin.serveBody("/page", page, "Cache-Control: no-cache", `Etag: "1"`)
	for range 50 {
		cdn.getVia("e1", "/page")
	}
	cdn.stop("e1")
	files, err := filepath.Glob(filepath.Join(cdn.member("e1").Data, "cache", "*.data"))
	must(t, err)
	var written int64
	for _, file := range files {
		info, err := os.Stat(file)
		must(t, err)
		written += info.Size()
	}
	if written > 3*int64(len(page)) {
		t.Errorf("%d bytes were written, want the page at first and at the stop", written)
	}
	cdn.start("e1")
	resp := cdn.getVia("e1", "/page")
	if sent := cdn.origin.bytesSent("/page"); resp.StatusCode != http.StatusOK || resp.body != string(page) || sent != int64(len(page)) {
		t.Errorf("after a restart: status %d, and the origin has sent %d bytes; want the stored page", resp.StatusCode, sent)
	}
}

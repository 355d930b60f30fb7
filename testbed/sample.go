package testbed

import (
	"fmt"
	"html"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

const samplePage = `<!doctype html>
<meta charset="utf-8">
<title>ringcdn testbed</title>
<h1>%s</h1>
<p>The origin made this page at %s. Until that time changes, you are looking at a cached copy.</p>
<p>Every path has a page like it, which may be cached for an hour: <a href="/a">/a</a>, <a href="/b">/b</a>.
Pages under <a href="/live/">/live/</a> may not be cached.</p>
`

// Sample is an origin for trying things out. It has a page at every path, which
// says when it was made and has the tag "sample". Pages may be cached for an
// hour, but for those under /live/.
func Sample(w http.ResponseWriter, r *http.Request) {
	page := fmt.Sprintf(samplePage, html.EscapeString(r.RequestURI), time.Now().Format("15:04:05.000"))
	header := w.Header()
	header.Set("Cache-Control", "public, max-age=3600")
	if strings.HasPrefix(r.URL.Path, "/live/") {
		header.Set("Cache-Control", "no-store")
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Etag", fmt.Sprintf(`"%016x"`, xxhash.Sum64String(page)))
	header.Set("Surrogate-Key", "sample")
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(page))
}

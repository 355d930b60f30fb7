package warm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
)

func newRun(warm func(api.WarmQuery) api.Warmed) (r *Run, failures *[]string) {
	failures = new([]string)
	return &Run{
		Follow: true, MaxListed: 1000, Rate: 10, Parallel: 4, Progress: func(Tally) {}, ProgressInterval: time.Second,
		Warm: func(_ context.Context, q api.WarmQuery) (api.Warmed, error) {
			w := warm(q)
			w.URL = q.URL
			return w, nil
		},
		Done: func(_ string, w api.Warmed, _ int) {
			for _, f := range w.Failures {
				*failures = append(*failures, f.Advice)
			}
		},
	}, failures
}

func TestRateAndParallelBoundARun(t *testing.T) {
	for each, want := range map[time.Duration]time.Duration{0: 3900 * time.Millisecond, 2 * time.Second: 20300 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var urls []string
			for i := range 80 {
				urls = append(urls, fmt.Sprint("http://a.test/", i/2))
			}
			r, _ := newRun(func(api.WarmQuery) api.Warmed {
				time.Sleep(each)
				return api.Warmed{Bytes: 1}
			})
			var shown []Tally
			r.Progress = func(now Tally) { shown = append(shown, now) }
			began := time.Now()
			got, err := r.All(t.Context(), urls)
			if took := time.Since(began); err != nil || took != want || got != (Tally{Known: 40, Done: 40, Bytes: 40}) || len(shown) != int(want/time.Second) {
				t.Errorf("URLs of %v each: %+v, %v after %v and %d reports; want %v", each, got, err, took, len(shown), want)
			}
		})
	}
}

func TestListingsCannotGoOnForever(t *testing.T) {
	const variant = "#EXT-X-STREAM-INF:\n"
	for want, c := range map[string]struct {
		answer api.Warmed
		known  int
	}{
		"":             {api.Warmed{Listing: []byte("#EXTM3U\n" + variant + "/list")}, 1},
		"deep":         {api.Warmed{Listing: []byte("#EXTM3U\n" + variant + "a/list")}, maxDepth + 1},
		"redirects":    {api.Warmed{LeadsTo: "a/list"}, maxDepth + 1},
		"--max-listed": {api.Warmed{Listing: []byte("#EXTM3U\n" + variant + "a/\n" + variant + "b/\n" + variant + "c/\n" + variant + "d/\n" + variant + "e/")}, 101},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, failures := newRun(func(api.WarmQuery) api.Warmed { return c.answer })
			r.MaxListed = 100
			got, _ := r.All(t.Context(), []string{"http://a.test/list"})
			if text := strings.Join(*failures, "\n"); got.Known != c.known || got.Done != c.known || !strings.Contains(text, want) || want == "" && text != "" {
				t.Errorf("%+v with the failures %.200q; want %d URLs and %q", got, text, c.known, want)
			}
		})
	}
}

func TestAURLThatIsListedAgainIsPastNoBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, failures := newRun(func(q api.WarmQuery) (w api.Warmed) {
			if q.Read {
				w.Listing = []byte("#EXTM3U\n/intro.ts")
			}
			return w
		})
		r.MaxListed = 1
		if got, _ := r.All(t.Context(), []string{"http://a.test/1", "http://a.test/2"}); got != (Tally{Known: 3, Done: 3}) {
			t.Errorf("%+v with the failures %q; want 3 URLs and none", got, *failures)
		}
	})
}

func TestARunEndsWhenNoMemberAnswers(t *testing.T) {
	r, _ := newRun(nil)
	var calls atomic.Int64
	gone := errors.New("gone")
	r.Parallel, r.Warm = 1, func(context.Context, api.WarmQuery) (api.Warmed, error) {
		calls.Add(1)
		return api.Warmed{}, gone
	}
	if _, err := r.All(t.Context(), []string{"a", "b"}); !errors.Is(err, gone) || calls.Load() != 1 {
		t.Errorf("%v after %d calls", err, calls.Load())
	}
}

func TestRedirectsFailOnlyIfTheyLoop(t *testing.T) {
	const site = "http://a.test"
	leadsTo := map[string]string{"/self": "/self", "/a": "/b", "/b": "/a", "/in": "/a", "/old": "/new", "/older": "/old"}
	for paths, want := range map[string]int{"/self": 1, "/a": 1, "/a /b": 1, "/in": 1, "/new /old /older": 0} {
		synctest.Test(t, func(t *testing.T) {
			r, failures := newRun(func(q api.WarmQuery) api.Warmed {
				return api.Warmed{LeadsTo: leadsTo[strings.TrimPrefix(q.URL, site)]}
			})
			if got, _ := r.All(t.Context(), strings.Fields(strings.ReplaceAll(paths, "/", site+"/"))); got.Failed != want {
				t.Errorf("%s: %+v with the failures %q; want %d", paths, got, *failures, want)
			}
		})
	}
}

func TestRecheckSamplesTheWholeRunFromItsStart(t *testing.T) {
	var s sample
	for i := range 10 * maxRechecked {
		s.offer(fmt.Sprint(i))
	}
	for i, url := range s.urls {
		if url != fmt.Sprint(16*i) {
			t.Fatalf("URL %d of the sample is number %s", i, url)
		}
	}
	if want := 10*maxRechecked/16 + 1; len(s.urls) != want {
		t.Errorf("%d URLs are kept, want %d", len(s.urls), want)
	}
}

package edge_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/origin"
)

// timed returns the answer to a GET, and how long that took.
func (r *rig) timed(target string) (answer, time.Duration) {
	began := time.Now()
	return r.get(target), time.Since(began)
}

func after(delay time.Duration, s script) script {
	return func(ctx context.Context, req *message.Request, resp *message.Response) error {
		if !task.Pause(ctx, delay) {
			return ctx.Err()
		}
		return s(ctx, req, resp)
	}
}

func (r *rig) storeStale(targets ...string) {
	r.origin.set(reply(200, "old", "Cache-Control: max-age=1"))
	for _, target := range targets {
		r.get(target)
	}
	time.Sleep(time.Second)
}

func TestStaleCopyCoversForASilentOrigin(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.storeStale("/a", "/b", "/c")
		gate := make(chan struct{})
		r.origin.set(held(gate, reply(200, "new", anHour)))
		for _, step := range []struct {
			target string
			wait   time.Duration
		}{{"/a", 3 * time.Second}, {"/a", 0}, {"/b", 50 * time.Millisecond}} {
			got, took := r.timed(step.target)
			r.expect(got, "old", "fwd=stale; detail=stale")
			if took != step.wait {
				t.Errorf("%s took %v, want %v", step.target, took, step.wait)
			}
		}
		close(gate)
		r.expectFetches("when the origin is back", 5)
		r.expect(r.get("/a"), "new", "hit")
		r.origin.set(after(time.Second, reply(200, "new", anHour)))
		r.expect(r.get("/c"), "new", "stored")
	})
}

func TestOneSlowPageDoesNotMakeOthersStale(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.storeStale("/slow", "/other")
		r.origin.set(held(nil, nil))
		slow := r.begin("/slow")
		r.origin.set(after(time.Second, reply(200, "new", anHour)))
		r.get("/cold")
		r.expect(<-slow, "old", "detail=stale")
		r.expect(r.get("/other"), "new", "stored")
	})
}

func TestFewFetchesOutlastTheirClients(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		var open atomic.Int64
		r.origin.set(func(ctx context.Context, _ *message.Request, _ *message.Response) error {
			open.Add(1)
			defer open.Add(-1)
			<-ctx.Done()
			return ctx.Err()
		})
		ctx, leave := context.WithCancel(t.Context())
		for i := range 1000 {
			go r.do(ctx, request(http.MethodGet, fmt.Sprint("/", i%500)))
		}
		r.expectFetches("with all clients waiting", 500)
		leave()
		synctest.Wait()
		if got := open.Load(); got != 64 {
			t.Errorf("%d fetches go on, want 64", got)
		}
		r.origin.set(reply(200, "page", anHour))
		r.expect(r.get("/new"), "page", "stored")
	})
}

func TestOtherPurgesAndWritesDoNotSplitACrowdOrKeepItsFillFromTheStore(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		gate := make(chan struct{})
		r.origin.set(held(gate, reply(200, "page", anHour)))
		first := r.begin("/a")
		r.origin.set(reply(200, ""))
		r.purge("/b")
		testkit.Value(r.purges.Start([]purge.Rule{{Site: "shop", Kind: purge.Tag, Value: "other"}}))
		for i := range 20_000 {
			r.do(t.Context(), request(http.MethodPost, fmt.Sprint("/order/", i)))
		}
		second := r.begin("/a")
		close(gate)
		r.expect(<-first, "page", "stored")
		r.expect(<-second, "page", "collapsed")
	})
}

func TestOnlyItsOwnSitesTagPurgesCutShortTheWaitForASlowFill(t *testing.T) {
	for _, c := range []struct {
		rule purge.Rule
		want string
	}{
		{purge.Rule{Site: "shop", Kind: purge.URL, Value: "/b"}, "collapsed"},
		{purge.Rule{Site: "blog", Kind: purge.Tag, Value: "news"}, "collapsed"},
		{purge.Rule{Site: "shop", Kind: purge.Tag, Value: "news"}, "stored"},
	} {
		onFakeClock(t, func(t *testing.T, r *rig) {
			r.origin.set(after(10*time.Second, reply(200, "page", anHour)))
			first := r.begin("/a")
			testkit.Value(r.purges.Start([]purge.Rule{c.rule}))
			r.expect(r.get("/a"), "page", c.want)
			<-first
		})
	}
}

func TestSlowFillDoesNotReplaceALaterOne(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.origin.set(reply(200, "live", "Cache-Control: no-store"))
		r.get("/a") // so that the next two do not share a fill
		r.origin.set(after(2*time.Second, reply(200, "old", anHour)))
		slow := r.begin("/a")
		time.Sleep(time.Second)
		r.origin.set(reply(200, "new", anHour))
		r.get("/a")
		<-slow
		r.expect(r.get("/a"), "new", "hit")
	})
}

type panickingBody struct{ silentBody }

func (panickingBody) Next(context.Context) (message.Chunk, error) { panic("in a body") }

func TestPanicEndsOneRequestAndLeavesNothingWaiting(t *testing.T) {
	inBody := func(_ context.Context, _ *message.Request, resp *message.Response) error {
		resp.Status, resp.Fields, resp.Length, resp.Body = 200, headerOf(anHour).Lines(), 100_000, panickingBody{}
		return nil
	}
	inHead := func(context.Context, *message.Request, *message.Response) error { panic("in a fetch") }
	for name, c := range map[string]struct {
		fault script
		field string
		stale bool
	}{
		"leader": {inHead, "Accept: */*", false}, "revalidation": {inHead, "Accept: */*", true},
		"pump": {inBody, "Accept: */*", false}, "confirmation": {inBody, "Cookie: a", false},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *rig) {
				if c.stale {
					r.storeStale("/a")
				}
				gate, done := make(chan struct{}), make(chan bool)
				r.origin.set(held(gate, c.fault))
				for range 3 {
					// A protocol guards its own goroutines.
					go func() { done <- task.Guard(func(any) {}, func() { r.get("/a", c.field) }) }()
					synctest.Wait()
				}
				close(gate)
				began, returned := time.Now(), []bool{<-done, <-done, <-done}
				synctest.Wait() // the panic is logged after its clients are let go
				if time.Since(began) > 0 || name != "leader" && !strings.Contains(r.log.String(), "panic") {
					t.Errorf("the clients returned %v after %v; the log has %q", returned, time.Since(began), r.log.String())
				}
				r.origin.set(reply(200, "page", anHour))
				r.expect(r.get("/a"), "page", "stored")
			})
		})
	}
}

func TestEdgeThatCannotReachTheOriginGoesThroughAnotherForAWhile(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.place("e1", "far")
		r.origin.set(func(context.Context, *message.Request, *message.Response) error { return origin.ErrUnreachable })
		r.peers.set(asPeer("far; fwd=bypass; detail=detour", reply(200, "by detour")))
		post := func() answer { return r.do(t.Context(), request(http.MethodOptions, "/a")) }
		r.expect(post(), "by detour", "detail=method")
		r.origin.set(reply(200, "direct"))
		time.Sleep(9 * time.Second)
		r.expect(post(), "by detour", "")
		time.Sleep(time.Second)
		r.expect(post(), "direct", "")
		r.expect(post(), "direct", "")
	})
}

func TestDetourIsRefusedOnlyByAnEdgeThatCannotConnectEither(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		for cause, want := range map[error]int{origin.ErrUnreachable: 0, origin.ErrTimeout: 504, origin.ErrBusy: 503, io.ErrUnexpectedEOF: 502} {
			r.origin.set(func(context.Context, *message.Request, *message.Response) error { return cause })
			req := request(http.MethodGet, "/a", "Ringcdn-Body: ", "X-Forwarded-Host: ", "Ringcdn-Hop: detour false e2 ")
			req.Host = "shop"
			var resp message.Response
			r.Peer().Serve(t.Context(), req, &resp)
			if answered := resp.CacheStatus != ""; answered != (want != 0) || answered && resp.Status != want {
				t.Errorf("%v: got %d with Cache-Status %q", cause, resp.Status, resp.CacheStatus)
			}
		}
	})
}

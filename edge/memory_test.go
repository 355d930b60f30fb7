package edge_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

func (r *rig) crowd(n int, target string) (fetches int) {
	before := r.origin.count()
	var all sync.WaitGroup
	for range n {
		all.Go(func() {
			if err := r.open(r.t.Context(), request("GET", target)).Copy(r.t.Context(), io.Discard); err != nil {
				r.t.Error(err)
			}
		})
	}
	all.Wait()
	return r.origin.count() - before
}

func aFile(size int) file {
	return file{data: noise()[:size], tagged: true, ranges: true, maxAge: 3600, delay: 10 * time.Millisecond, open: new(atomic.Int64)}
}

func TestSlowReadersOfFinishedPagesDoNotStopStoring(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.Resize(512 << 20)
		page := aFile(300_000)
		page.chunked = true
		r.origin.set(page.serve)
		for i := range 42 {
			defer r.open(t.Context(), request("GET", fmt.Sprint("/page", i))).Discard()
		}
		time.Sleep(time.Minute)
		r.origin.set(aFile(3 * mib).serve)
		if n := r.crowd(100, "/release"); n != 1 {
			t.Errorf("%d fetches; then %s", n, r.get("/release").cacheStatus)
		}
	})
}

func TestLoneDownloadsLeaveRoomForACrowd(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.Resize(512 << 20)
		film := aFile(3 * mib)
		film.delay = time.Second
		r.origin.set(film.serve)
		var all sync.WaitGroup
		for i := range 42 {
			all.Go(func() { r.get(fmt.Sprint("/film", i)) })
		}
		time.Sleep(2 * time.Second)
		r.origin.set(aFile(3 * mib).serve)
		if n := r.crowd(100, "/release"); n != 1 {
			t.Errorf("%d fetches; then %s", n, r.get("/release").cacheStatus)
		}
		all.Wait()
	})
}

func TestManySmallPagesOfUnknownLengthAllCollapse(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.Resize(512 << 20)
		page := aFile(2000)
		page.chunked = true
		r.origin.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
			err := page.serve(ctx, req, resp)
			resp.Body.(*file).delay = 200 * time.Millisecond // the head is flushed early
			return err
		})
		var all sync.WaitGroup
		for i := range 2000 {
			all.Go(func() { r.get(fmt.Sprint("/", i%100)) })
		}
		all.Wait()
		r.expectFetches("100 pages of 2 KB, 20 clients each", 100)
	})
}

func TestSlowClientGetsAllOfAnEvictedBodyThatHasNoValidator(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		f := aFile(900_000)
		f.tagged = false
		r.origin.set(f.serve)
		var slow []*message.Response
		for i := range 10 {
			r.get(fmt.Sprint("/", i))
			slow = append(slow, r.open(t.Context(), request("GET", fmt.Sprint("/", i))))
		}
		for i := range 80 { // ordinary traffic
			r.get(fmt.Sprint("/other", i))
			r.get(fmt.Sprint("/other", i))
		}
		for i, resp := range slow {
			var got strings.Builder
			if err := resp.Copy(t.Context(), &got); err != nil {
				t.Errorf("client %d: %d (%s), %d of %d bytes: %v", i, resp.Status, resp.CacheStatus, got.Len(), resp.Length, err)
			}
		}
	})
}

func TestSignedDownloadOutlastsItsClientsPause(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		f := aFile(12 * mib)
		r.origin.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
			if req.Header.Has("Range") {
				return reply(403, "the signature does not match")(ctx, req, resp)
			}
			err := f.serve(ctx, req, resp)
			resp.Fields = "Cache-Control: public, max-age=3600\r\nEtag: \"1\"\r\nAccept-Ranges: bytes\r\n"
			return err
		})
		resp := r.open(t.Context(), request("GET", "/a", "Authorization: Sig x"))
		time.Sleep(20 * time.Second)
		var got strings.Builder
		if err := resp.Copy(t.Context(), &got); err != nil {
			t.Errorf("%s: %d of %d bytes: %v", resp.CacheStatus, got.Len(), resp.Length, err)
		}
	})
}

func TestCrowdStillSharesAfterItHasPaused(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.origin.set(aFile(12 * mib).serve)
		var viewers []*message.Response
		for range 50 {
			viewers = append(viewers, r.open(t.Context(), request("GET", "/film")))
		}
		time.Sleep(2 * time.Second)
		other := aFile(3 * mib)
		other.delay = 100 * time.Millisecond
		r.origin.set(other.serve)
		a, b := r.begin("/x"), r.begin("/y")
		time.Sleep(200 * time.Millisecond)
		r.origin.set(aFile(12 * mib).serve)
		before := r.origin.count()
		var all sync.WaitGroup
		for _, v := range viewers {
			all.Go(func() { _ = v.Copy(t.Context(), io.Discard) })
		}
		all.Wait()
		<-a
		<-b
		if n := r.origin.count() - before; n > 1 {
			t.Errorf("%d more fetches (after %d), the last for %s", n, before, r.origin.seen[len(r.origin.seen)-1].Header.Get("Range"))
		}
	})
}

func TestFetchOfABlockOutlastsTheClientThatBeganIt(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		f := aFile(12 * mib)
		r.origin.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
			err := f.serve(ctx, req, resp)
			resp.Fields = resp.Fields.Without(func(n string) bool { return n == "Cache-Control" }).With("Cache-Control", "public, max-age=3600")
			return err
		})
		r.get("/a", "Range: bytes=0-10")
		ctx, leave := context.WithCancel(t.Context())
		leave()
		for i := range 10 {
			r.do(ctx, request("GET", "/a", "Cookie: a", fmt.Sprintf("Range: bytes=%d-%d", (i+1)*mib, (i+1)*mib+5)))
			time.Sleep(time.Second)
		}
		r.expect(r.get("/a", fmt.Sprintf("Range: bytes=%d-%d", 5*mib, 5*mib+5)), string(f.data[5*mib:][:6]), "")
	})
}

package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/mux/muxtest"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestEveryFieldIsCarried(t *testing.T) {
	for _, client := range []netip.Addr{{}, netip.MustParseAddr("192.0.2.7"), netip.MustParseAddr("2001:db8::7")} {
		sent := &message.Request{
			Method: "PURGE", Scheme: "https", Host: "a.test:8443", Target: "/a%2Fb|c?d", Proto: "HTTP/2.0", Client: client,
			Header: message.Header{{Name: "Cookie", Value: "a=1"}, {Name: "Empty"}, {Name: "Cookie", Value: "b=2"}},
		}
		var got *message.Request
		m := startMember(t, muxtest.ServeFunc(func(_ context.Context, req *message.Request, resp *message.Response) {
			got = req.Clone()
			*resp = message.Response{Status: 203, Fields: "A: 1\r\n", CacheStatus: "e2; hit", Length: 2, Data: []byte("ok")}
			resp.Add("Age", "3")
		}))
		var resp message.Response
		if err := m.client.Fetch(t.Context(), "e2", sent, &resp); err != nil {
			t.Fatal(err)
		}
		_, _ = m.get(t.Context(), "/") // overwrites the read buffers
		want := message.Response{Status: 203, Fields: "A: 1\r\nAge: 3\r\n", CacheStatus: "e2; hit", Length: 2, Data: []byte("ok")}
		if !reflect.DeepEqual(resp, want) {
			t.Errorf("response = %+v, want %+v", resp, want)
		}
		if err := m.client.Fetch(t.Context(), "e2", sent, &resp); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("request = %+v (%v), want %+v", got, err, sent)
		}
	}
}

func TestBodiesOfEveryShapeArriveWhole(t *testing.T) {
	m := startMember(t, new(muxtest.Site))
	var clients sync.WaitGroup
	for _, shape := range muxtest.Shapes {
		for _, size := range []int{0, 1, 16 << 10, maxInline, maxInline + 1, startWindow, startWindow + 1, 3 << 20} {
			clients.Go(func() { m.expect(t, "/"+shape+"/"+strconv.Itoa(size), size) })
		}
	}
	clients.Wait()
	if got := m.dials.Load(); got != 1 {
		t.Errorf("dials = %d, want 1", got)
	}
}

// A head can then share a write to the client with those bytes.
func TestBytesThatCameWithTheHeadAreAtHand(t *testing.T) {
	m := startMember(t, new(muxtest.Site))
	var resp *message.Response
	testkit.Await(t, "bytes to come with a head", func() bool {
		if resp != nil {
			resp.Discard()
		}
		resp = m.mustOpen(t, "/largehit/200000")
		return resp.AtHand > 0
	})
	defer resp.Discard()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for left := resp.AtHand; left > 0; {
		chunk, err := resp.Body.Next(ended)
		if err != nil {
			t.Fatalf("with %d of %d bytes to go, the body had to wait: %v", left, resp.AtHand, err)
		}
		left -= chunk.Size
	}
}

func TestCutBodyNeverLooksComplete(t *testing.T) {
	m := startMember(t, new(muxtest.Site))
	for _, target := range muxtest.Faults {
		if _, err := m.get(t.Context(), target); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("%s: error = %v, want a cut", target, err)
		}
	}
	resp := m.mustOpen(t, "/endless/0")
	if got := m.dials.Load(); got != 1 {
		t.Errorf("dials = %d, want 1: a fault must cost only its own request", got)
	}
	if log := m.log.String(); strings.Count(log, "panic while serving a peer") != 1 {
		t.Errorf("the member's log = %.200q, want one panic", log)
	}
	m.cut()
	if err := resp.Copy(t.Context(), io.Discard); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("after the link was cut, error = %v, want a cut", err)
	}
}

func TestStalledReadersHoldBoundedMemoryAndNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := new(muxtest.Site)
		m := startMember(t, site)
		const readers = 100
		for range readers {
			defer m.mustOpen(t, "/endless/0").Discard()
		}
		time.Sleep(2 * answererPatience)
		if got, limit := site.Yielded.Load(), int64(readers*(minWindow+muxtest.ChunkSize)+windowBudget/2); got > limit {
			t.Errorf("%d bytes were taken for stalled readers, want at most %d", got, limit)
		}
		m.expect(t, "/stream/1000000", 1000000)
		if got := site.Open.Load(); got < readers {
			t.Errorf("%d bodies are still open, want all %d", got, readers)
		}
	})
}

func TestWindowGrowsWithDistance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startMember(t, new(muxtest.Site))
		m.latency = 150 * time.Millisecond
		resp := m.mustOpen(t, "/stream/10000000")
		b := resp.Body.(*body)
		widest := 0
		err := resp.Each(t.Context(), func(message.Chunk) error {
			widest = max(widest, b.window)
			return nil
		})
		if err != nil || widest != maxWindow {
			t.Errorf("window = %d (%v), want %d", widest, err, maxWindow)
		}
	})
}

func TestGivingUpReachesTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := new(muxtest.Site)
		m := startMember(t, site)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		resp, err := m.open(ctx, "/endless/0")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := m.open(ctx, "/slow/3600"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error = %v, want the context's", err)
		}
		for range 100 {
			if _, err := resp.Body.Next(t.Context()); err != nil {
				t.Fatalf("the body did not outlive the context of its Fetch: %v", err)
			}
		}
		resp.Discard()
		synctest.Wait()
		if got := site.Open.Load(); got != 0 {
			t.Errorf("%d handlers or bodies are still open", got)
		}
	})
}

func TestRequestsPastTheLimitsAreRefused(t *testing.T) {
	m := startMember(t, new(muxtest.Site))
	if _, err := m.get(t.Context(), string(make([]byte, maxFrame))); !errors.Is(err, errTooLarge) {
		t.Errorf("huge request: error = %v, want %v", err, errTooLarge)
	}
	if _, err := m.get(t.Context(), "/header/"+strconv.Itoa(maxFrame)); !errors.Is(err, errReset) {
		t.Errorf("huge response header: error = %v, want %v", err, errReset)
	}
	a := m.client.peer(line{member: "e2"}).state.Load().asker
	a.mu.Lock()
	for range maxCalls {
		a.calls[a.nextID()] = newCall().(*call)
	}
	a.mu.Unlock()
	if _, err := m.get(t.Context(), "/hit/1"); !errors.Is(err, errBusy) {
		t.Errorf("one request too many: error = %v, want %v", err, errBusy)
	}
	if got := m.client.Refusals(); got != 1 {
		t.Errorf("%d refusals were counted, want 1", got)
	}
}

func TestRandomCancelsCutsAndDropsNeverGiveWrongBytes(t *testing.T) {
	site := new(muxtest.Site)
	m := startMember(t, site)
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1))
			for range 150 {
				switch random.IntN(60) {
				case 0:
					m.cut()
				case 1:
					m.client.Drop("e2")
				}
				size := random.IntN(1 << random.IntN(20))
				target := "/" + muxtest.Shapes[random.IntN(len(muxtest.Shapes))] + "/" + strconv.Itoa(size)
				ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond<<random.IntN(20))
				got, err := m.get(ctx, target)
				cancel()
				if !bytes.HasPrefix(muxtest.Content(size), got) || err == nil && len(got) != size {
					t.Errorf("%s: wrong body of %d bytes, error %v", target, len(got), err)
				}
			}
		})
	}
	clients.Wait()
	m.client.Drop("e2")
	m.expect(t, "/stream/100000", 100000)
}

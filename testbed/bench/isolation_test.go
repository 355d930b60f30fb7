package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
)

// A server that lost or mixed up responses would look well isolated.
func TestVisitorsCountWhatIsLost(t *testing.T) {
	b := &bench{}
	o, err := b.startOrigin()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.cleanups[0]() })
	relay := func(w http.ResponseWriter, target string, limit int64) {
		resp, err := http.Get(o.url() + target)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = resp.Body.Close() }()
		_, _ = io.Copy(w, io.LimitReader(resp.Body, limit))
	}

	for name, c := range map[string]struct {
		fifth func(w http.ResponseWriter, target string)
		lost  int
	}{
		"the object":     {func(w http.ResponseWriter, target string) { relay(w, target, medium) }, 0},
		"another object": {func(w http.ResponseWriter, target string) { relay(w, target+"0", medium) }, 1},
		"a short body":   {func(w http.ResponseWriter, target string) { relay(w, target, small-1) }, 1},
		"an error":       {func(w http.ResponseWriter, _ string) { w.WriteHeader(http.StatusBadGateway) }, 1},
		"a closed line":  {func(http.ResponseWriter, string) { panic(http.ErrAbortHandler) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var requests atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) != 5 {
					relay(w, r.URL.Path, medium)
					return
				}
				stop()
				c.fifth(w, r.URL.Path)
			}))
			defer server.Close()
			v := visitorsOf(o, server.Listener.Addr().(*net.TCPAddr).AddrPort(), netip.MustParseAddr("127.0.0.1"))
			defer func() { _ = v.close() }()

			s := v.visit(ctx)
			if s.lost != c.lost || int64(len(s.times)) != requests.Load() {
				t.Errorf("lost %d of %d (%v), want %d of %d", s.lost, len(s.times), s.firstLoss, c.lost, requests.Load())
			}
			if got := s.hitPercent(); got != 0 {
				t.Errorf("a server with no cache has a hit ratio of %v%%", got)
			}
		})
	}
}

package dnsfront

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

const (
	// A frozen edge leaves the answers within probeInterval + probeTimeout. A
	// shorter timeout would also take out edges that are only busy or far away.
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 2 * time.Second

	// The timeout is counted in ticks and not read from the clock, so that a
	// front end that is itself stopped or starved does not blame the edges.
	probeTick = 100 * time.Millisecond

	// probesPerConnection makes some probes connect afresh, as clients must.
	probesPerConnection = 10

	firstProbeWait = 200 * time.Millisecond
)

type health int

const (
	untried health = iota
	passing
	failing
)

// probe keeps asking one edge's HTTP port whether it is there.
type probe struct {
	state health        // guarded by Front.mu
	tried chan struct{} // closed once the first result is in the view
	stop  context.CancelFunc
}

func (f *Front) startProbe(edge Edge) *probe {
	ctx, stop := context.WithCancel(f.tasks.Context())
	p := &probe{tried: make(chan struct{}), stop: stop}
	f.tasks.Go(func() {
		transport := &http.Transport{DisableCompression: true, MaxResponseHeaderBytes: 16 << 10}
		defer transport.CloseIdleConnections()
		for n := 1; ; n++ {
			err := f.askEdge(ctx, transport, edge)
			if ctx.Err() == nil {
				f.noteProbe(p, edge, err)
			}
			if n == 1 {
				close(p.tried)
			}
			if err != nil || n%probesPerConnection == 0 {
				transport.CloseIdleConnections() // and any dial that still hangs
			}
			if !task.Pause(ctx, probeInterval) {
				return
			}
		}
	})
	return p
}

func (f *Front) askEdge(ctx context.Context, transport *http.Transport, edge Edge) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.tasks.Go(func() {
		for waited := time.Duration(0); waited < probeTimeout && task.Pause(ctx, probeTick); {
			waited += probeTick
		}
		cancel()
	})
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "/", nil)
	if err != nil {
		return err
	}
	req.URL.Scheme, req.URL.Host, req.Host = "http", edge.Probe.String(), f.options.ProbeHost
	resp, err := transport.RoundTrip(req)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer in %v", probeTimeout)
	}
	if err != nil {
		return err
	}
	_ = resp.Body.Close() // a HEAD has none
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	return nil
}

func (f *Front) noteProbe(p *probe, edge Edge, err error) {
	state := passing
	if err != nil {
		state = failing
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case state == p.state:
		return
	case state == failing:
		f.options.Log.Warn("edge fails the DNS probe", "edge", edge.Name, "addr", edge.Probe, "error", err)
	case p.state == failing:
		f.options.Log.Info("edge passes the DNS probe again", "edge", edge.Name)
	}
	p.state = state
	f.publish()
}

// noteBlindness logs once that every probe is failing.
func (f *Front) noteBlindness(noneUsable bool) {
	blind := noneUsable && len(f.members) > 0
	for _, m := range f.members {
		blind = blind && m.probe.state == failing
	}
	if !blind {
		f.faults.Clear("probes")
		return
	}
	f.faults.Warn("probes", "every edge fails the DNS probe, so DNS names them all; check that this host can reach their HTTP port")
}

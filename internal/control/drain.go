package control

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
)

// drain is the state of an edge's one drain.
type drain struct {
	mu       sync.Mutex
	timeout  time.Duration // not 0 once a drain is asked for
	tooLate  bool          // the edge has begun to shut down without a drain
	progress api.DrainProgress
}

// Draining reports whether a drain has been accepted.
func (s *Service) Draining() bool {
	s.drain.mu.Lock()
	defer s.drain.mu.Unlock()
	return s.drain.timeout != 0
}

// SettleDrain is for an edge that has begun to leave. It reports whether that
// is a drain, and if not, refuses any drain that is asked for later.
func (s *Service) SettleDrain() (timeout time.Duration, draining bool) {
	d := &s.drain
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tooLate = d.timeout == 0
	return d.timeout, !d.tooLate
}

func (d *drain) report(edit func(*api.DrainProgress)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit(&d.progress)
}

// beginDrain starts the drain, unless it has begun, and says how far it has come.
// It goes on if the caller goes away.
func (s *Service) beginDrain(_ context.Context, timeout time.Duration) (api.DrainProgress, error) {
	d := &s.drain
	d.mu.Lock()
	defer d.mu.Unlock()
	up := s.opts.View().EdgesUp()
	switch {
	case d.timeout != 0:
		return d.progress, nil
	case d.tooLate:
		return d.progress, errors.New("it is shutting down already")
	case len(up) == 1 && up[0].Name == s.opts.Name:
		return d.progress, errors.New("it is the only edge that is up, so none could take over; add one first, or stop it with SIGTERM")
	}
	d.timeout = max(timeout, time.Nanosecond)
	s.opts.OnDrain()
	return d.progress, nil
}

// HandOver gives the edge's objects to their new owners, and notes the progress.
func (s *Service) HandOver(ctx context.Context, timeout time.Duration) {
	s.opts.Log.Info("draining")
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	d := &s.drain
	err := s.opts.Edge.HandOver(ctx, func(done, total int) {
		d.report(func(p *api.DrainProgress) { p.Done, p.Total = done, total })
	})
	if err != nil {
		s.opts.Log.Warn("the hand-over was cut short", "error", err)
	}
	d.report(func(p *api.DrainProgress) { p.Serving, p.TimedOut = true, err != nil })
}

// forget drops a member that is down for good.
func (s *Service) forget(ctx context.Context, name string) (cluster.None, error) {
	m, _ := s.opts.Cluster.Member(name)
	if err := s.opts.Cluster.Forget(ctx, name); err != nil || !m.Has(cluster.Edge) {
		return cluster.None{}, err
	}
	// Nobody keeps the writes that it misses from here on, so if it returns, it must drop what it holds.
	var rules []purge.Rule
	for site := range s.opts.Config().Sites {
		rules = append(rules, purge.Rule{Site: site, Kind: purge.Edge, Value: name})
	}
	return cluster.None{}, s.opts.Cluster.Record(ctx, rules, nil)
}

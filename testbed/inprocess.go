package testbed

import (
	"context"
	"log/slog"
	"time"

	"github.com/ringcdn/ringcdn/internal/node"
)

// inProcess is a member that runs inside this process.
type inProcess struct{ *node.Node }

func (n inProcess) kill() error     { n.Kill(); return nil }
func (n inProcess) stop() error     { n.Stop(); return nil }
func (n inProcess) shutdown() error { n.Shutdown(); return nil }
func (n inProcess) reload() error   { return n.Reload() }

func (m *Member) startInProcess(ctx context.Context) (*run, error) {
	size := func(bytes int64) *int64 {
		if bytes == 0 {
			return nil
		}
		return &bytes
	}
	linger := new(time.Duration)
	if m.Lingers {
		linger = nil
	}
	n, err := node.Start(ctx, node.Options{
		Config:      m.Config,
		Edge:        m.Edge,
		DNS:         m.DNS,
		Name:        m.Name,
		Addr:        m.Addr,
		Public:      m.Public,
		Weight:      m.Weight,
		Bandwidth:   m.Bandwidth,
		Region:      m.Region,
		CacheMemory: size(m.CacheMemory),
		Data:        m.Data,
		Rejoin:      m.Rejoin,
		Linger:      linger,
		Version:     m.version,
		Log:         slog.New(slog.NewTextHandler(&m.log, nil)).With("host", m.Name),
		Stdout:      &m.log,
	})
	if err != nil {
		return nil, err
	}
	return &run{controls: inProcess{n}, done: n.Done(), err: n.Err}, nil
}

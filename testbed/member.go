package testbed

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/ringcdn/ringcdn/internal/task"
)

// Spec is what differs between members: the flags of the edge and dns commands.
type Spec struct {
	Name      string
	Addr      netip.Addr
	Edge, DNS bool // roles
	Config    string
	Data      string

	Public      []netip.Addr
	Region      string
	Weight      float64 // 0 means 1
	Bandwidth   int64   // bytes a second
	CacheMemory int64   // bytes; 0: as in the config
	Rejoin      bool

	// Lingers has a leaving edge heed dns.linger, which is otherwise 0. That is not
	// in the config, since the first release would refuse the key.
	Lingers bool

	// Command, if set, makes the member a real process. It is the ringcdn
	// binary, after any wrapper that execs it: {"taskset", "-c", "0", "./ringcdn"}.
	Command []string
	Env     []string // added to the process's environment
}

// Member is one host of the testbed, which can be started and ended many
// times. Its Spec may be changed between runs.
type Member struct {
	Spec
	ports   Ports
	version string
	log     logTail

	mu  sync.Mutex
	run *run // the latest, or nil
}

// run is one life of a member.
type run struct {
	controls
	done <-chan struct{}
	err  func() error // why it ended, once done is closed
}

// controls are the same for a process and for a member inside this one. Each
// only begins what it names.
type controls interface {
	kill() error
	stop() error
	shutdown() error
	reload() error
}

// Start starts the member, and returns once it listens. The others learn of it
// a moment later: see [Bed.Settle].
func (m *Member) Start(ctx context.Context) error {
	if m.Running() {
		return fmt.Errorf("%s is already running", m.Name)
	}
	start := m.startInProcess
	if m.Command != nil {
		start = m.startProcess
	}
	r, err := start(ctx)
	if err != nil {
		return fmt.Errorf("start %s: %w", m.Name, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.run = r
	return nil
}

func (m *Member) latest() *run {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.run
}

// current returns the run that has not ended, or nil.
func (m *Member) current() *run {
	if r := m.latest(); r != nil && !task.Closed(r.done) {
		return r
	}
	return nil
}

// Running reports whether the member was started and has not ended.
func (m *Member) Running() bool { return m.current() != nil }

// Kill ends the member as SIGKILL does, telling nobody, and waits for that.
// It does nothing to a member that is not running.
func (m *Member) Kill() error {
	r := m.current()
	if r == nil {
		return nil
	}
	if err := r.kill(); err != nil {
		return fmt.Errorf("kill %s: %w", m.Name, err)
	}
	<-r.done
	return nil
}

// discard is Kill for good. It frees the member's memory, though the caller may keep
// the Member: package testing holds what a cleanup refers to until all tests have ended.
func (m *Member) discard() error {
	err := m.Kill()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.run = nil
	return err
}

// Stop ends the member as SIGINT does, and waits for that.
func (m *Member) Stop(ctx context.Context) error { return m.end(ctx, controls.stop) }

// Shutdown ends the member as SIGTERM does, which takes the DNS TTL at least,
// and waits for that.
func (m *Member) Shutdown(ctx context.Context) error { return m.end(ctx, controls.shutdown) }

func (m *Member) end(ctx context.Context, how func(controls) error) error {
	if err := m.control(how); err != nil {
		return err
	}
	return m.Wait(ctx)
}

// Reload has the member read its config again, as SIGHUP does. A real process
// does so after Reload has returned, and only logs a refusal.
func (m *Member) Reload() error { return m.control(controls.reload) }

// Freeze halts a real process with SIGSTOP.
func (m *Member) Freeze() error { return m.controlProcess((*process).freeze) }

// Thaw undoes Freeze.
func (m *Member) Thaw() error { return m.controlProcess((*process).thaw) }

func (m *Member) controlProcess(how func(*process) error) error {
	return m.control(func(c controls) error {
		if p, ok := c.(*process); ok {
			return how(p)
		}
		return errors.New("not a real process")
	})
}

func (m *Member) control(how func(controls) error) error {
	r := m.current()
	if r == nil {
		return fmt.Errorf("%s is not running", m.Name)
	}
	if err := how(r.controls); err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	return nil
}

// Wait waits until the member is not running, and returns the error that it
// ended with, if any.
func (m *Member) Wait(ctx context.Context) error {
	r := m.latest()
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return r.err()
	case <-ctx.Done():
		return fmt.Errorf("wait for %s to end: %w", m.Name, context.Cause(ctx))
	}
}

// PID is the latest real process's id, or 0.
func (m *Member) PID() int {
	if r := m.latest(); r != nil {
		if p, ok := r.controls.(*process); ok {
			return p.Pid
		}
	}
	return 0
}

// Log returns the end of all that the member has written.
func (m *Member) Log() string { return m.log.String() }

// Fault returns what the member wrote from its first panic, fatal error or data
// race on, however long ago, or "". A panic counts even if it was recovered.
func (m *Member) Fault() string { return m.log.firstFault() }

// HTTPAddr is where an edge serves HTTP.
func (m *Member) HTTPAddr() netip.AddrPort { return netip.AddrPortFrom(m.Addr, m.ports.HTTP) }

// HTTPSAddr is where an edge serves HTTPS and HTTP/3.
func (m *Member) HTTPSAddr() netip.AddrPort { return netip.AddrPortFrom(m.Addr, m.ports.HTTPS) }

// DNSAddr is where a front end answers.
func (m *Member) DNSAddr() netip.AddrPort { return netip.AddrPortFrom(m.Addr, m.ports.DNS) }

// AdminAddr is where the member serves its dashboard and metrics.
func (m *Member) AdminAddr() netip.AddrPort { return netip.AddrPortFrom(m.Addr, m.ports.Admin) }

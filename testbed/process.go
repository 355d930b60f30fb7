package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ringcdn/ringcdn/internal/task"
)

// process is a member that runs as the real binary.
type process struct{ *os.Process }

func (p *process) stop() error     { return p.Signal(syscall.SIGINT) }
func (p *process) shutdown() error { return p.Signal(syscall.SIGTERM) }
func (p *process) reload() error   { return p.Signal(syscall.SIGHUP) }
func (p *process) thaw() error     { return p.Signal(syscall.SIGCONT) }

func (p *process) freeze() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return awaitStopped(p.Pid)
}

func (p *process) kill() error {
	if err := p.Kill(); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

func (m *Member) startProcess(ctx context.Context) (*run, error) {
	cmd := exec.Command(m.Command[0], slices.Concat(m.Command[1:], m.Args())...)
	// The caller's own RINGCDN_NAME and the like are not meant for members.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RINGCDN_") })
	if !m.Lingers {
		inherited = append(inherited, "RINGCDN_LINGER=0")
	}
	cmd.Env = append(inherited, m.Env...)
	cmd.Stdout, cmd.Stderr = &m.log, &m.log
	cmd.SysProcAttr = dieWithParent()

	started, done := make(chan error), make(chan struct{})
	var exit error
	go func() {
		// Linux kills the member when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(done)
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		if err := cmd.Wait(); err != nil {
			exit = fmt.Errorf("%w: %s", err, m.log.lastLine())
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	r := &run{controls: &process{cmd.Process}, done: done, err: func() error { return exit }}
	if err := m.awaitListening(ctx, r); err != nil {
		err = errors.Join(err, r.kill())
		<-r.done
		return nil, err
	}
	return r, nil
}

// awaitListening waits until r has opened its public port, or has ended.
func (m *Member) awaitListening(ctx context.Context, r *run) error {
	addr := m.DNSAddr()
	if m.Edge {
		addr = m.HTTPAddr()
	}
	var exit error
	err := poll(ctx, func(ctx context.Context) error {
		if task.Closed(r.done) {
			exit = r.err()
			return nil
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return errors.Join(err, exit)
}

// Args are the arguments of the ringcdn command that runs this member.
func (s Spec) Args() []string {
	args := []string{"dns"}
	if s.Edge {
		args = []string{"edge"}
	}
	flag := func(set bool, name, value string) {
		if set {
			args = append(args, "--"+name+"="+value)
		}
	}
	flag(s.Edge && s.DNS, "dns", "true")
	flag(s.Config != "", "config", s.Config)
	flag(s.Name != "", "name", s.Name)
	flag(s.Addr.IsValid(), "addr", s.Addr.String())
	flag(s.Data != "", "data", s.Data)
	flag(s.Region != "", "region", s.Region)
	flag(s.Weight != 0, "weight", strconv.FormatFloat(s.Weight, 'g', -1, 64))
	flag(s.Bandwidth != 0, "bandwidth", strconv.FormatInt(8*s.Bandwidth, 10)+"bit")
	flag(s.CacheMemory != 0, "cache-memory", strconv.FormatInt(s.CacheMemory, 10))
	flag(s.Rejoin, "rejoin", "true")
	for _, addr := range s.Public {
		flag(true, "public", addr.String())
	}
	return args
}

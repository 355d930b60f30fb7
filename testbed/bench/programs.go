package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// output runs a program to its end, and returns what it printed.
func (b *bench) output(name string, args ...string) (string, error) {
	out, err := exec.CommandContext(b.ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(out))
	}
	return string(out), nil
}

const startTimeout = 20 * time.Second

// startServer runs a program on one core until the row ends, and returns its
// process id once it listens on addr.
func (b *bench) startServer(core string, addr netip.AddrPort, command ...string) (pid int, err error) {
	if _, err := exec.LookPath(command[0]); err != nil {
		return 0, err
	}
	log, err := os.CreateTemp(b.dir, "log")
	if err != nil {
		return 0, err
	}
	b.cleanup(log.Close)

	ctx, stop := context.WithCancel(b.ctx)
	cmd := exec.CommandContext(ctx, "taskset", pinned(core, command...)[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // nginx then ends its workers
	cmd.WaitDelay = startTimeout
	ended := make(chan struct{})
	if err := cmd.Start(); err != nil {
		stop()
		return 0, err
	}
	go func() {
		defer close(ended)
		_ = cmd.Wait() // the signal, or else what the log explains
	}()
	b.cleanup(func() error {
		stop()
		<-ended
		return nil
	})

	for deadline := time.After(startTimeout); ; {
		if conn, err := net.Dial("tcp", addr.String()); err == nil {
			return cmd.Process.Pid, conn.Close()
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		}
		said, err := os.ReadFile(log.Name())
		return 0, errors.Join(fmt.Errorf("%s does not listen on %s: %s", filepath.Base(command[0]), addr, bytes.TrimSpace(said)), err)
	}
}

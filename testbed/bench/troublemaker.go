package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/testbed"
)

// troublemaker is a process that plays the troubled site's origin and clients.
// It runs only when the load's core has nothing else to do, so that its work
// does not count against the healthy site. It prints a [tally] when the trouble
// has lasted long enough, and keeps the trouble up until its input is closed.
type troublemaker struct {
	cmd    *exec.Cmd
	input  io.Closer
	output io.Reader
}

// troublePlan is what a troublemaker is told.
type troublePlan struct {
	Name        string
	HTTP, HTTPS netip.AddrPort // the server's
	Origin      netip.AddrPort
	Clients     testbed.Network
	CA          string // a path
}

func (b *bench) startTroublemaker(plan troublePlan) (t troublemaker, err error) {
	self, err := os.Executable()
	if err != nil {
		return t, err
	}
	text, err := json.Marshal(plan)
	if err != nil {
		return t, err
	}
	t.cmd = exec.CommandContext(b.ctx, "chrt", "--idle", "0", self, "-trouble", string(text))
	t.cmd.Stderr = os.Stderr
	if t.input, err = t.cmd.StdinPipe(); err != nil {
		return t, err
	}
	if t.output, err = t.cmd.StdoutPipe(); err != nil {
		return t, err
	}
	return t, t.cmd.Start()
}

func (t troublemaker) awaitTally() (result tally, err error) {
	if err := json.NewDecoder(t.output).Decode(&result); err != nil {
		return result, fmt.Errorf("read the troublemaker's tally: %w", err)
	}
	return result, nil
}

func (t troublemaker) stop() error { return cmp.Or(t.input.Close(), t.cmd.Wait()) }

// makeTrouble is the troublemaker's main. Its exit closes all that it opened.
func makeTrouble(planText string) error {
	var plan troublePlan
	if err := json.Unmarshal([]byte(planText), &plan); err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	all := troubles()
	i := slices.IndexFunc(all, func(t trouble) bool { return t.name == plan.Name })
	if i < 0 {
		return fmt.Errorf("no trouble is named %q", plan.Name)
	}
	debug.SetGCPercent(400) // nearly all that it allocates stays in use
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends either way
		stop()
	}()

	counts := newLedger()
	if err := serveTroubledOrigin(plan.Origin, counts); err != nil {
		return err
	}
	c, err := newCrowd(plan, all[i].protocol, counts)
	if err != nil {
		return err
	}
	start := time.Now()
	if err := all[i].begin(ctx, c); err != nil {
		return err
	}
	task.Pause(ctx, onset-time.Since(start))
	took := time.Since(start)
	task.Pause(ctx, hold)

	result := counts.snapshot()
	result.Onset, result.Idle = took, c.countIdle()
	if result.OriginRequests == 0 {
		return fmt.Errorf("the troubled origin saw no request; its clients got %s", result.describeAnswers())
	}
	err = json.NewEncoder(os.Stdout).Encode(result)
	if err == nil {
		<-ctx.Done()
	}
	return err
}

package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

func startupRows() []row {
	return []row{{"testbed", "ringcdn testbed, until DNS names every edge and it prints its commands", startupRow}}
}

func startupRow(b *bench) error {
	const target = 2 * time.Second
	times := make([]time.Duration, b.rounds)
	for i := range times {
		var err error
		if times[i], err = b.timeTestbed(); err != nil {
			return err
		}
	}
	slowest := quantile(times, 1)
	b.judge("slowest start", slowest.Round(time.Millisecond).String(), target.String(), slowest <= target)
	return nil
}

func (b *bench) timeTestbed() (took time.Duration, err error) {
	network, err := b.network()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(b.ctx, b.binary, "testbed", "--network", network.Host(0).String())
	cmd.Stdin, cmd.Stderr = strings.NewReader("quit\n"), os.Stderr
	output, err := cmd.StdoutPipe()
	began := time.Now()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		return 0, err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "export ") {
			took = time.Since(began)
		}
	}
	if err := cmd.Wait(); err != nil {
		return 0, fmt.Errorf("ringcdn testbed: %w", err)
	}
	if took == 0 {
		return 0, errors.New("ringcdn testbed printed no commands")
	}
	return took, nil
}

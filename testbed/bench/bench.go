package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/ringcdn/ringcdn/testbed"
)

// row is one experiment.
type row struct {
	name, about string
	run         func(*bench) error
}

// bench is what a row runs with. All that it starts ends with the row.
type bench struct {
	settings
	ctx      context.Context
	dir      string // the row's own
	cleanups []func() error
}

func (r row) measure(ctx context.Context, s settings, parent string) (err error) {
	b := &bench{settings: s, ctx: ctx, dir: parent}
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()
	if b.dir, err = b.tempDir(); err != nil {
		return err
	}
	return r.run(b)
}

// cleanup has f called when the row ends, after those added later.
func (b *bench) cleanup(f func() error) {
	b.cleanups = append(b.cleanups, f)
}

// tempDir makes a folder that other users can enter.
func (b *bench) tempDir() (string, error) {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return "", err
	}
	b.cleanup(func() error { return os.RemoveAll(dir) })
	return dir, os.Chmod(dir, 0o755)
}

func (b *bench) network() (testbed.Network, error) {
	network, held, err := testbed.ReserveNetwork()
	if err == nil {
		b.cleanup(held.Close)
	}
	return network, err
}

// host returns a loopback address that nothing else uses.
func (b *bench) host() (netip.Addr, error) {
	network, err := b.network()
	return network.Host(1), err
}

// startCDN starts a testbed of real processes, on a network of its own.
func (b *bench) startCDN(options testbed.Options) (bed *testbed.Bed, err error) {
	if options.Network, err = b.network(); err != nil {
		return nil, err
	}
	if options.Dir, err = b.tempDir(); err != nil {
		return nil, err
	}
	customize := options.Customize
	options.Customize = func(spec *testbed.Spec) {
		spec.Command = []string{b.binary}
		if customize != nil {
			customize(spec)
		}
	}
	if bed, err = testbed.Start(b.ctx, options); err == nil {
		b.cleanup(bed.Close)
	}
	return bed, err
}

// report prints a figure that has no target.
func (b *bench) report(what, figure string) {
	fmt.Printf("  %-44s %s\n", what, figure)
}

// judge prints a figure beside its target.
func (b *bench) judge(what, figure, target string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	b.report(what, fmt.Sprintf("%-14s target %s: %s", figure, target, verdict))
}

// quantile returns the value that a share q of the values do not exceed.
func quantile[T ~int64 | ~float64](values []T, q float64) T {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(q*float64(len(sorted)-1)+0.5)]
}

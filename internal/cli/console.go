package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/testbed"
)

// surveySlots is how many hashed names are resolved to see what a change moved.
const surveySlots = 2048

// console obeys what is typed at the testbed.
type console struct {
	bed  *testbed.Bed
	out  *printer
	warn func(format string, args ...any)

	shown *testbed.Member // the edge in the last curl line for the URL /
}

func (c *console) help() string {
	edges := c.bed.Edges()
	return fmt.Sprintf("kill %s, start %[1]s, add or quit", edges[min(1, len(edges)-1)].Name)
}

// run returns on "quit" or when ctx ends. It goes on at the end of the input,
// since a testbed in the background has no input at all.
func (c *console) run(ctx context.Context, input io.Reader) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(input); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case line := <-lines:
			words := strings.Fields(line)
			if slices.Equal(words, []string{"quit"}) || slices.Equal(words, []string{"exit"}) {
				return
			}
			if err := c.obey(ctx, words); err != nil && ctx.Err() == nil {
				c.warn("%v", err)
			}
		}
	}
}

func (c *console) obey(ctx context.Context, words []string) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	switch {
	case len(words) == 0:
		return nil
	case len(words) == 1 && words[0] == "add":
		edge, err := c.bed.NewEdge()
		if err != nil {
			return err
		}
		return c.start(ctx, edge)
	case len(words) == 2 && (words[0] == "kill" || words[0] == "start"):
		edge := c.bed.Member(words[1])
		if edge == nil || !edge.Edge {
			return fmt.Errorf("no edge is named %q; they are e1 to e%d", words[1], len(c.bed.Edges()))
		}
		if words[0] == "kill" {
			return c.kill(ctx, edge)
		}
		return c.start(ctx, edge)
	}
	return fmt.Errorf("unknown command %q; type %s", strings.Join(words, " "), c.help())
}

func (c *console) kill(ctx context.Context, edge *testbed.Member) error {
	if !edge.Running() {
		return errors.New(edge.Name + " is not running")
	}
	return c.change(ctx, edge, "Killed "+edge.Name, edge.Kill)
}

func (c *console) start(ctx context.Context, edge *testbed.Member) error {
	edge.Rejoin = true // it may have been drained
	news := fmt.Sprintf("Started %s on %s", edge.Name, edge.HTTPAddr())
	return c.change(ctx, edge, news, func() error { return edge.Start(ctx) })
}

// change acts on an edge, and reports what DNS answers differently afterwards.
func (c *console) change(ctx context.Context, edge *testbed.Member, news string, act func() error) error {
	before, err := c.bed.Survey(ctx, edge.Region, surveySlots)
	if err != nil {
		return err
	}
	if err := act(); err != nil {
		return err
	}
	if !slices.ContainsFunc(c.bed.Edges(), (*testbed.Member).Running) {
		c.out.line("%s. No edge is left, so DNS keeps its last answers.", news)
		return nil
	}
	if err := c.bed.AwaitDNS(ctx); err != nil {
		return err
	}
	after, err := c.bed.Survey(ctx, edge.Region, surveySlots)
	if err != nil {
		return err
	}
	c.report(news, edge.Region, before, after)
	return c.followHomePage(ctx)
}

func (c *console) report(news, region string, before, after []string) {
	moves, moved := map[string]int{}, 0
	for i := range before {
		if before[i] != after[i] {
			moves["from "+before[i]+" to "+after[i]]++
			moved++
		}
	}
	share := func(n int) string { return percent(float64(n) / surveySlots) }
	if region != "" {
		region = " in " + region
	}
	c.out.line("%s. %s of URLs moved%s, by DNS's answers for %d hashed names:", news, share(moved), region, surveySlots)
	var rows [][]string
	for _, move := range slices.Sorted(maps.Keys(moves)) {
		rows = append(rows, []string{share(moves[move]), move})
	}
	c.out.table("  ", append(rows, []string{share(surveySlots - moved), "stayed where they were"}))
}

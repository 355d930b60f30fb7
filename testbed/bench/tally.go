package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// tally is what the troubled site's clients and origin saw.
type tally struct {
	Onset                 time.Duration // as long as it really took
	Connections, Requests int64
	Absent                int64         // clients whose turn to connect never came
	Transfers             gauge         // requests that were sent, and neither finished nor given up
	Idle                  int64         // connections still open at the end
	Statuses              map[int]int64 // how many responses began with each
	Left, Failed          int64         // by the client's choice, and not
	FirstFailure          string
	BytesRead             int64

	OriginRequests, OriginBytes int64
	AtOrigin                    gauge
}

// gauge counts things under way.
type gauge struct{ Now, Peak int64 }

func (g *gauge) add(n int64) {
	g.Now += n
	g.Peak = max(g.Peak, g.Now)
}

func (t *tally) fail(err error) {
	t.Failed++
	t.FirstFailure = cmp.Or(t.FirstFailure, err.Error())
}

func (t tally) describeAnswers() string {
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(t.Statuses)) {
		parts = append(parts, fmt.Sprintf("%d × %d", t.Statuses[status], status))
	}
	parts = append(parts, "read "+describeBytes(t.BytesRead))
	if t.Left > 0 {
		parts = append(parts, fmt.Sprint(t.Left, " left"))
	}
	if t.Failed > 0 {
		parts = append(parts, fmt.Sprintf("%d failed (%s)", t.Failed, t.FirstFailure))
	}
	return strings.Join(parts, "; ")
}

func describeBytes(n int64) string { return humanize.IBytes(uint64(n)) }

// ledger is a tally that goroutines share.
type ledger struct {
	mu    sync.Mutex
	tally tally
}

func newLedger() *ledger { return &ledger{tally: tally{Statuses: map[int]int64{}}} }

func (l *ledger) record(change func(*tally)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.tally)
}

func (l *ledger) snapshot() (copied tally) {
	l.record(func(t *tally) {
		copied = *t
		copied.Statuses = maps.Clone(t.Statuses)
	})
	return copied
}

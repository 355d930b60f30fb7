// Package edge is the HTTP cache.
//
// Every edge computes a URL's slot and looks up its owner on the ring. The
// owner answers from its store or fills it from the origin; any other edge
// forwards to the owner. serve.go is that path from top to bottom.
//
// An edge listens on nothing itself: it is a [message.Handler] for the
// public protocols, and [Edge.Peer] is one for the peer link.
package edge

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
)

// Options are what an edge keeps for its whole life.
type Options struct {
	Name    string
	Store   *store.Store
	Purges  *purge.Log
	Cluster Cluster // nil for an edge that runs alone
	Log     *slog.Logger

	// Challenge returns the answer to an ACME HTTP-01 token of ours. It may be nil.
	Challenge func(token string) (string, bool)
}

// Cluster is how an edge reaches other members.
type Cluster interface {
	// Fetch sends a request to a member's [Edge.Peer]. It fails only if the
	// member cannot be reached, or ctx ends.
	Fetch(ctx context.Context, member string, req *message.Request, resp *message.Response) error

	// CatchUp brings the purge log up to date with a member's.
	CatchUp(ctx context.Context, member string) error

	// Purge applies rules on every live member.
	Purge(ctx context.Context, rules []purge.Rule) error

	// Record is Purge for a caller that cannot wait for members that do not
	// answer, such as the silent ones. It fails if no member has saved the rules.
	Record(ctx context.Context, rules []purge.Rule, silent []string) error
}

// Edge is one member's cache.
type Edge struct {
	name      string
	label     label
	store     *store.Store
	purges    *purge.Log
	cluster   Cluster
	log       *slog.Logger
	challenge func(token string) (string, bool)
	started   time.Time

	sites atomic.Pointer[sites]
	view  atomic.Pointer[View]

	fills       fills
	downloads   downloads
	uncacheable marks
	invalidated invalidations
	missed      *purge.Missed
	heat        heat
	counters    counters

	ctx    context.Context // ends at Close; governs work that no one client owns
	cancel context.CancelFunc
	tasks  tasks
}

// New returns an edge with no sites, that owns every slot until SetView.
func New(o Options) *Edge {
	e := &Edge{
		name: o.Name, label: newLabel(o.Name), store: o.Store, purges: o.Purges,
		cluster: o.Cluster, log: o.Log, challenge: o.Challenge, started: time.Now(),
	}
	if e.log == nil {
		e.log = slog.New(slog.DiscardHandler)
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.sites.Store(&sites{})
	e.view.Store(&View{})
	e.purges.SetEdge(e.name)
	e.missed = purge.NewMissed(e.purges, e.listing, e.recordMissed)
	if e.cluster != nil {
		e.tasks.run(func() { e.missed.Run(e.ctx) })
	}
	return e
}

// Close ends the fetches under way and waits for them. The store and the
// purge log stay open.
func (e *Edge) Close() {
	e.cancel()
	e.tasks.wait()
	e.sites.Load().close()
}

// uptime turns a time into one that setting the clock cannot change.
func (e *Edge) uptime(t time.Time) time.Duration { return t.Sub(e.started) }

// maxOptionalTasks bounds the background work that an edge can do without,
// such as early revalidation.
const maxOptionalTasks = 4096

// tasks are the goroutines that outlive the request that started them.
type tasks struct {
	mu       sync.RWMutex // keeps Go from racing with Wait
	closed   bool
	running  sync.WaitGroup
	optional atomic.Int64
}

// run runs task in the background, or, once the edge is closed and every
// task ends at once, right here.
func (t *tasks) run(task func()) {
	t.mu.RLock()
	closed := t.closed
	if !closed {
		t.running.Go(task)
	}
	t.mu.RUnlock()
	if closed {
		task()
	}
}

// try is run, unless too much is running already.
func (t *tasks) try(task func()) bool {
	if t.optional.Add(1) > maxOptionalTasks {
		t.optional.Add(-1)
		return false
	}
	t.run(func() {
		defer t.optional.Add(-1)
		task()
	})
	return true
}

func (t *tasks) wait() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.running.Wait()
}

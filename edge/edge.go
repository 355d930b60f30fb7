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
	"cmp"
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/edge/compress"
	"github.com/ringcdn/ringcdn/edge/limit"
	"github.com/ringcdn/ringcdn/edge/login"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/logonce"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/top"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/internal/turns"
	"github.com/ringcdn/ringcdn/origin"
)

// Options are what an edge keeps for its whole life.
type Options struct {
	Name    string
	Store   *store.Store
	Purges  *purge.Log
	Traffic *traffic.Counters
	Cluster Cluster // nil for an edge that runs alone
	Log     *slog.Logger

	// Connect returns the way to a site's origin. If it is nil, the edge uses
	// one [origin.Pool] for its whole life.
	Connect func(origin.Config) Origin

	// Challenge returns the answer to an ACME HTTP-01 token of ours. It may be nil.
	Challenge func(token string) (string, bool)

	// AskOwner reaches another edge's [Edge.Limiter]. If it is nil, the edge counts alone.
	AskOwner limit.Call
}

// Origin is how an edge reaches a site's origin: see [origin.Client].
type Origin interface {
	Fetch(ctx context.Context, req *message.Request, resp *message.Response) error
	Close()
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

// complaintGap is the least time between two log lines about one trouble.
const complaintGap = time.Minute

// Edge is one member's cache.
type Edge struct {
	name       string
	label      label
	store      *store.Store
	purges     *purge.Log
	counters   *traffic.Counters
	cluster    Cluster
	log        *slog.Logger
	complaints *logonce.Log
	connect    func(origin.Config) Origin
	gate       site.Gate
	refusals   refusals
	started    time.Time

	sites    atomic.Pointer[sites]
	ports    atomic.Pointer[site.Ports]
	view     atomic.Pointer[View]
	returns  chan struct{} // an edge is up again
	holdings holdings

	fills      fills
	transfers  *transfer.Manager
	runs       *transfer.Runs
	warming    atomic.Int64 // URLs that are being warmed
	compressor *compress.Compressor
	marks      marks
	missed     *purge.Missed
	heat       heat
	turns      turns.Queue

	insight insight
	leaders *top.Table
	tap     atomic.Pointer[func(Access)] // nil while nobody follows the requests

	tasks *task.Group // work that no one client owns
}

// New returns an edge with no sites, that owns every slot until SetView.
func New(o Options) *Edge {
	e := &Edge{
		name: o.Name, label: newLabel(o.Name), store: o.Store, purges: o.Purges,
		counters: o.Traffic, cluster: o.Cluster, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		connect: o.Connect, gate: site.Gate{Challenge: o.Challenge}, started: time.Now(), tasks: task.NewGroup(), returns: make(chan struct{}, 1),
	}
	if e.connect == nil {
		pool := new(origin.Pool)
		e.connect = func(c origin.Config) Origin { return pool.Client(c) }
	}
	e.complaints, e.transfers = logonce.New(e.log, complaintGap), transfer.NewManager(e.store, e.tasks)
	e.runs = transfer.NewRuns(e.transfers)
	e.compressor = compress.New(e.store, e.tasks, e.complaints)
	e.gate.Limiter = limit.New(e.name, o.AskOwner, e.tasks)
	e.gate.Limiter.TakeMemoryFrom(e.store)
	e.gate.Passwords = login.NewPasswords(e.tasks, e.complaints)
	e.gate.AuthServers = login.NewAuthServers(e.tasks, e.complaints, func(c origin.Config) login.Client { return e.connect(c) })
	e.refusals.prepare(&e.label)
	e.tasks.Panicked = e.panicked
	e.sites.Store(&sites{Set: &site.Set{}})
	e.view.Store(&View{})
	e.holdings.lost = make(chan struct{}, 1)
	e.holdings.unswept.Store(&losses{})
	if held := e.store.Stats(); held.Objects+held.DiskObjects > 0 {
		e.reviewAllSlots() // an earlier run may have had another weight, region or ring
	}
	e.SetPorts(site.Ports{})
	e.purges.SetEdge(e.name)
	e.missed = purge.NewMissed(e.purges, e.listing, e.recordMissed)
	e.leaders = top.New(e.started)
	e.tasks.Go(e.tendLeaders)
	e.tasks.Go(e.giveTurns)
	if e.cluster != nil {
		e.tasks.Go(func() { e.missed.Run(e.tasks.Context()) })
		e.tasks.Go(func() { e.followReturns(e.tasks.Context()) })
		e.tasks.Go(func() { e.dropUnheld(e.tasks.Context()) })
	}
	return e
}

// Stop ends the fetches under way, and does not wait. Cutting a client's
// connection is not enough to end its request, which may be leading a fill for others.
func (e *Edge) Stop() { e.tasks.Stop() }

func (e *Edge) isStopping() bool { return e.tasks.Context().Err() != nil }

// Close ends the fetches under way and waits for them. The store and the
// purge log stay open.
func (e *Edge) Close() {
	e.tasks.Close()
	e.Configure(&site.Set{}, nil)
}

// SetPorts sets the ports that the edge names in URLs.
func (e *Edge) SetPorts(public site.Ports) { e.ports.Store(&public) }

// now is the uptime. It reads one clock, where time.Now reads two.
func (e *Edge) now() time.Duration { return time.Since(e.started) }

// uptime turns a time into one that setting the clock cannot change.
func (e *Edge) uptime(t time.Time) time.Duration { return t.Sub(e.started) }

func (e *Edge) panicked(cause any) {
	e.complaints.Error("panic", "panic in the background of a request", "cause", cause, "stack", string(debug.Stack()))
}

// inParallel runs a part of a request's work in a goroutine that all waits for.
func (e *Edge) inParallel(all *sync.WaitGroup, work func()) {
	all.Go(func() { e.tasks.Guard(work) })
}

// Limiter returns what keeps the sites' rate limits, for other edges to call.
func (e *Edge) Limiter() *limit.Limiter { return e.gate.Limiter }

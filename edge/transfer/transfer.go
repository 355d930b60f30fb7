// Package transfer moves bodies that are too large for an entry to hold.
//
// Such a body is a series of blocks. A [Download] brings blocks from upstream
// into the store, and any number of readers follow it as bytes arrive. A reader
// takes each block from a download that has it, else from the store, else from
// a download of its own. So a crowd costs one fetch, and a body may be larger
// than the cache.
//
// The package knows no request, peer or origin: the edge gives it an [Upstream].
package transfer

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
)

// MaxRun is how many blocks one range request upstream asks for.
const MaxRun = 32

// ErrChanged means that upstream no longer has the version that is being read.
var ErrChanged = errors.New("the object has changed upstream")

// Upstream is where one client's missing blocks come from.
type Upstream interface {
	// FetchSpan asks for part of an entry's body, and returns the part that
	// resp carries: all of the body, if ranges are ignored.
	FetchSpan(ctx context.Context, entry *store.Entry, span policy.Span, resp *message.Response) (policy.Span, error)

	// MayFetch reports whether a response may be begun that will need FetchSpan.
	MayFetch(entry *store.Entry) bool

	Tier() Tier
}

// Tier says how far upstream a download asks. Readers share only downloads of
// their own tier, so that two edges never wait for each other's.
type Tier uint8

// Fill is the owner of an entry that is not in the store yet.
type Fill interface {
	// Put stores the entry once enough of its body is there, and reports whether it did.
	Put(entry *store.Entry) bool

	// End is called when the download has ended, in any way.
	End()
}

// Manager holds an edge's downloads. Each has a reader or a fill, which bounds
// their number.
type Manager struct {
	store *store.Store
	tasks *task.Group

	mu     sync.Mutex
	byBody map[store.BodyID][]*Download
}

// NewManager returns a manager whose downloads end with tasks.
func NewManager(s *store.Store, tasks *task.Group) *Manager {
	return &Manager{store: s, tasks: tasks, byBody: map[store.BodyID][]*Download{}}
}

// Start takes over the body of resp, a 200 or a 206 for entry, and brings it
// into the store. The caller is attached to the download. askedForPart says
// that a range was asked for, so that a 200 shows upstream to ignore them.
func (m *Manager) Start(entry *store.Entry, fill Fill, tier Tier, askedForPart bool, resp *message.Response) *Download {
	span, _, _ := Carried(resp)
	whole := resp.Status != http.StatusPartialContent
	d := &Download{
		store: m.store, entry: entry, tier: tier, span: span, index: BlockOf(span.From), readers: 1,
		headed: true, eager: whole, seekless: !Resumable(entry) || (whole && askedForPart),
	}
	p, body := &pump{Download: d, manager: m, fill: fill}, takeBody(resp, span)
	m.mu.Lock()
	m.byBody[entry.BodyID] = append(m.byBody[entry.BodyID], d)
	m.mu.Unlock()
	m.tasks.Run(func() { p.run(m.tasks.Context(), body) })
	return d
}

func (m *Manager) remove(d *Download) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := d.entry.BodyID
	m.byBody[id] = slices.DeleteFunc(m.byBody[id], func(other *Download) bool { return other == d })
	if len(m.byBody[id]) == 0 {
		delete(m.byBody, id)
	}
}

// join attaches to a download that will bring the block at first, starting one
// if there is none. That one may go on as far as last. It returns nil if the
// block has reached the store meanwhile.
func (m *Manager) join(up Upstream, entry *store.Entry, first, last int64) *Download {
	d, isNew := m.findOrAdd(up.Tier(), entry, first, last)
	if isNew {
		m.tasks.Run(func() { m.fetchBlocks(up, d) })
	}
	return d
}

func (m *Manager) findOrAdd(tier Tier, entry *store.Entry, first, last int64) (d *Download, isNew bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.byBody[entry.BodyID] {
		if other.tier == tier && other.reaches(first) && other.Attach() {
			return other, false
		}
		if at := other.position(); at > first {
			last = min(last, at-1)
		}
	}
	end := first
	for end <= last && end < first+MaxRun && m.store.FirstMissing(entry, end, end) >= 0 {
		end++
	}
	if end == first {
		return nil, false
	}
	d = &Download{
		store: m.store, entry: entry, tier: tier, readers: 1, index: first,
		span: policy.Span{From: first * store.BlockSize, To: min(end*store.BlockSize, entry.Size)},
	}
	m.byBody[entry.BodyID] = append(m.byBody[entry.BodyID], d)
	return d, true
}

func (m *Manager) fetchBlocks(up Upstream, d *Download) {
	ctx, p := m.tasks.Context(), pump{Download: d, manager: m}
	var resp message.Response
	got, err := up.FetchSpan(ctx, d.entry, d.span, &resp)
	if err != nil {
		p.end(err)
		return
	}
	d.mu.Lock()
	d.headed, d.seekless, d.span, d.index = true, resp.Status == http.StatusOK, got, BlockOf(got.From)
	d.want(d.index * store.BlockSize)
	d.announce()
	d.mu.Unlock()
	p.run(ctx, takeBody(&resp, got))
}

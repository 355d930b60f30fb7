// Package purge remembers purges, so that an edge can tell whether an object
// is older than one.
//
// A purge removes nothing: it adds a record to the [Log], whatever the size
// of the cache. A fill notes the log's [Log.Stamp] before it asks upstream,
// and the object is purged if a record with a later stamp selects it. That
// one rule covers memory, disk, hot copies and fills in flight.
//
// Stamps are local. Between members a record is known by its source, which is
// one run of the member that started it, and its number from that source. A
// version vector, the highest number from each source, says what a log has
// seen. No wall clock takes part.
package purge

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ringcdn/ringcdn/internal/task"
)

// Options configures a [Log].
type Options struct {
	// Dir is the folder of the log's file. Without one the log is in memory only.
	Dir string

	// Sweep durably removes every stored object that [Log.Check] calls Soft
	// or Hard, so that old records can go. It is nil if there is no store.
	Sweep func(context.Context) error

	Log *slog.Logger
}

// Log is one member's record of the cluster's purges. It is safe for
// concurrent use.
type Log struct {
	source    string // names the purges started in this run
	lastRun   string
	position  atomic.Pointer[position]
	horizon   atomic.Uint64                // fills of any site begun before it are outdated
	covered   *lru.Cache[string, struct{}] // digests of vectors that seen is known to cover
	vouched   *lru.Cache[string, struct{}] // likewise, of other logs' sites; apart, so that a flood does not displace them
	nextSave  atomic.Pointer[saving]
	overflows atomic.Uint64

	mu sync.RWMutex
	state
	stamp     uint64 // the last given out; ahead of position during a change
	seen      Vector
	sum       uint64 // of the hashes of seen's elements
	sites     sites
	ownsSites bool                  // no position shares that map yet
	touched   map[*siteLog]struct{} // by the change under way
	base      string                // the digest for a site that has had no purge in this run
	losses    losses
	warnings  []string // for unlock to log
	size      int      // of records, roughly, in bytes
	unsure    bool     // objects from before First may have missed purges
	reshaped  bool     // the file needs more than an append

	file *file // nil if in memory only
	log  *slog.Logger

	untidy, unsaved chan struct{}
	tasks           *task.Group
}

// state is the part of a log that outlives the process.
type state struct {
	head
	records []stamped // by stamp
}

type head struct {
	Epoch   string `json:"epoch"`
	First   uint64 `json:"first"`   // the first stamp of this run
	Floor   uint64 `json:"floor"`   // everything with a lower stamp is purged
	Trimmed Vector `json:"trimmed"` // seen, but no longer among the records

	// Names are those of the edge whose objects are judged, with the present one
	// last. An [Edge] rule for a former name still holds for what it stored then.
	Names []string `json:"names,omitempty"`

	Layouts map[string]Layout `json:"layouts,omitempty"` // by site
	Hosts   hostHistory       `json:"hosts,omitempty"`
	Unswept Unswept           `json:"unswept,omitzero"`
}

type stamped struct {
	Stamp uint64 `json:"stamp"`
	Record
}

// runStride sets a run's first stamp well past the last one saved, so that no
// stamp which a crash kept from the file is given out twice.
const runStride = 1 << 32

// Open opens the log in opts.Dir, or makes one. A log that is damaged or
// cannot be written is replaced by one with a new [Log.Epoch], so the only
// error is a folder that another process is using.
func Open(opts Options) (*Log, error) {
	l := &Log{
		source:  newID(),
		log:     cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		untidy:  make(chan struct{}, 1),
		unsaved: make(chan struct{}, 1),
		tasks:   task.NewGroup(),
	}
	l.covered, _ = lru.New[string, struct{}](coveredDigests) // errs only on a size below 1
	l.vouched, _ = lru.New[string, struct{}](vouchedDigests)
	l.nextSave.Store(newSaving())
	if opts.Dir != "" {
		var err error
		if l.file, err = openFile(opts.Dir, l.log); err != nil {
			return nil, err
		}
	}
	if !l.resume() {
		l.load(state{head: head{Epoch: newID(), First: 1, Trimmed: Vector{}}})
		_ = l.Save() // a failure is logged, and the next purge reports it
	}
	l.mu.Lock()
	l.publish()
	l.bound(0)
	l.unlock()
	l.tasks.Go(func() { l.tidy(l.tasks.Context(), opts.Sweep) })
	l.tasks.Go(func() { l.saveOnDemand(l.tasks.Context()) })
	return l, nil
}

// resume carries on from the saved log, if there is one and this run's first
// stamp can be saved in it.
func (l *Log) resume() bool {
	if l.file == nil {
		return false
	}
	saved, ok := l.file.read()
	if !ok {
		return false
	}
	lastRun := saved.runName()
	saved.First = saved.lastStamp() + runStride
	l.load(saved)
	l.unsure = l.Save() == nil && l.file.out != nil
	if l.unsure {
		l.lastRun = lastRun
	}
	return l.unsure
}

func (s state) lastStamp() uint64 {
	last := max(s.First, s.Floor)
	if n := len(s.records); n > 0 {
		last = max(last, s.records[n-1].Stamp)
	}
	return last
}

func (l *Log) load(s state) {
	l.state, l.seen, l.sum, l.reshaped = s, Vector{}, 0, true
	l.sites, l.ownsSites, l.touched = nil, false, map[*siteLog]struct{}{}
	l.losses = losses{bySite: map[string]Vector{}, unknown: maps.Clone(s.Trimmed)}
	for source, n := range s.Trimmed {
		l.advance(source, n)
	}
	for _, r := range s.records {
		l.advance(r.Source, r.Number)
	}
	l.reindex()
	l.covered.Purge()
	l.stamp, l.base = s.First, l.digest()
	l.publish()
}

func newID() string {
	return rand.Text()[:16] // 80 bits
}

// Close stops the log. What [Log.Save] has not saved is lost.
func (l *Log) Close() {
	l.tasks.Close()
	if l.file != nil {
		l.file.close()
	}
}

// Epoch names the log's history. Stamps of another epoch mean nothing, so
// objects that were saved under one must be dropped.
func (l *Log) Epoch() string {
	return l.head.Epoch
}

// recentNames is how many former names are kept although no rule has them.
const recentNames = 4

// SetEdge names the edge whose objects the log judges, for [Edge] rules. Call
// it before the first [Log.Check].
func (l *Log) SetEdge(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.Names); n > 0 && l.Names[n-1] == name {
		return
	}
	// Other members may hold rules for the latest names that have not arrived yet.
	var names []string
	for i, former := range l.Names {
		ruled := slices.ContainsFunc(l.records, func(r stamped) bool { return r.Kind == Edge && r.Value == former })
		if former != name && (ruled || i >= len(l.Names)-recentNames) {
			names = append(names, former)
		}
	}
	l.Names, l.reshaped = append(names, name), true
	l.publish()
	l.SaveSoon()
}

// Check judges an object whose fill began at the stamp since.
func (l *Log) Check(site, spelling string, tags []string, since uint64) Verdict {
	p := l.position.Load()
	m := p.sites[site].find(p.names, spelling, tags)
	unsure := since < p.unsureBelow
	switch {
	case since < max(m.hard, p.floor):
		return Hard
	case since < m.soft && unsure:
		return Hard // Soft would let it be served, and Unsure would let it outlive a sweep
	case since < m.soft:
		return Soft
	case unsure:
		return Unsure
	}
	return Keep
}

// Outdated reports whether a site's records later than since are being
// dropped, so that a fill begun then can no longer be judged. It turns true
// before the sweep starts: ask after storing the object, and remove it if so.
func (l *Log) Outdated(site string, since uint64) bool {
	s := l.position.Load().sites[site]
	return since < l.horizon.Load() || s != nil && since < s.horizon.Load()
}

// Behind reports whether the log was resumed and awaits [Log.CaughtUp].
func (l *Log) Behind() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.unsure
}

// CaughtUp declares that the log has the purges that it missed while closed.
func (l *Log) CaughtUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsure {
		l.unsure = false
		l.stamp++
		l.publish()
	}
}

// unlock ends a change that may have added warnings. They are logged without
// the lock, since the output may be on a stalled disk.
func (l *Log) unlock() {
	warnings := l.warnings
	l.warnings = nil
	l.mu.Unlock()
	for _, text := range warnings {
		l.log.Warn(text)
	}
}

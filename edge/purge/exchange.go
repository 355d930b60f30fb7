package purge

import (
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

const (
	// maxSources bounds a vector. A source is one run of a member that
	// started a purge in it.
	maxSources = 100_000

	// pageSize bounds the records in an [Update], in bytes.
	pageSize = 1 << 20

	// coveredDigests is how many past vectors [Log.Covers] recognises.
	coveredDigests = 1024
)

// ErrGap means that records cannot be merged because earlier ones are missing.
var ErrGap = errors.New("earlier purges are missing")

// Vector holds the highest number seen from each source.
type Vector map[string]uint64

// Record is one rule of a purge, as members know it.
type Record struct {
	Source string `json:"source"`
	Number uint64 `json:"number"` // from 1
	Rule
}

// Update is what one log has and another lacks.
type Update struct {
	Lost    Vector   `json:"lost,omitempty"` // records up to these are lacking, and the sender has trimmed them
	Records []Record `json:"records,omitempty"`
	More    bool     `json:"more,omitempty"`   // there is another page
	Digest  string   `json:"digest,omitempty"` // on the last page, the sender's [Log.Vector]
}

// Start applies a new purge, and returns its records for the other members.
// Call [Log.Save] before acknowledging it.
func (l *Log) Start(rules []Rule) ([]Record, error) {
	if err := Validate(rules); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	last, known := l.seen[l.source]
	if !known && len(l.seen) >= maxSources {
		return nil, fmt.Errorf("the purge log has %d sources, its limit; stop every member, delete each purge.log and start again", len(l.seen))
	}
	records := make([]Record, len(rules))
	for i, rule := range rules {
		records[i] = Record{l.source, last + uint64(i) + 1, rule}
		l.apply(records[i])
	}
	l.publish()
	return records, nil
}

// Seen returns the log's version vector.
func (l *Log) Seen() Vector {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return maps.Clone(l.seen)
}

// Since returns the first page of what a log that has seen only v lacks.
func (l *Log) Since(v Vector) Update {
	l.mu.RLock()
	defer l.mu.RUnlock()
	u := Update{Lost: Vector{}}
	for source, n := range l.Trimmed {
		if v[source] < n {
			u.Lost[source] = n
		}
	}
	size := 0
	for _, r := range l.records {
		if r.Number <= v[r.Source] {
			continue
		}
		if size >= pageSize {
			u.More = true
			return u
		}
		u.Records = append(u.Records, r.Record)
		size += r.size()
	}
	u.Digest = l.Vector()
	return u
}

// Merge applies the records of u that are new. It stops with [ErrGap] where
// one would be skipped. Call [Log.Save] before acknowledging them.
func (l *Log) Merge(u Update) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lacks(u.Lost) {
		return ErrGap
	}
	err := l.applyNew(u.Records)
	l.publish()
	if err == nil && u.Digest != "" {
		l.covered.Add(u.Digest, struct{}{}) // only after the new stamp is visible; see position
	}
	return err
}

func (l *Log) applyNew(records []Record) error {
	for _, r := range records {
		switch next := l.seen[r.Source] + 1; {
		case r.Number > next:
			return ErrGap
		case r.Number == next:
			l.apply(r)
		}
	}
	return nil
}

// Skip gives up on the records up to lost, which no member can supply. If the
// log lacks any of them, every object stored so far is purged in their place.
func (l *Log) Skip(lost Vector) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lacks(lost) {
		return
	}
	l.purgeEverything("purges were missed that no member still has")
	l.Trimmed = maps.Clone(l.Trimmed) // a save may be reading it
	for source, n := range lost {
		if l.seen[source] < n {
			l.Trimmed[source] = n
			l.advance(source, n)
		}
	}
	l.publish()
}

// Distrust purges every object stored so far, on this member alone, for the
// reason given.
func (l *Log) Distrust(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.purgeEverything(reason)
	l.publish()
}

// Vector returns a digest of the version vector, short enough to go with
// every peer request. It is "" for a log that has seen nothing.
func (l *Log) Vector() string {
	return l.position.Load().digest
}

// Covers reports whether the log is known to have all that another had, given
// the other's [Log.Vector]. When it is not, merge what the other has now.
func (l *Log) Covers(digest string) bool {
	return digest == "" || digest == l.Vector() || l.covered.Contains(digest)
}

func (l *Log) lacks(v Vector) bool {
	for source, n := range v {
		if l.seen[source] < n {
			return true
		}
	}
	return false
}

func (l *Log) apply(r Record) {
	l.stamp++
	l.records = append(l.records, stamped{l.stamp, r})
	l.index.add(r.Rule, l.stamp)
	l.size += r.size()
	l.advance(r.Source, r.Number)
	l.bound(r.size())
}

func (l *Log) advance(source string, n uint64) {
	if old := l.seen[source]; old < n {
		l.sum += hashElement(source, n) - hashElement(source, old)
		l.seen[source] = n
	}
}

func hashElement(source string, n uint64) uint64 {
	if n == 0 {
		return 0
	}
	return xxhash.Sum64String(source + "#" + strconv.FormatUint(n, 10))
}

// publish ends a change, by showing it to those who take no lock.
func (l *Log) publish() {
	digest := ""
	if len(l.seen) > 0 {
		digest = strconv.FormatUint(l.sum, 16)
	}
	l.position.Store(&position{l.stamp, digest})
	l.covered.Add(digest, struct{}{})
}

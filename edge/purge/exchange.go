package purge

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

const (
	// maxSources bounds a vector. A source is one run of a member that
	// started a purge in it.
	maxSources = 100_000

	// pageSize bounds the records in an [Update], in bytes.
	pageSize = 1 << 20

	// coveredDigests is how many past vectors [Log.Covers] recognises.
	coveredDigests = 1024

	// vouchedDigests is how many of other logs' [Log.VectorOf] it recognises.
	vouchedDigests = 8192
)

// ErrGap means that records cannot be merged because earlier ones are missing.
var ErrGap = errors.New("earlier purges are missing")

// Vector holds the highest number seen from each source.
type Vector map[string]uint64

func (v Vector) lacks(other Vector) bool {
	for source, n := range other {
		if v[source] < n {
			return true
		}
	}
	return false
}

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

	LostSites   []string `json:"lost_sites,omitempty"`   // whose the Lost records were, if the sender knows
	SiteDigests []string `json:"site_digests,omitempty"` // with Digest, the sender's [Log.VectorOf] for all sites
}

// Start applies a new purge, and returns its records for the other members.
// Call [Log.Save] before acknowledging it.
func (l *Log) Start(rules []Rule) ([]Record, error) {
	if err := Validate(rules); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.unlock()
	return l.start(rules)
}

func (l *Log) start(rules []Rule) ([]Record, error) {
	last, known := l.seen[l.source]
	if !known && len(l.seen) >= maxSources {
		return nil, fmt.Errorf("the purge log has %d sources, its limit; stop every member, delete each purge.log and start again", len(l.seen))
	}
	defer l.bound(l.size)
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
	if len(u.Lost) > 0 {
		u.LostSites = l.lostSites(v)
	}
	size := 0
	for _, r := range l.records[l.firstLacking(v):] {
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
	u.Digest, u.SiteDigests = l.Vector(), []string{l.base}
	for _, s := range l.sites {
		u.SiteDigests = append(u.SiteDigests, *s.digest.Load())
	}
	slices.Sort(u.SiteDigests)
	u.SiteDigests = slices.Compact(u.SiteDigests)
	return u
}

// firstLacking returns an index before which v has all records. It looks from
// the end, since most members are only a few records behind.
func (l *Log) firstLacking(v Vector) int {
	var lacking uint64
	for source, n := range l.seen {
		lacking += n - min(v[source], n)
	}
	i := len(l.records)
	for ; i > 0 && lacking > 0; i-- {
		if r := &l.records[i-1]; r.Number > v[r.Source] {
			lacking--
		}
	}
	return i
}

// Merge applies the records of u that are new. It stops with [ErrGap] where
// one would be skipped. Call [Log.Save] before acknowledging them.
func (l *Log) Merge(u Update) error {
	l.mu.Lock()
	defer l.unlock()
	if l.seen.lacks(u.Lost) {
		return ErrGap
	}
	defer l.bound(l.size)
	err := l.applyNew(u.Records)
	l.publish()
	if err == nil && u.Digest != "" {
		l.covered.Add(u.Digest, struct{}{}) // only after the new stamp is visible; see position
		for _, digest := range u.SiteDigests {
			l.vouched.Add(digest, struct{}{})
		}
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

func (l *Log) apply(r Record) {
	l.stamp++
	l.records = append(l.records, stamped{l.stamp, r})
	s := l.site(r.Site)
	s.add(stamped{l.stamp, r})
	l.touched[s] = struct{}{}
	l.size += r.size()
	l.advance(r.Source, r.Number)
}

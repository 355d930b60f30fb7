package edge

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
)

// storeResponse makes an entry of a full or partial response, and takes over its
// body, if it may be stored.
func (e *Edge) storeResponse(r *request, f *fill, resp *message.Response) head {
	entry, why := e.entryOf(r, f, resp)
	got := head{refused: why}
	if why == policy.None {
		got = e.takeBody(r, f, entry, resp)
	}
	if got.entry == nil && f.old != nil && supersedes(r, f.old, resp.Status, got.refused) {
		e.store.Remove(f.old)
	}
	return got
}

// entryOf returns a response's entry, with no body yet, and why it may not be stored, or None.
func (e *Edge) entryOf(r *request, f *fill, resp *message.Response) (*store.Entry, policy.Reason) {
	span, size, _ := transfer.Carried(resp)
	status, partial := wholeStatus(resp), resp.Status == http.StatusPartialContent
	born := policy.Born(resp.Fields, f.asked)
	entry := e.newEntry(r, f, status, storedFields(resp, status, size), born)
	entry.Size, entry.Personal = size, resp.Provenance != message.Guest
	r.selectVariant(entry)
	entry.Freshness = entry.Freshness.FetchedBy(entry.Personal)

	why := refuseEntry(r, entry, resp)
	switch {
	case why != policy.None && why != policy.Unconfirmed:
	case f.failed && f.old != nil && policy.RefuseStaleOnError(f.old.Freshness, &r.facts, f.asked) == policy.None:
		why = policy.Status // an error must not displace what can cover for it
	case partial && span.Len() < size && !transfer.Resumable(entry),
		partial && (span.From%store.BlockSize != 0 || span.To < min(span.From+store.BlockSize, size)):
		why = policy.NoValidator
	}
	return entry, why
}

// takeBody gives an entry the body of resp, and stores it or starts to.
func (e *Edge) takeBody(r *request, f *fill, entry *store.Entry, resp *message.Response) head {
	size := entry.Size
	if resp.Body == nil && len(resp.Data) <= store.InlineMax && (size < 0 || size == int64(len(resp.Data))) {
		entry.Body, entry.Size = resp.Data, int64(len(resp.Data))
		// A Cache-Status suggests a peer, whose head and body share one buffer. The entry would pin all of it.
		if resp.CacheStatus != "" {
			entry.Body = bytes.Clone(resp.Data)
		}
		if _, current := e.put(f, entry); !current {
			return head{entry: entry, refused: policy.Purged}
		}
		return head{entry: entry}
	}
	entry.BodyID = store.NewBodyID()
	askedForPart := r.facts.Range != "" && !wantsAll(r.facts.Range)
	storing := storingFill{e: e, f: f}
	if size < 0 {
		storing.unsized = new(*r) // r may change before the body ends, as when a fallback answers it
	}
	download := e.transfers.Start(upstream{e: e, r: r}, entry, storing, askedForPart, resp)
	if download == nil {
		return head{refused: policy.Memory}
	}
	return head{entry: entry, download: download}
}

// wholeStatus returns the status of the response that resp is all of, or a sound part of.
func wholeStatus(resp *message.Response) int {
	if _, _, sound := transfer.Carried(resp); sound {
		return http.StatusOK
	}
	return resp.Status
}

// supersedes reports whether a response that is not stored shows the stored
// one to be obsolete for everyone.
func supersedes(r *request, old *store.Entry, status int, why policy.Reason) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadRequest, http.StatusRequestHeaderFieldsTooLarge:
		return false
	}
	return status < http.StatusInternalServerError && !r.facts.PersonalBeyond(old.Vary) && why != policy.Stale
}

// storeValidation makes a new entry of a stale one and the 304 that confirms it.
func (e *Edge) storeValidation(r *request, f *fill, resp *message.Response) head {
	old := f.old
	resp.DropBody()
	if !policy.Confirms(old.Fields, resp.Fields) {
		e.store.Remove(old)
		resp.Reset()
		return head{again: true}
	}
	fields, leaderOnly := policy.Freshen(old.Fields, resp.Fields.Without(isAge), resp.Provenance != message.Guest)
	entry := e.newEntry(r, f, old.Status, fields, policy.Born(resp.Fields, f.asked))
	entry.Size, entry.Body, entry.BodyID = old.Size, old.Body, old.BodyID
	entry.Personal = resp.Provenance != message.Guest || old.Personal
	r.selectVariant(entry)
	entry.Freshness = entry.Freshness.FetchedBy(entry.Personal)

	got := head{entry: entry, validated: true, refused: refuseEntry(r, entry, resp), leaderOnly: leaderOnly}
	if got.refused == policy.None {
		if _, current := e.put(f, entry); !current {
			got.refused = policy.Purged
		}
	}
	if got.refused == policy.NoStore || got.refused == policy.Private || got.refused == policy.Unconfirmed {
		e.store.Remove(old)
	}
	if old.Personal && got.refused != policy.None && got.refused != policy.RequestNoStore {
		// The body is another user's, and the origin has stopped saying that all may have it.
		e.store.Remove(old)
		resp.Reset()
		return head{again: true}
	}
	return got
}

// refuseEntry reports why the entry that was made of resp may not be stored, or None.
func refuseEntry(r *request, entry *store.Entry, resp *message.Response) policy.Reason {
	if upstreamResult(resp).detail == detailStale {
		return policy.Stale
	}
	return policy.RefuseStore(entry.Freshness, entry.Fields, entry.Personal, &r.facts)
}

func isAge(name string) bool { return name == "Age" }

// storedFields returns the header of the whole response, as every hit sends it.
func storedFields(resp *message.Response, status int, size int64) message.Lines {
	fields := resp.Fields.Without(func(name string) bool {
		return isAge(name) || (status != resp.Status && isContentRange(name))
	})
	// Players seek only where they are told that they can.
	if status == http.StatusOK && size > store.InlineMax && !fields.Has("Accept-Ranges") {
		return fields.With("Accept-Ranges", "bytes")
	}
	// A copy, since a piece of a larger string would pin memory that is not charged.
	return message.Lines(strings.Clone(string(fields)))
}

// newEntry leaves the body, and so the variant, to the caller.
func (e *Edge) newEntry(r *request, f *fill, status int, fields message.Lines, born int64) *store.Entry {
	entry := &store.Entry{
		Key: r.key, Status: status, Fields: fields,
		Freshness: policy.NewFreshness(status, fields, born), Stamp: f.stamp, Asked: int64(e.uptime(f.asked)),
	}
	if r.source == fromOwner {
		entry.Lease = int64(e.uptime(f.asked) + leaseTime)
	}
	return entry
}

// storingFill is a fill as its download sees it.
type storingFill struct {
	e *Edge
	f *fill

	// unsized is the fill's request if the body came with no length, and else nil.
	// Put then gets a copy of the entry that readers have, so it may change it.
	unsized *request
}

func (s storingFill) End() { s.e.fills.remove(s.f) }

func (s storingFill) HasCrowd() bool { return s.f.audience.isCrowd() }

func (s storingFill) Put(entry *store.Entry) bool {
	if s.unsized != nil {
		s.unsized.selectVariant(entry) // it may have turned out too large to compress
	}
	stored, _ := s.e.put(s.f, entry)
	return stored
}

// put stores a fill's entry, unless a later fill's is there. current is false,
// and nothing is stored, if it was purged or invalidated on its way.
func (e *Edge) put(f *fill, entry *store.Entry) (stored, current bool) {
	defer e.fills.storing.lock(f.object).Unlock()
	obsolete := func() bool { return e.purged(entry) == purge.Hard || e.purges.Outdated(f.site.Name, f.stamp) }
	if e.mayBeWritten(f.site, f.object, f.asked) || obsolete() {
		return false, false
	}
	stored = e.store.Put(entry)
	if old := f.old; old != nil && old.Vary != entry.Vary {
		e.store.Remove(old) // with the same Vary, Put has replaced it
	}
	// A sweep may have begun after the first check, and passed the key before the Put.
	if obsolete() {
		e.store.Remove(entry)
		return false, false
	}
	if e.becameUnheld(f, entry) {
		e.store.Remove(entry)
		return false, true
	}
	return stored, true
}

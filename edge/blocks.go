package edge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
)

// maxRun is how many blocks one range request upstream asks for.
const maxRun = 32

var errChanged = errors.New("the object has changed upstream")

// downloads are those under way, by the body that they bring. Each has a
// reader or a fill, which bounds their number.
type downloads struct {
	mu     sync.Mutex
	byBody map[store.BodyID][]*download
}

func (t *downloads) add(d *download) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.addLocked(d)
}

func (t *downloads) addLocked(d *download) {
	if t.byBody == nil {
		t.byBody = map[store.BodyID][]*download{}
	}
	t.byBody[d.entry.BodyID] = append(t.byBody[d.entry.BodyID], d)
}

func (t *downloads) remove(d *download) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := d.entry.BodyID
	if t.byBody[id] = slices.DeleteFunc(t.byBody[id], func(o *download) bool { return o == d }); len(t.byBody[id]) == 0 {
		delete(t.byBody, id)
	}
}

// joinDownload attaches to a download that will bring the block at first,
// starting one if there is none. That one may go on as far as last. It
// returns nil if the block has reached the store meanwhile.
func (e *Edge) joinDownload(r *request, entry *store.Entry, first, last int64) *download {
	e.downloads.mu.Lock()
	for _, other := range e.downloads.byBody[entry.BodyID] {
		if other.source == r.source && other.reaches(first) && other.attach() {
			e.downloads.mu.Unlock()
			return other
		}
		if at := other.position(); at > first {
			last = min(last, at-1)
		}
	}
	end := first
	for end <= last && end < first+maxRun && e.store.FirstMissing(entry, end, end) >= 0 {
		end++
	}
	if end == first {
		e.downloads.mu.Unlock()
		return nil
	}
	d := &download{
		e: e, entry: entry, source: r.source, readers: 1, index: first,
		span: policy.Span{From: first * store.BlockSize, To: min(end*store.BlockSize, entry.Size)},
	}
	e.downloads.addLocked(d)
	e.downloads.mu.Unlock()

	e.tasks.run(func() { e.fetchBlocks(r, d) })
	return d
}

func (e *Edge) fetchBlocks(r *request, d *download) {
	p := pump{download: d}
	var resp message.Response
	got, err := e.fetchSpan(e.ctx, r, d.entry, d.span, &resp)
	if err != nil {
		p.end(err)
		return
	}
	d.mu.Lock()
	d.headed, d.seekless, d.span, d.index = true, resp.Status == http.StatusOK, got, blockOf(got.From)
	d.want(d.index * store.BlockSize)
	d.announce()
	d.mu.Unlock()
	p.run(e.ctx, takeBody(&resp, got))
}

// fetchSpan asks upstream for part of an entry's body, and returns the part
// that resp carries: all of the body, if upstream ignores ranges.
//
// It sends no If-Range, which some origins ignore and which lets others omit
// the very fields that show two responses to be of one version.
func (e *Edge) fetchSpan(
	ctx context.Context, r *request, entry *store.Entry, span policy.Span, resp *message.Response,
) (policy.Span, error) {
	if _, err := e.fetch(ctx, r.askerOf(entry), message.Header{{Name: "Range", Value: span.Range()}}, true, resp); err != nil {
		return span, err
	}
	got, size, ok := carried(resp)
	switch {
	case !policy.SpeaksForAll(resp.Status, resp.Fields, resp.Provenance != message.Guest):
		err := fmt.Errorf("upstream answered %d, which says nothing of the stored object", resp.Status)
		resp.Discard()
		return span, err
	case ok && size < 0 && policy.SameBytes(entry.Fields, resp.Fields):
		return policy.Span{To: entry.Size}, nil
	case ok && size == entry.Size && policy.SameBytes(entry.Fields, resp.Fields) && (got.From == span.From || got.From == 0):
		return got, nil
	}
	resp.Discard()
	e.dropChanged(r, entry)
	return span, errChanged
}

// dropChanged removes an entry that upstream has shown to be obsolete.
func (e *Edge) dropChanged(r *request, entry *store.Entry) {
	e.store.Remove(entry)
	// A peer may hold the same old version, and must not bring it back.
	e.invalidated.note(r.objectHash(), e.uptime(time.Now()))
}

// carried returns the part of a body that a 200 or a 206 carries, and the
// size of all of it, which is negative if unknown.
func carried(resp *message.Response) (span policy.Span, size int64, ok bool) {
	if resp.Status != http.StatusPartialContent {
		if span.To = resp.Length; span.To < 0 {
			span.To = policy.Unbounded
		}
		return span, resp.Length, resp.Status == http.StatusOK
	}
	span, size, ok = policy.ParseContentRange(resp.Fields.Get("Content-Range"))
	if resp.Length < 0 {
		// A filter that compresses after the range was cut leaves Content-Range untrue.
		return span, size, ok && !resp.Fields.Has("Content-Encoding")
	}
	return span, size, ok && resp.Length == span.Len()
}

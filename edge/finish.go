package edge

import (
	"context"
	"net/netip"
	"time"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/traffic"
)

// Access is one response to a client, for the access log.
type Access struct {
	Time     time.Time
	Duration time.Duration
	Client   netip.Addr
	Site     string // "" for an unknown host

	Method, Scheme, Host, Target, Proto string
	Referer, UserAgent                  string

	Status      int
	CacheStatus string
	Bytes       int64 // of the body
}

// finish makes a response ready for a client, and accounts for it once its
// body has gone.
func (e *Edge) finish(r *request, resp *message.Response) {
	resp.CacheStatus = e.label.after(resp.CacheStatus, r.result)
	var counters *traffic.SiteCounters
	if r.site != nil {
		counters = r.site.counters
		e.deliver(r, resp)
	}
	sent := int64(len(resp.Data))
	e.counters.CountClient(counters, r.result.outcome, resp.Status)
	e.counters.CountBytes(counters, r.place.Slot, sent)
	if resp.Body != nil {
		resp.Body = e.accounted(r, resp)
	} else if log := r.sites.access; log != nil {
		log(r.access(resp, sent))
	}
}

func (e *Edge) deliver(r *request, resp *message.Response) {
	d := site.Delivery{
		Request: r.Request, Target: r.place.Target, Ports: e.ports,
		Passed: r.result.passed(), Local: r.result.outcome == traffic.Local, FromStore: r.result.fromStore(),
	}
	r.site.Deliver(&d, choresOf(r.entry, resp.Fields), resp)
}

// choresOf is [site.ChoresOf], worked out only once for an entry's own header.
func choresOf(entry *store.Entry, fields message.Lines) site.Chores {
	if entry == nil || fields != entry.Fields {
		return site.ChoresOf(fields)
	}
	if entry.Chores.Load() == 0 {
		entry.Chores.Store(uint32(site.ChoresOf(fields)))
	}
	return site.Chores(entry.Chores.Load())
}

// accounted counts a body's bytes as they go, since a long transfer is load
// all along, and logs the response at its end.
func (e *Edge) accounted(r *request, resp *message.Response) message.Body {
	counters, slot := r.site.counters, r.place.Slot
	body := &watched{Body: resp.Body, each: func(size int64) { e.counters.CountBytes(counters, slot, size) }}
	if log := r.sites.access; log != nil {
		access := r.clone().access(resp, int64(len(resp.Data)))
		body.done = func(sent int64) {
			access.Bytes, access.Duration = access.Bytes+sent, time.Since(access.Time)
			log(access)
		}
	}
	return body
}

func (r *request) access(resp *message.Response, sent int64) Access {
	a := Access{
		Time: r.began, Duration: time.Since(r.began), Client: r.Client,
		Method: r.Method, Scheme: r.Scheme, Host: r.Host, Target: r.Target, Proto: r.Proto,
		Referer: r.Header.Get("Referer"), UserAgent: r.Header.Get("User-Agent"),
		Status: resp.Status, CacheStatus: resp.CacheStatus, Bytes: sent,
	}
	if r.site != nil {
		a.Site = r.site.Name
	}
	return a
}

// watched is a body that reports how much of it is read. Either func may be nil.
type watched struct {
	message.Body
	each func(size int64)
	done func(sent int64)
	sent int64
}

func (w *watched) Next(ctx context.Context) (message.Chunk, error) {
	chunk, err := w.Body.Next(ctx)
	w.sent += int64(chunk.Size)
	if w.each != nil {
		w.each(int64(chunk.Size))
	}
	return chunk, err
}

func (w *watched) Close() {
	w.Body.Close()
	if w.done != nil {
		w.done(w.sent)
	}
}

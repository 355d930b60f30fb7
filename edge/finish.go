package edge

import (
	"context"
	"net/netip"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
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
	if r.site != nil {
		e.deliver(r, resp)
	}
	e.countRequest(r, resp.Status)
	sent := int64(len(resp.Data))
	e.countBytes(r.site, r.slot, sent)
	if resp.Body != nil {
		resp.Body = e.accounted(r, resp)
	} else if log := r.sites.access; log != nil {
		log(r.access(resp, sent))
	}
}

// accounted counts a body's bytes as they go, since a long transfer is load
// all along, and logs the response at its end.
func (e *Edge) accounted(r *request, resp *message.Response) message.Body {
	s, slot := r.site, r.slot
	body := &watched{Body: resp.Body, each: func(size int64) { e.countBytes(s, slot, size) }}
	if log := r.sites.access; log != nil {
		access := r.own().access(resp, int64(len(resp.Data)))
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

// replace drops fields from all of a response's header, to make way for others.
func replace(resp *message.Response, drop func(name string) bool) {
	// In place: what is written never gets ahead of what is read.
	resp.Extra = message.Block(message.Borrow(resp.Extra)).AppendWithout(resp.Extra[:0], drop)
	omit(resp, drop)
	if drop("Cache-Status") {
		resp.CacheStatus = ""
	}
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
	if w.sent += int64(chunk.Size); w.each != nil {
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

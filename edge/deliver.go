package edge

import (
	"strings"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/internal/message"
)

// chores is what a response's header needs before a client may see it.
type chores uint8

const (
	dropFields chores = 1 << iota // it has fields that are not for clients
	mapNames                      // it has URLs or cookies
	examined                      // in an entry's Chores: the others are known
)

// chores returns what resp needs. An entry's header is examined only once.
func (r *request) chores(resp *message.Response) chores {
	todo := choresOf(message.Block(message.Borrow(resp.Extra)))
	if r.entry == nil || resp.Fields != r.entry.Fields {
		return todo | choresOf(resp.Fields)
	}
	if r.entry.Chores.Load() == 0 {
		r.entry.Chores.Store(uint32(choresOf(resp.Fields) | examined))
	}
	return todo | chores(r.entry.Chores.Load())
}

func choresOf(fields message.Block) chores {
	var todo chores
	for name := range fields.All() {
		switch {
		case holdsNames(name):
			todo |= mapNames
		case forEdgesOnly(name), isAmazons(name):
			todo |= dropFields
		}
	}
	return todo
}

// forEdgesOnly is true of fields that peers and the store need, and of
// Alt-Svc, which speaks of the origin's ports. The listener adds the edge's own.
func forEdgesOnly(name string) bool {
	return name == "Alt-Svc" || name == "Surrogate-Control" || purge.ListsTags(name)
}

func isAmazons(name string) bool { return strings.HasPrefix(name, "X-Amz-") }

// deliver turns the header that edges store and pass to each other into the
// one for r's client.
func (e *Edge) deliver(r *request, resp *message.Response) {
	todo := r.chores(resp)
	if todo&mapNames != 0 && r.outcome != outcomeLocal {
		r.mapNames(resp)
	}
	configured := &r.site.headers.shared
	if r.site.headers.setCaching && !e.isForEveryone(resp) {
		configured = &r.site.headers.unshared
	}
	if todo&dropFields == 0 && len(configured.replaced) == 0 && configured.added == "" {
		return
	}
	// A client that signs its own requests to a bucket reads the bucket's fields.
	signs := r.site.Origin.S3 == nil && r.Header.Has("Authorization") && !e.isFromStore(resp)
	replace(resp, func(name string) bool {
		return forEdgesOnly(name) || isAmazons(name) && !signs || configured.replaced[name]
	})
	resp.Extra = append(resp.Extra, configured.added...)
}

// isFromStore reports whether resp came from a store or went into one, here or
// at the owner. Cache-Status is how owners of every release say so.
func (e *Edge) isFromStore(resp *message.Response) bool {
	status := strings.TrimSuffix(strings.TrimSuffix(resp.CacheStatus, e.label.forward), ", ")
	last := status[strings.LastIndexByte(status, ',')+1:]
	for _, param := range [...]string{"; hit", paramStored, paramCollapsed, "; detail=" + string(detailStale)} {
		if strings.Contains(last, param) {
			return true
		}
	}
	return false
}

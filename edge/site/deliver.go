package site

import (
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
)

// Chores is what a response's header needs before a client may see it.
type Chores uint8

const (
	dropFields Chores = 1 << iota // it has fields that are not for clients
	mapNames                      // it has URLs or cookies
	examined                      // always set, so that zero means "not worked out yet"
)

// ChoresOf depends on nothing but the header, so it can be kept with an entry.
// Its result is never zero.
func ChoresOf(fields message.Lines) Chores {
	return choresOf(withoutFirstMark(fields))
}

// withoutFirstMark cuts off the mark of strip_cookies where it nearly always
// stands, which spares a hit the copying of its header.
func withoutFirstMark(fields message.Lines) message.Lines {
	return message.Lines(strings.TrimPrefix(string(fields), policy.StrippedLine))
}

func choresOf(fields message.Lines) Chores {
	todo := examined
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
	return name == "Alt-Svc" || name == "Surrogate-Control" || name == policy.StrippedField || message.ListsTags(name)
}

func isAmazons(name string) bool { return strings.HasPrefix(name, "X-Amz-") }

// Delivery is one client's request, and how its response came about.
type Delivery struct {
	Request *message.Request
	Target  string // of its [Place]
	Ports   Ports

	BrowserTTL *time.Duration // of its rules, or nil
	Now        time.Time      // about when it is delivered

	Passed    bool // the origin saw the client's own host and parameters
	Guest     bool // the request could have filled the store, and has no credential
	Local     bool // the edge made the response
	Refused   bool // by a guard
	FromStore bool // it came from a store or went into one, here or at the owner
	FellBack  bool // it is the fallback's
}

// delivery is a Delivery with its site.
type delivery struct {
	*Delivery
	site *Site
}

// Deliver turns the header that edges store and pass to each other into the
// one for a client. todo is the [ChoresOf] resp.Fields.
func (s *Site) Deliver(d *Delivery, todo Chores, resp *message.Response) {
	resp.Fields = withoutFirstMark(resp.Fields)
	todo |= choresOf(message.Lines(message.Borrow(resp.Extra)))
	if todo&mapNames != 0 && !d.Local {
		delivery{d, s}.mapNames(resp)
	}
	private := d.Request.Admission.Private
	if todo&dropFields != 0 || d.BrowserTTL != nil || !s.handling.responses.isEmpty() {
		private = s.editFields(d, todo, resp) || private
	}
	delivery{d, s}.addChoosers(resp)
	delivery{d, s}.carryToken(resp)
	s.deliverCORS(d.Request, resp)
	// Last, so that no setting can undo them.
	switch {
	case d.Refused:
		markRefusal(resp)
	case Ruling(d.Request.Admission.Ruling) == ToOwner:
		markToOwner(resp)
	case private:
		markPrivate(resp)
	}
}

// editFields drops the fields that are not for clients, and applies
// response_headers, browser_ttl and headers. Of those, the later wins. It reports
// whether it made a change that other clients of the URL would not get.
func (s *Site) editFields(d *Delivery, todo Chores, resp *message.Response) (forSome bool) {
	var changesRoom [64]change
	all := s.chooseChanges(changesRoom[:0], d, resp, func() bool { return d.FromStore && isForEveryone(resp) })

	var room [256]byte
	lifetime := room[:0]
	if i := all.find("Cache-Control"); (i < 0 || !all[i].byEntry || all[i].doubtful) && d.takesBrowserTTL(resp) {
		all = slices.DeleteFunc(all, func(c change) bool { return setByBrowserTTL(c.Name) && (!c.byEntry || c.Name == "Date") })
		lifetime = appendBrowserTTL(lifetime, *d.BrowserTTL, d.Now, resp)
	}
	if len(all) == 0 && len(lifetime) == 0 && todo&dropFields == 0 {
		return false
	}
	// A client that signs its own requests to a bucket reads the bucket's fields.
	signs := !d.FromStore && d.Request.Header.Has("Authorization") && s.OriginOf(d.Target).S3 == nil
	var varyRoom [64]byte
	keptVary := varyRoom[:0]
	if i := all.find("Vary"); i >= 0 {
		keptVary = s.appendKeptVary(keptVary, resp, all[i].Value)
	}
	resp.Remove(func(name string) bool {
		return todo&dropFields != 0 && (forEdgesOnly(name) || isAmazons(name) && !signs) ||
			all.replace(name) || len(lifetime) > 0 && setByBrowserTTL(name)
	})
	resp.Extra = append(resp.Extra, lifetime...)
	for _, c := range all {
		if c.Value != "" {
			resp.Add(c.Name, c.Value)
		}
		forSome = forSome || c.forSome
	}
	resp.Extra = append(resp.Extra, keptVary...)
	return forSome
}

// appendKeptVary appends a line for each member of resp's Vary that must outlast
// a configured one. Without them, a cache further on would give a compressed
// body, or one user's page, to any client.
func (s *Site) appendKeptVary(dst []byte, resp *message.Response, configured string) []byte {
	for name, value := range resp.All() {
		if name != "Vary" {
			continue
		}
		for member := range message.List(value) {
			needed := member == "*" || message.NamesCredential(member) || !s.NoCompress && strings.EqualFold(member, "Accept-Encoding")
			if needed && !message.ListHas(configured, member) {
				dst = message.AppendField(dst, "Vary", member)
			}
		}
	}
	return dst
}

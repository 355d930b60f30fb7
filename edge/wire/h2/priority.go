package h2

import (
	"slices"

	"github.com/dunglas/httpsfv"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/mux"
)

// Urgencies (RFC 9218 §4.1).
const (
	defaultUrgency = 3
	lastUrgency    = 7
)

// signal is what one Priority field says. It may leave either parameter out.
type signal struct {
	priority                   mux.Priority
	hasUrgency, hasIncremental bool
}

// parseSignal ignores a field that is malformed, and parameters that are
// unknown, out of range or of the wrong type (RFC 9218 §4).
func parseSignal(field string) (s signal) {
	if field == "" || len(field) > maxPriorityField {
		return s
	}
	dict, err := httpsfv.UnmarshalDictionary([]string{field})
	if err != nil {
		return s
	}
	value := func(name string) any {
		member, _ := dict.Get(name)
		item, _ := member.(httpsfv.Item)
		return item.Value
	}
	if u, ok := value("u").(int64); ok && 0 <= u && u <= lastUrgency {
		s.priority.Urgency, s.hasUrgency = uint8(u), true
	}
	s.priority.Incremental, s.hasIncremental = value("i").(bool)
	return s
}

// over returns p with the parameters that s states.
func (s signal) over(p mux.Priority) mux.Priority {
	if s.hasUrgency {
		p.Urgency = s.priority.Urgency
	}
	if s.hasIncremental {
		p.Incremental = s.priority.Incremental
	}
	return p
}

// earlyUpdate is a PRIORITY_UPDATE that came before its request.
type earlyUpdate struct {
	id       uint32
	priority mux.Priority
}

// requestPriority returns the priority of the request in c.head.
func (c *Conn) requestPriority(id uint32) mux.Priority {
	if i := c.findEarly(id); i >= 0 {
		return c.early[i].priority
	}
	// A client that has never sent a signal may be a proxy with many users, so its
	// downloads do not wait for each other.
	p := mux.Priority{Urgency: defaultUrgency, Incremental: !c.prioritizes}
	if urgency, ok := c.chromiumUrgency(c.headerBlock.oldPriority); ok {
		p.Urgency = urgency
	}
	return parseSignal(c.head.req.Header.Join("Priority")).over(p)
}

func (c *Conn) findEarly(id uint32) int {
	return slices.IndexFunc(c.early, func(u earlyUpdate) bool { return u.id == id })
}

// onPriorityUpdate follows RFC 9218 §7.1.
func (c *Conn) onPriorityUpdate(payload []byte) error {
	id := uint31(payload)
	if id%2 == 0 {
		return fault{codeProtocol, "PRIORITY_UPDATE for no request"}
	}
	c.prioritizes = true
	p := parseSignal(string(payload[4:])).over(mux.Priority{Urgency: defaultUrgency})
	if id > c.lastID {
		return c.keepEarly(earlyUpdate{id, p})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.streams[id]; s != nil {
		s.update(p)
	}
	return nil
}

// oldPriority is a signal of RFC 7540, from a HEADERS or PRIORITY frame.
type oldPriority [prioritySize]byte

// chromiumUrgency reads as much of an old signal as Chromium needs. It gives requests
// a Priority field, but has only this way to change one, as for an image that turns out
// to be in view. Its dependencies are all exclusive, and its weights are the
// urgencies, evenly spread.
func (c *Conn) chromiumUrgency(old oldPriority) (urgency uint8, ok bool) {
	const exclusive, heaviest = 0x80, 255
	urgency = uint8(((heaviest-int(old[4]))*lastUrgency + heaviest/2) / heaviest)
	return urgency, c.prioritizes && !c.noOldPriorities && old[0]&exclusive != 0
}

func (c *Conn) onOldPriority(f mux.Frame) {
	urgency, ok := c.chromiumUrgency(oldPriority(f.Payload))
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.streams[f.Stream]; ok && s != nil && s.priority.Urgency != urgency {
		s.update(mux.Priority{Urgency: urgency, Incremental: s.priority.Incremental})
	}
}

// update overrides all that was said before, by the origin too (RFC 9218 §7). It needs conn.mu.
func (s *stream) update(p mux.Priority) {
	s.priority, s.updated = p, true
	s.out.SetPriority(p)
}

func (c *Conn) keepEarly(update earlyUpdate) error {
	c.early = slices.DeleteFunc(c.early, func(u earlyUpdate) bool { return u.id == update.id || u.id <= c.lastID })
	if len(c.early)+c.out.Streams() >= maxStreams {
		return fault{codeProtocol, "PRIORITY_UPDATE for more streams than may be open"}
	}
	c.early = append(c.early, update)
	return nil
}

// takePlace gives s its place among the streams, once its response is known. The
// origin knows the page best, so what it states replaces the request's (RFC 9218 §8).
func (s *stream) takePlace(bodyAtHand bool) {
	origin := parseSignal(message.JoinList(s.resp.Fields.Join("Priority"), message.Lines(message.Borrow(s.resp.Extra)).Join("Priority")))
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if !s.updated {
		s.out.SetPriority(origin.over(s.priority))
	}
	if bodyAtHand {
		s.out.Claim()
	}
}

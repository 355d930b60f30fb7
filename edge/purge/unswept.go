package purge

import "bytes"

// Unswept is the slots that an edge has lost, and may still have objects of. They
// have missed writes, so the log keeps this for the edge's next run. It is
// immutable once the log has it.
type Unswept struct {
	Slots   []byte `json:"slots"`   // a bit for each
	Routing string `json:"routing"` // a digest of the settings that gave objects their slots
}

// Unswept returns what [Log.SetUnswept] was last given, in this run or an earlier one.
func (l *Log) Unswept() Unswept {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.head.Unswept
}

// SetUnswept saves u in the background.
func (l *Log) SetUnswept(u Unswept) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.head.Unswept; u.Routing != old.Routing || !bytes.Equal(u.Slots, old.Slots) {
		l.head.Unswept, l.reshaped = u, true
		l.SaveSoon()
	}
}

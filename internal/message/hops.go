package message

import "net/textproto"

// maxScanned is the longest Connection field that is read again for each name.
const maxScanned = 64

// Hops tells which of a message's fields end at this connection. Testing all of
// them takes time linear in the header. The zero value is for no Connection field.
type Hops struct {
	connection string          // if it is short
	listed     map[string]bool // else, whether it has each name
}

// NewHops reads a Connection field. names returns those that will be tested, in
// canonical case, so that a long list does not take memory for the others.
func NewHops(connection string, names func() []string) Hops {
	if len(connection) <= maxScanned {
		return Hops{connection: connection}
	}
	listed := map[string]bool{}
	for _, name := range names() {
		listed[name] = false
	}
	for member := range List(connection) {
		name := textproto.CanonicalMIMEHeaderKey(member)
		if _, tested := listed[name]; tested {
			listed[name] = true
		}
	}
	return Hops{listed: listed}
}

// Has is [HopByHop] for one of the names.
func (h Hops) Has(name string) bool {
	return HopByHop(name, h.connection) || h.listed[name]
}

package message

import "strings"

// Hosts is a table of host names, wildcards such as "*.example.com", and "*".
type Hosts[V any] struct {
	byName   map[string]V // "*" too
	byParent map[string]V // "*.example.com" is here as "example.com"
}

// NewHosts returns an empty table.
func NewHosts[V any]() Hosts[V] { return Hosts[V]{map[string]V{}, map[string]V{}} }

// Add lists a name or a wildcard.
func (h Hosts[V]) Add(name string, value V) {
	if parent, wild := strings.CutPrefix(name, "*."); wild {
		h.byParent[parent] = value
	} else {
		h.byName[name] = value
	}
}

// Listed returns what was added under this very name or wildcard.
func (h Hosts[V]) Listed(name string) (value V, ok bool) {
	if parent, wild := strings.CutPrefix(name, "*."); wild {
		value, ok = h.byParent[parent]
	} else {
		value, ok = h.byName[name]
	}
	return value, ok
}

// Closest returns what is listed for a name itself, else for its wildcard, else
// for "*". A wildcard stands for one label, as it does in a certificate.
func (h Hosts[V]) Closest(name string) V {
	if value, ok := h.byName[name]; ok {
		return value
	}
	label, parent, _ := strings.Cut(name, ".")
	if value, ok := h.byParent[parent]; ok && IsLabel(label) {
		return value
	}
	return h.byName["*"]
}

// IsLabel reports whether text is one label of a domain name, in lower case.
func IsLabel(text string) bool {
	const maxLabel = 63
	for _, c := range []byte(text) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return false
		}
	}
	return text != "" && len(text) <= maxLabel
}

package message

import (
	"strings"
)

// HostName strips a Host field of its port, final dot and letter case.
func HostName(field string) string {
	if colon := strings.LastIndexByte(field, ':'); colon >= 0 && !strings.HasSuffix(field, "]") {
		field = field[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(field, "."))
}

// WithoutFalsePort drops what stands in a Host's port but is no number. Only the
// name was checked, and an origin could read a second one in "a.test:,b.test".
func WithoutFalsePort(hostField string) string {
	colon := strings.LastIndexByte(hostField, ':')
	if colon < 0 || strings.HasSuffix(hostField, "]") || PortOf(hostField) != "" {
		return hostField
	}
	return hostField[:colon]
}

// PortOf returns a Host field's port with its colon, or "" if that is no number.
// Any other text could make a URL name another host.
func PortOf(field string) string {
	if colon := strings.LastIndexByte(field, ':'); colon >= 0 && strings.Trim(field[colon+1:], "0123456789") == "" {
		return field[colon:]
	}
	return ""
}

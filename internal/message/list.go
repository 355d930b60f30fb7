package message

import (
	"iter"
	"strings"
	"unsafe"
)

// List yields the trimmed, non-empty members of a comma-separated value.
// A comma inside a quoted string separates nothing (RFC 9110 §5.6.1).
func List(value string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := value; rest != ""; {
			end := memberEnd(rest)
			if member := Trim(rest[:end]); member != "" && !yield(member) {
				return
			}
			rest = rest[min(end+1, len(rest)):]
		}
	}
}

func memberEnd(list string) int {
	quoted := false
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == ',' && !quoted:
			return i
		}
	}
	return len(list)
}

// Trim removes the optional white space around a value (RFC 9110 §5.6.3).
func Trim(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// ListHas reports whether token is a member of list, in any letter case.
func ListHas(list, token string) bool {
	for member := range List(list) {
		if strings.EqualFold(member, token) {
			return true
		}
	}
	return false
}

// ListBuilder joins any number of lists in linear time. It allocates nothing
// for a single one.
type ListBuilder struct {
	first  string
	joined []byte // nil until there is a second
}

// Add adds a list, which may be empty.
func (b *ListBuilder) Add(list string) {
	switch {
	case list == "":
	case b.first == "":
		b.first = list
	default:
		if b.joined == nil {
			b.joined = append(make([]byte, 0, len(b.first)+len(", ")+len(list)), b.first...)
		}
		b.joined = append(append(b.joined, ", "...), list...)
	}
}

func (b *ListBuilder) String() string {
	if b.joined == nil {
		return b.first
	}
	return Borrow(b.joined)
}

// JoinList joins two lists, either of which may be empty. In a loop, use a [ListBuilder].
func JoinList(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + ", " + b
}

// HopByHop reports whether a field ends at this connection, given the
// message's Connection field (RFC 9110 §7.6.1). It reads all of connection, so
// to test a whole header use [Hops].
func HopByHop(name, connection string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
		"Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization":
		return true
	}
	return connection != "" && ListHas(connection, name)
}

// credentialWords are what the names of credentials have in them, by first letter.
var credentialWords = [256][]string{
	'a': {"auth"}, 'c': {"cookie", "credential"}, 'j': {"jwt"}, 'k': {"key"}, 'p': {"passw"},
	's': {"session", "secret", "signature"}, 't': {"token"},
}

// NamesCredential reports whether a field's name suggests that it says who is asking.
func NamesCredential(name string) bool {
	for i := range len(name) {
		for _, word := range credentialWords[name[i]|0x20] { // lower case
			if len(name)-i >= len(word) && strings.EqualFold(name[i:i+len(word)], word) {
				return true
			}
		}
	}
	return false
}

// Borrow views b as a string without a copy. The string is good only for as
// long as b stays unchanged.
func Borrow(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}

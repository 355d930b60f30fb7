package ring

import (
	"fmt"
	"strings"
)

// Spelling returns the one form of a target that clients might write in
// several. The "?" of an empty query goes, the hex digits of "%xx" become
// upper case, and the bytes that only some clients escape are escaped.
// Nothing else changes: "/a%2Fb", "/a/b" and "/a//b" stay apart.
func Spelling(target string) string {
	if last := len(target) - 1; last >= 0 && target[last] == '?' && strings.IndexByte(target, '?') == last {
		target = target[:last]
	}
	for i := range len(target) {
		if c := target[i]; escaped[c] || c == '%' && startsLowerEscape(target[i:]) {
			return respell(target)
		}
	}
	return target
}

func respell(target string) string {
	spelling := make([]byte, 0, len(target)+len(target)/2)
	for i := 0; i < len(target); i++ {
		switch c := target[i]; {
		case escaped[c]:
			spelling = fmt.Appendf(spelling, "%%%02X", c)
		case c == '%' && startsLowerEscape(target[i:]):
			spelling = append(spelling, strings.ToUpper(target[i:i+3])...)
			i += 2
		default:
			spelling = append(spelling, c)
		}
	}
	return string(spelling)
}

// startsLowerEscape reports whether two hex digits, at least one in lower
// case, follow the first byte of s.
func startsLowerEscape(s string) bool {
	return len(s) >= 3 && hexValue[s[1]] >= 0 && hexValue[s[2]] >= 0 && (s[1] >= 'a' || s[2] >= 'a')
}

// escaped marks the bytes that a spelling percent-encodes.
var escaped = func() (table [256]bool) {
	for c := range table {
		table[c] = c <= ' ' || c >= 0x7f || strings.ContainsRune("\"'<>\\^`{|}", rune(c))
	}
	return table
}()

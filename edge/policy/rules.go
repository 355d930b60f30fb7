package policy

import (
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/urlpath"
)

// Rule changes how a site caches some of its requests. It matches if each of
// its lists that is not empty has a pattern that does. In a pattern, *
// stands for any text, slashes included.
type Rule struct {
	Paths   []string
	Cookies []string // names
	Queries []string // parameter names

	Bypass       bool           // pass the request
	StripCookies bool           // drop Cookie and Set-Cookie
	Shared       bool           // the response is the same for all, whatever they send
	TTL          time.Duration  // for a 200 with no lifetime; 0 for none
	MaxTTL       *time.Duration // caps any lifetime
	Stale        *time.Duration // how long past its lifetime a response may be served
}

// Match returns the index of the first rule that a request matches, or -1.
// target is the request's target less the ignored parameters.
func Match(rules []Rule, req *message.Request, target string) int {
	if len(rules) == 0 {
		return -1
	}
	raw, query, _ := strings.Cut(target, "?")
	_, sentQuery, _ := strings.Cut(req.Target, "?")
	var buf [256]byte
	clean, _ := urlpath.Clean(buf[:], raw)
	for i := range rules {
		rule, query := &rules[i], query
		if rule.Bypass {
			query = sentQuery // a pass sends the origin all of it
		}
		if rule.matchesPath(raw, clean) && rule.matchesQuery(query) && rule.matchesCookie(req.Header) {
			return i
		}
	}
	return -1
}

// matchesText errs towards not caching. An origin may read either spelling,
// so one is enough for a bypass, and any other rule needs both.
func (r *Rule) matchesText(patterns []string, raw, decoded string) bool {
	matched := matchesAny(patterns, raw)
	if raw == decoded || matched == r.Bypass {
		return matched
	}
	return matchesAny(patterns, decoded)
}

func (r *Rule) matchesPath(raw, clean string) bool {
	return len(r.Paths) == 0 || r.matchesText(r.Paths, raw, clean)
}

func (r *Rule) matchesQuery(query string) bool {
	if len(r.Queries) == 0 {
		return true
	}
	for part := range strings.SplitSeq(query, "&") {
		if name, _, _ := strings.Cut(part, "="); name != "" && r.matchesName(r.Queries, name) {
			return true
		}
	}
	return false
}

func (r *Rule) matchesCookie(header message.Header) bool {
	if len(r.Cookies) == 0 {
		return true
	}
	for _, f := range header {
		if f.Name != "Cookie" {
			continue
		}
		for pair := range strings.SplitSeq(f.Value, ";") {
			name, _, _ := strings.Cut(pair, "=")
			if name = message.Trim(name); name != "" && r.matchesName(r.Cookies, name) {
				return true
			}
		}
	}
	return false
}

// matchesName matches the name of a cookie or parameter. A bypass also holds
// for the spellings that PHP reads as that name.
func (r *Rule) matchesName(patterns []string, name string) bool {
	decoded := urlpath.Decode(name)
	if r.matchesText(patterns, name, decoded) {
		return true
	}
	if !r.Bypass || !strings.ContainsFunc(decoded, phpRewrites) {
		return false
	}
	var buf [128]byte
	return matchesAny(patterns, message.Borrow(appendPHPName(buf[:0], decoded)))
}

func phpRewrites(c rune) bool { return c == '.' || c == ' ' || c == '+' || c == '[' || c == 0 }

// appendPHPName appends the variable that PHP makes of a decoded name: "a.b",
// " a b" and "a[b" are all a_b, and "a[b]" is a.
func appendPHPName(dst []byte, name string) []byte {
	name, _, _ = strings.Cut(strings.TrimLeft(name, " +"), "\x00")
	if open := strings.IndexByte(name, '['); open >= 0 && strings.Contains(name[open:], "]") {
		name = name[:open]
	}
	for i := range len(name) {
		c := name[i]
		if phpRewrites(rune(c)) {
			c = '_'
		}
		dst = append(dst, c)
	}
	return dst
}

func matchesAny(patterns []string, text string) bool {
	for _, pattern := range patterns {
		if matches(pattern, text) {
			return true
		}
	}
	return false
}

func matches(pattern, text string) bool {
	// Most patterns differ from the text within their first bytes.
	i := 0
	for ; i < len(pattern) && pattern[i] != '*'; i++ {
		if i == len(text) || pattern[i] != text[i] {
			return false
		}
	}
	if i == len(pattern) {
		return i == len(text)
	}
	pattern, text = pattern[i+1:], text[i:]
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		var found bool
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
		pattern = rest
	}
}

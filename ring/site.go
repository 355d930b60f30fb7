package ring

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Site turns the URLs of one site into slots.
type Site struct {
	name        string
	ignoreQuery []string
	routeBy     *regexp.Regexp // nil if the whole spelling is the route
}

// NewSite describes a site.
//
// ignoreQuery names the query parameters that make no difference; a trailing
// "*" matches any rest. routeBy, unless empty, is a regular expression: URLs
// whose paths give the same first group share a slot.
func NewSite(name string, ignoreQuery []string, routeBy string) (*Site, error) {
	if name == "" {
		return nil, errors.New("a site needs a name")
	}
	s := &Site{name: name, ignoreQuery: slices.Clone(ignoreQuery)}
	if routeBy == "" {
		return s, nil
	}
	var err error
	if s.routeBy, err = regexp.Compile(routeBy); err != nil {
		return nil, fmt.Errorf("route_by %q: %w", routeBy, err)
	}
	if s.routeBy.NumSubexp() == 0 {
		return nil, fmt.Errorf("route_by %q has no group; put ( ) round the part to route by", routeBy)
	}
	return s, nil
}

// Name returns the site's name.
func (s *Site) Name() string { return s.name }

// Target returns a path and query as sent, less any fragment and the ignored
// parameters. An empty path becomes "/".
func (s *Site) Target(sent string) string {
	if i := strings.IndexByte(sent, '#'); i >= 0 {
		sent = sent[:i]
	}
	if sent == "" || sent[0] == '?' {
		sent = "/" + sent
	}
	if len(s.ignoreQuery) == 0 {
		return sent
	}
	path, query, _ := strings.Cut(sent, "?")
	kept := s.keptQuery(query)
	switch {
	case kept == "":
		return path
	case strings.HasPrefix(query, kept):
		return sent[:len(path)+len("?")+len(kept)]
	}
	return path + "?" + kept
}

// keptQuery returns query less the ignored parameters. It copies only if
// something is kept after something that is not.
func (s *Site) keptQuery(query string) string {
	end, dropped := 0, false // query[:end] is the parts before the first ignored one, each with its "&"
	var later []byte
	for part := range strings.SplitSeq(query, "&") {
		switch {
		case s.ignores(part):
			dropped = true
		case dropped:
			later = append(append(later, part...), '&')
		default:
			end += len(part) + len("&")
		}
	}
	if later == nil {
		return query[:max(0, end-1)]
	}
	return query[:end] + string(later[:len(later)-1])
}

func (s *Site) ignores(part string) bool {
	name, _, _ := strings.Cut(part, "=")
	for _, pattern := range s.ignoreQuery {
		if prefix, open := strings.CutSuffix(pattern, "*"); name == pattern || open && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// Route returns what is hashed for a target: its [Spelling], or the first
// group of the site's routeBy, if that group matches in the spelling's path.
func (s *Site) Route(target string) string {
	spelling := Spelling(target)
	if s.routeBy == nil {
		return spelling
	}
	path, _, _ := strings.Cut(spelling, "?")
	if match := s.routeBy.FindStringSubmatchIndex(path); match != nil && match[2] >= 0 {
		return path[match[2]:match[3]]
	}
	return spelling
}

// Slot returns the slot of a target, which [Site.Target] gave.
func (s *Site) Slot(target string) Slot {
	route := s.Route(target)
	var short [192]byte
	if len(s.name)+len(route) <= len(short) {
		return Slot(xxhash.Sum64(append(append(short[:0], s.name...), route...)) >> slotShift)
	}
	var digest xxhash.Digest
	digest.Reset()
	_, _ = digest.WriteString(s.name) // never fails
	_, _ = digest.WriteString(route)
	return Slot(digest.Sum64() >> slotShift)
}

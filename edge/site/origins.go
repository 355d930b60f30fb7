package site

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/internal/urlpath"
	"github.com/ringcdn/ringcdn/origin"
)

// Origin is one of a site's origins, made ready to serve.
type Origin struct {
	origin.Config
	Number int // in [Site.Origins]

	based       bool   // its HasBase, which every hit needs
	foldedIndex string // in the spelling of guards' patterns

	// A folder's key depends on the index, and no other key does.
	files, folders keySpace
}

// keySpace is what the keys of some of an origin's targets share.
type keySpace struct {
	prefix string // the site and the origin's identity
	hash   string // the identity alone
	terms  string // see [Place.Terms]
}

// prefixes finds the origin of a path.
type prefixes struct {
	origins map[string]*Origin
	lengths [maxPrefix + 1]bool // of the keys, to spare most lookups
}

// maxPrefix is the longest prefix of an origin, in bytes.
const maxPrefix = 255

// sendsClientName reports whether any of the site's origins has origin_host: client.
func (c *Config) sendsClientName() bool {
	return c.Origin.ClientHost || slices.ContainsFunc(c.OriginsByPath, func(o origin.Config) bool { return o.ClientHost })
}

func (s *Site) compileOrigins() error {
	s.byName = s.sendsClientName()
	s.prefixes.origins = map[string]*Origin{}
	for i, c := range s.AllOrigins() {
		c.PublicHosts, c.FirstName = s.Hosts, s.FirstName
		if len(s.Access) > 0 {
			c.MayFollow = s.mayFollow
		}
		c, err := c.Checked()
		switch {
		case err != nil && i > 0:
			return fmt.Errorf("origins_by_path %s: %w", c.Prefix, err)
		case err != nil:
			return err
		case len(c.Prefix) > maxPrefix:
			return fmt.Errorf("origins_by_path %.40s…: the prefix is over %d bytes; shorten it", c.Prefix, maxPrefix)
		}
		o := &Origin{Config: c, Number: i, based: c.HasBase(), files: s.keySpace(&c, ""), folders: s.keySpace(&c, c.Index)}
		o.foldedIndex = urlpath.Literal(nil, c.Index)
		s.Origins, s.indexed = append(s.Origins, o), s.indexed || c.Index != ""
		if i > 0 {
			s.prefixes.origins[c.Prefix], s.prefixes.lengths[len(c.Prefix)] = o, true
		}
	}
	s.Origin = s.Origins[0].Config
	return s.checkFallbacks()
}

// keySpace names all that decides which object a target stands for. Keys are
// saved on disk, so a setting that is not in use must add nothing.
func (s *Site) keySpace(c *origin.Config, index string) keySpace {
	identity, special := c.Identity(), c.Prefix != "" || c.ClientHost || index != ""
	if special {
		identity = fmt.Sprintln(identity, c.Prefix, c.StripPrefix, index)
	}
	if c.Prefix != "" {
		identity += c.URLs[0].Host // servers that answer to one Host may each have a part of the site
	}
	hash := strconv.FormatUint(xxhash.Sum64String(identity), 36)
	space := keySpace{prefix: s.Name + " " + hash, hash: hash}
	if special {
		space.terms = hash
	}
	return space
}

// OriginOf returns the origin of an admitted target.
func (s *Site) OriginOf(target string) *Origin {
	if len(s.Origins) == 1 {
		return s.Origins[0]
	}
	return s.originOfPath(origin.PathOf(target))
}

// OriginFor is [Site.OriginOf] for commands, which have no compiled site.
func (c *Config) OriginFor(target string) *origin.Config {
	found := &c.Origin
	for i := range c.OriginsByPath {
		if o := &c.OriginsByPath[i]; len(o.Prefix) > len(found.Prefix) && origin.Under(origin.PathOf(target), o.Prefix) {
			found = o
		}
	}
	return found
}

// originOfPath tries each place where a prefix could end, from the right. Its
// cost depends on the path's depth, and not on the number of prefixes.
func (s *Site) originOfPath(path string) *Origin {
	for end := min(len(path), maxPrefix); end > 0; end-- {
		if s.prefixes.lengths[end] && (end == len(path) || path[end] == '/' || path[end-1] == '/') {
			if o := s.prefixes.origins[path[:end]]; o != nil {
				return o
			}
		}
	}
	return s.Origins[0]
}

// RuleOnPath refuses a target that an origin could read as lying outside its
// part of the site. It is pure, so an edge asks it of a peer's request too.
func (s *Site) RuleOnPath(target string) Ruling {
	if len(s.Origins) == 1 {
		if o := s.Origins[0]; o.based && !o.Allows(target) {
			return OutsideBase
		}
		return Admitted
	}
	// Where ".." leads depends on the origin: /api/a%2Fb/../../c is /api/c to one
	// and /c to the next. Some also take a "#" for a part of the path.
	if sent, _, _ := strings.Cut(target, "?"); urlpath.StepsUp(sent) {
		return TwoOrigins
	}
	var buf [256]byte
	path := origin.PathOf(target)
	if clean, _ := urlpath.Clean(buf[:], path); clean != path && s.originOfPath(clean) != s.originOfPath(path) {
		return TwoOrigins
	}
	return Admitted
}

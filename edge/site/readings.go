package site

import (
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/edge/match"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/urlpath"
)

// An entry of the access list matches a request if it does so however an origin
// may read that. Where it can, the work is done once, on the entry's patterns.

// usualIndexes are the files that origins serve for a folder of their own accord.
var usualIndexes = []string{"index.html", "index.htm", "index.php"}

// maxTangled is the longest tangled path that is searched for each pattern. A
// longer one matches them all, so that no request costs more than that search.
const maxTangled = 512

// GuardedPatterns returns the patterns that a guard's path stands for: folded,
// and with the other paths at which origins serve the same.
func (c *Config) GuardedPatterns(paths []string) []string {
	indexes := slices.Clone(usualIndexes)
	for _, o := range c.AllOrigins() {
		if o.Index != "" {
			indexes = append(indexes, urlpath.Literal(nil, o.Index))
		}
	}
	var all []string
	for _, path := range paths {
		literal := urlpath.Literal(nil, path)
		clean, _ := urlpath.Clean(nil, path)
		clean = urlpath.Fold(nil, clean)
		if literal[0] == '*' {
			clean = literal
		}
		patterns := append(synonyms(clean, indexes), literal)
		if strings.ContainsAny(literal, " +") { // to Amazon S3 they are the same, in a pattern as in a path
			patterns = append(patterns, synonyms(urlpath.Spaced(nil, literal), indexes)...)
		}
		for _, pattern := range patterns {
			all = append(all, pattern)
			switch {
			case strings.HasSuffix(pattern, ".php"):
				all = append(all, pattern+"*") // the script runs whatever follows its name
			case !strings.HasSuffix(pattern, "*") && !strings.HasSuffix(pattern, "/"):
				all = append(all, pattern+"/") // some origins ignore a final slash
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// synonyms returns a pattern, and those for the same folder with and without its
// slash or an index.
func synonyms(pattern string, indexes []string) []string {
	slash := strings.LastIndexByte(pattern, '/')
	folder, name := pattern[:max(slash, 0)], pattern[slash+1:]
	all := []string{pattern}
	// Without its slash, a folder that ends in * would match files too.
	named := folder != "" && !strings.HasSuffix(folder, "*")
	switch {
	case name == "*":
		if named {
			all = append(all, folder)
		}
		return all
	case name == "" || slash >= 0 && slices.Contains(indexes, strings.TrimSuffix(name, "*")):
		all = append(all, folder+"/")
		if named {
			all = append(all, folder)
		}
		if name != "" {
			return all
		}
	case strings.HasSuffix(name, "*"):
		return all
	default:
		folder = pattern
	}
	for _, index := range indexes {
		all = append(all, folder+"/"+index)
	}
	return all
}

// matchChecks adds the checks whose entries match a request.
func (s *Site) matchChecks(req *message.Request, matched *checkSet) {
	s.matchReadings(&s.access, req, matched)
	for i := range s.access.each(matched) {
		if !s.access.checks[i].matchesMethod(req) {
			matched.remove(i)
		}
	}
}

// matchReadings adds those of a's checks whose entries match a request in all but its method.
func (s *Site) matchReadings(a *access, req *message.Request, matched *checkSet) {
	r := match.NewRequest(req, req.Target, s.Locate)
	o := s.OriginOf(req.Target)
	s.addAlias(&r, false)
	if r.Alias.File != "" {
		r.Alias.File = o.foldedIndex
	}
	for i := range a.list.All(&r) { // a doubtful fit counts
		matched.add(i)
	}
	if a.byPath {
		a.matchRespelled(&r, o, matched)
	}
}

// matchRespelled matches the other paths that o may take r's for.
func (a *access) matchRespelled(r *match.Request, o *Origin, matched *checkSet) {
	sent := r.Raw
	if urlpath.HasOneReading(sent) {
		return
	}
	var literalRoom, spacedRoom, cleanRoom, foldedRoom, trimmedRoom [256]byte
	literal := urlpath.Literal(literalRoom[:], sent)
	clean, _ := urlpath.Clean(cleanRoom[:], sent)
	folded := urlpath.Fold(foldedRoom[:], clean)
	previous := r.Raw
	for _, path := range [...]string{literal, urlpath.Spaced(spacedRoom[:], literal), folded, urlpath.Trim(trimmedRoom[:], folded)} {
		if path != previous {
			a.matchAt(r, path, matched)
		}
		a.matchIndex(r, path, o.foldedIndex, matched)
		previous = path
	}
	if urlpath.IsTangled(sent, literal) || o.StripPrefix && urlpath.StartsLikeAHost(urlpath.Literal(cleanRoom[:], o.Strip(sent))) {
		a.matchTangled(r, literal, o.foldedIndex, matched)
	}
}

func (a *access) matchAt(r *match.Request, path string, matched *checkSet) {
	for i := range a.list.AllAt(r, path) {
		matched.add(i)
	}
}

// matchIndex matches the file that the edge asks for in a folder's place.
func (a *access) matchIndex(r *match.Request, path, index string, matched *checkSet) {
	if index != "" && strings.HasSuffix(path, "/") {
		var room [256]byte
		a.matchAt(r, withIndex(room[:], path, index), matched)
	}
}

func withIndex(buf []byte, path, index string) string {
	return message.Borrow(append(append(buf[:0], path...), index...))
}

// matchTangled errs towards matching, which costs browsers nothing: they resolve
// dot segments before they ask.
func (a *access) matchTangled(r *match.Request, literal, index string, matched *checkSet) {
	var room [256]byte
	tooLong, path := len(literal) > maxTangled, withIndex(room[:], literal, index)
	couldMatch := func(pattern string) bool { return tooLong || urlpath.CouldMatch(pattern, path) }
	for i := range a.checks {
		if slices.ContainsFunc(a.checks[i].matcher.Paths, couldMatch) && a.list.MatchesBesidesPath(i, r) {
			matched.add(i)
		}
	}
}

package site

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/signedlink"
)

// LinkKeys admits the requests whose link one of its keys has signed.
type LinkKeys []*signedlink.Key

// Kind returns Signed.
func (LinkKeys) Kind() Kind { return Signed }

// Check verifies the signature first, so a forged link is never reported as expired.
func (keys LinkKeys) Check(v Visit) Ruling {
	token := tokenOf(v.Request)
	switch {
	case !token.Found:
		return LinkMissing
	case !keys.cover(v.Site, token, v.Request.Host, v.Request.Target):
		return LinkInvalid
	case token.Expired(time.Now()):
		return LinkExpired
	}
	return Admitted
}

// cover reports whether one of the keys made a token for a target on a Host. Ignored
// parameters may have been added since, as mail programs and social sites do.
func (keys LinkKeys) cover(s *Site, token *signedlink.Token, hostField, target string) bool {
	text, ok := token.Covered(target)
	if !ok {
		return false
	}
	if keys.signed(s, token, hostField, text) {
		return true
	}
	bare, ok := token.Covered(s.router.Target(target))
	return ok && bare != text && keys.signed(s, token, hostField, bare)
}

// signed accepts a link for the Host's own name, and one for the whole site.
func (keys LinkKeys) signed(s *Site, token *signedlink.Token, hostField, covered string) bool {
	if s.byName {
		var room [128]byte
		if keys.signedFor(message.Borrow(s.appendNameScope(room[:0], hostField)), token, covered) {
			return true
		}
	}
	return keys.signedFor(s.Name, token, covered)
}

func (keys LinkKeys) signedFor(scope string, token *signedlink.Token, covered string) bool {
	return slices.ContainsFunc(keys, func(k *signedlink.Key) bool { return k.Signed(scope, token, covered) })
}

// appendNameScope appends what a link that is for one name is signed with, in place of the site's name.
func (s *Site) appendNameScope(dst []byte, hostField string) []byte {
	return append(append(append(dst, s.Name...), '@'), s.nameFor(hostField)...)
}

func tokenOf(req *message.Request) *signedlink.Token { return (*signedlink.Token)(&req.Admission.Link) }

// allLinkKeys returns the keys of all the site's entries.
func (c *Config) allLinkKeys() (all LinkKeys) {
	for _, e := range c.Access {
		for _, g := range e.Guards {
			keys, _ := g.(LinkKeys)
			for _, k := range keys {
				if !slices.ContainsFunc(all, k.Equal) {
					all = append(all, k)
				}
			}
		}
	}
	return all
}

// signs reports whether s, which may be nil, recognises tokens.
func (s *Site) signs() bool { return s != nil && len(s.access.linkKeys) > 0 }

// takeToken takes the token off a request's target, so that nothing else sees it.
func (s *Site) takeToken(req *message.Request) {
	if s.signs() && !req.Admission.Link.Found {
		*tokenOf(req), req.Target = signedlink.Cut(req.Target)
	}
}

// ruleOnStrayToken checks a token that no entry asks for. Otherwise a link that
// was altered to lead outside the guarded paths would work.
func (s *Site) ruleOnStrayToken(v Visit, matched *checkSet) Ruling {
	if !v.Request.Admission.Link.Found {
		return Admitted
	}
	for i := range s.access.each(matched) {
		if s.access.checks[i].kind == Signed {
			return Admitted
		}
	}
	v.Site = s
	return s.access.linkKeys.Check(v)
}

// Referer returns a Referer that was sent to s, which may be nil, without the
// tokens that are for s or for the site which it names.
func (t *Set) Referer(s *Site, referer string) string {
	if scrubbed := signedlink.Scrub(referer); scrubbed != referer && (s.signs() || t.Find(authorityOf(referer)).signs()) {
		return scrubbed
	}
	return referer
}

// ScrubReferers is for a request that may go on to a peer or an origin. A hit
// does without, since it must not allocate.
func (t *Set) ScrubReferers(req *message.Request) {
	for i, f := range req.Header {
		if f.Name == "Referer" {
			req.Header[i].Value = t.Referer(t.Named(req.Admission.Site), f.Value)
		}
	}
}

// Sign returns the token for a target, or for all below a prefix of it if that is not "".
// If another of the site's names may have other objects there, it is for this Host alone.
func (s *Site) Sign(hostField, target, prefix string, expires time.Time) (signedlink.Token, error) {
	key, err := s.signingKey(target)
	if err != nil {
		return signedlink.Token{}, err
	}
	if path, _, _ := strings.Cut(target, "?"); hasDotSegment(path) {
		return signedlink.Token{}, errors.New("the path has a . or .. segment, which clients resolve before they ask; give the path that it leads to")
	}
	scope := s.Name
	if s.DiffersByName(target, prefix) {
		scope = string(s.appendNameScope(nil, hostField))
	}
	if prefix == "" {
		return key.SignTarget(scope, target, expires), nil
	}
	token := key.SignPrefix(scope, prefix, expires)
	if !(LinkKeys{key}).cover(s, &token, hostField, target) {
		return signedlink.Token{}, errors.New("the path is not within the prefix; give a prefix that the path starts with, up to a slash")
	}
	return token, nil
}

// DiffersByName reports whether a link would open anything of an origin that is sent the client's name.
func (s *Site) DiffersByName(target, prefix string) bool {
	if prefix == "" {
		return s.OriginOf(target).ClientHost
	}
	return s.OriginOf(prefix).ClientHost ||
		slices.ContainsFunc(s.Origins, func(o *Origin) bool { return o.ClientHost && strings.HasPrefix(o.Prefix, prefix) })
}

func hasDotSegment(path string) bool { return withoutDotSegments(path) != path }

// signingKey returns the first key that all the entries for a GET of a target
// have. If only other methods need a link there, it goes by their entries.
func (s *Site) signingKey(target string) (*signedlink.Key, error) {
	matched := s.checksOf(target)
	var forGet, forOthers []LinkKeys
	for i, c := range s.access.checks {
		keys, ok := c.guard.(LinkKeys)
		switch {
		case !ok || !matched.has(i):
		case c.matchesMethod(&message.Request{Method: http.MethodGet}):
			forGet = append(forGet, keys)
		default:
			forOthers = append(forOthers, keys)
		}
	}
	entries := forGet
	if len(entries) == 0 {
		entries = forOthers
	}
	if len(entries) == 0 {
		return nil, errors.New("no access entry with signed matches this URL, so it is open without a link; add one, as in {path: /paid/*, signed: link.key}")
	}
	for _, key := range entries[0] {
		lacksKey := func(keys LinkKeys) bool { return !slices.ContainsFunc(keys, key.Equal) }
		if !slices.ContainsFunc(entries, lacksKey) {
			return key, nil
		}
	}
	return nil, errors.New("the access entries that match this URL have no key in common, and a link must pass them all; list one key in each, or narrow their paths")
}

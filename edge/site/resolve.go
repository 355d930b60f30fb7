package site

import (
	"net/url"
	"strings"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/ring"
)

// Place is where an object belongs.
type Place struct {
	Target string // less the ignored parameters
	Slot   ring.Slot
}

// Place returns where an admitted target belongs. A target that has been
// placed already, such as one from a key, comes out the same.
func (s *Site) Place(target string) Place {
	target = s.router.Target(target)
	return Place{target, s.router.Slot(target)}
}

// Resolve returns where an admitted request belongs, and what the cache's
// rules need to know of it.
func (s *Site) Resolve(req *message.Request) (Place, policy.Request) {
	place := s.Place(req.Target)
	var rule policy.Rule
	if i := policy.Match(s.Rules, req, place.Target); i >= 0 {
		rule = s.Rules[i]
	}
	return place, policy.Read(req, rule, policy.Site{
		NegativeTTL: s.NegativeTTL, Anonymous: s.Origin.S3 != nil, FollowsRedirects: s.Origin.FollowRedirects > 0,
	})
}

// AppendKey appends the key of a target: site, origin identity, scheme and
// target, separated by spaces. Keys are saved in the disk cache.
func (s *Site) AppendKey(dst []byte, scheme, target string) []byte {
	dst = append(dst, s.keyPrefix...)
	dst = append(dst, scheme...)
	dst = append(dst, ' ')
	return append(dst, target...)
}

// Key returns what [Site.AppendKey] appends.
func (s *Site) Key(scheme, target string) string { return s.keyPrefix + scheme + " " + target }

// Keys returns a target's keys under both schemes.
func (s *Site) Keys(target string) [2]string {
	return [...]string{s.Key("http", target), s.Key("https", target)}
}

// SplitKey undoes [Site.Key].
func SplitKey(key string) (site, scheme, target string) {
	site, key, _ = strings.Cut(key, " ")
	_, key, _ = strings.Cut(key, " ")
	scheme, target, _ = strings.Cut(key, " ")
	return site, scheme, target
}

// Follow returns the target that a URL in the response to base names, if it
// is of this site.
func (s *Site) Follow(base, reference string) (target string, ok bool) {
	ref, err := url.Parse(reference)
	if reference == "" || err != nil || (ref.Host != "" && !s.Serves(ref.Host)) {
		return "", false
	}
	if ref.Host != "" || !strings.HasPrefix(reference, "/") {
		asked, err := url.ParseRequestURI(base)
		if err != nil {
			return "", false
		}
		reference = asked.ResolveReference(ref).RequestURI()
	}
	return s.router.Target(reference), strings.HasPrefix(reference, "/")
}

package site

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/urlpath"
	"github.com/ringcdn/ringcdn/ring"
)

// A rule's to_owner sends a client to the hashed name, so that a heavy object
// comes straight from its owner. That only saves work, so a request that the
// redirect could break is served where it is. pages.go has what browsers need.

// Stay is why a request that a to_owner rule matches is not redirected.
type Stay string

const (
	Leaves       Stay = ""
	OnHashedName Stay = "it is on its hashed name"
	OnFormerName Stay = "it is on the hashed name that it had before route_by or ignore_query changed"
	NotARead     Stay = "only GET and HEAD are redirected"
	TiedToName   Stay = "its password or its page belongs to this name"
	LinkForName  Stay = "its link would not work on the hashed name"
	Unreadable   Stay = "the page that asks could not read the answer from another name; list the page in cors, and have it send a Referer"
	SentBack     Stay = "an entry of redirects would send it away from its hashed name; narrow that entry's host"
	Passes       Stay = "it goes from this edge to the origin, and not to the owner"
	Credentialed Stay = "its credentials would not follow, and the owner has no copy that is for everyone; " +
		"if they make no difference, add strip_cookies or shared to its rule"
)

// ToOwnerRule returns the position of the rule that sends a request to its
// owner, or -1. With a rule, it also says whether the request stays all the same.
func (s *Site) ToOwnerRule(req *message.Request) (rule int, stay Stay) {
	if !s.redirectsToOwner {
		return -1, Leaves
	}
	target := s.router.Target(req.Target)
	if rule = s.ChooseRules(req, target).Owner; rule < 0 || !*s.Rules[rule].ToOwner {
		return -1, Leaves
	}
	switch slot := s.router.Slot(target); {
	case !isRead(req.Method):
		stay = NotARead
	case s.isHashedNameOf(message.HostName(req.Host), slot):
		stay = OnHashedName
	case req.Admission.Password != "", isChallenge(req), s.OriginOf(target).ClientHost:
		stay = TiedToName
	case s.byName && tokenOf(req).Found && !s.access.linkKeys.cover(s, tokenOf(req), s.FirstName, req.Target):
		stay = LinkForName
	case !s.readableAfterRedirect(req):
		stay = Unreadable
	case s.handling.redirects.byHost && s.redirectsOnHashedName(req, slot):
		stay = SentBack
	}
	return rule, stay
}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func (s *Site) isHashedNameOf(name string, slot ring.Slot) bool {
	label, inZone := strings.CutSuffix(name, s.set.names.zoneSuffix)
	named, _, hashed := ring.SplitLabel(label)
	return inZone && hashed && named == slot
}

// FormerRouter returns the router of the site that s replaces, if that gave other slots.
func (s *Site) FormerRouter(previous *Site) *ring.Site {
	if s.RouteBy == previous.RouteBy && slices.Equal(s.IgnoreQuery, previous.IgnoreQuery) {
		return nil
	}
	return previous.router
}

// IsRoutedBy reports whether a request is on the hashed name that a router, which may be nil, gives it.
func (s *Site) IsRoutedBy(router *ring.Site, req *message.Request) bool {
	return router != nil && s.isHashedNameOf(message.HostName(req.Host), router.Slot(router.Target(req.Target)))
}

// redirectsOnHashedName reports whether an entry of Redirects would answer the
// request that follows. One that leads to the site's main name would close a loop.
func (s *Site) redirectsOnHashedName(req *message.Request, slot ring.Slot) bool {
	following := *req
	following.Host = s.hashedName(slot)
	return s.redirects(&following)
}

func (s *Site) hashedName(slot ring.Slot) string {
	return ring.HashedLabel(slot, s.Name) + s.set.names.zoneSuffix
}

// ruleToOwner is [Site.ruleOnAccess] for a request that is to be redirected. The
// request that follows is charged to the limits, so this one is not, unless it
// gets another answer after all.
func (s *Site) ruleToOwner(v Visit, byOldName bool) Ruling {
	uncharged := v
	uncharged.skipsLimits = !v.Free
	switch ruling := s.ruleOnAccess(uncharged, byOldName); {
	case ruling == Admitted:
		return ToOwner
	case v.Free, ruling == Denied, ruling == NotAllowed: // these come before the limits
		return ruling
	default:
		if limited := s.chargeLate(v); limited != Admitted {
			return limited
		}
		return ruling
	}
}

// AdmitInPlace admits a request that was ruled [ToOwner] and is not redirected,
// unless a limit refuses it. v needs a Context.
func (s *Site) AdmitInPlace(v Visit) Ruling {
	ruling := s.chargeLate(v)
	v.Request.Admission.Ruling = uint8(ruling)
	return ruling
}

func (s *Site) chargeLate(v Visit) Ruling {
	if len(s.access.checks) == 0 {
		return Admitted
	}
	var matched checkSet
	s.matchChecks(v.Request, &matched)
	return s.charge(v, &matched)
}

// HashedURL returns a request's URL on the hashed name of a slot, with the
// client's own scheme, port, token and query.
func (s *Site) HashedURL(req *message.Request, slot ring.Slot) string {
	token := ""
	if req.Admission.Link.Found {
		token = tokenOf(req).String()
	}
	return req.Scheme + "://" + s.hashedName(slot) + message.PortOf(req.Host) + token + urlpath.Escape(req.Target, "")
}

// markToOwner undoes whatever the site's headers did to the redirect. The guard
// of referers, and [Site.pageOf], need a Referer on the request that follows.
func markToOwner(resp *message.Response) {
	markRefusal(resp)
	resp.Remove(func(name string) bool { return name == "Referrer-Policy" })
	resp.Add("Referrer-Policy", "origin")
}

package site

import (
	"net/http"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// ProbeHost is the Host of a front end's health probe, which is not counted
// or logged. The name is reserved (RFC 6761 §6.4), so no site can have it.
const ProbeHost = "probe.ringcdn.invalid"

// ChallengePath is followed by the token of an ACME HTTP-01 challenge.
const ChallengePath = "/.well-known/acme-challenge/"

// Admit finds the site of a client's request, which is nil for an unknown
// host, and rules on it. It notes both in the request, for [Set.Admitted].
func (t *Set) Admit(v Visit) (*Site, Ruling) {
	v.Request.Admission = message.Admission{}
	return t.admit(v)
}

// admit may run twice for a request. The token and the password that the first run
// took out of it are in its Admission, and are kept.
func (t *Set) admit(v Visit) (*Site, Ruling) {
	req := v.Request
	s, redirects := t.names.Find(req.Host)
	req.Admission = message.Admission{Decided: true, Config: t.serial, Link: req.Admission.Link, Password: req.Admission.Password}
	dropFragment(req)
	s.takeToken(req)
	if s != nil {
		req.Admission.Site = s.Name
	}
	ruling := s.rule(v, redirects)
	req.Admission.Ruling = uint8(ruling)
	return s, ruling
}

// dropFragment cuts a target at a #, which none may have (RFC 9112 §3.2). Some servers
// end it there and others read on, so a guard and the origin could see different requests.
func dropFragment(req *message.Request) {
	if i := strings.IndexByte(req.Target, '#'); i >= 0 {
		req.Target = req.Target[:i]
	}
}

// Admitted is [Set.Admit] for a request that may have been through it already.
// It finishes what was [Pending] or [Uncounted], so v needs a Context.
//
// After a reload it rules afresh: one config's guards with another's origins,
// or half the guards of each, could admit what neither config does.
func (t *Set) Admitted(v Visit) (*Site, Ruling) {
	req := v.Request
	defer t.ScrubReferers(req)
	s, ruling := t.Named(req.Admission.Site), Ruling(req.Admission.Ruling)
	switch {
	case !req.Admission.Decided, ruling == Uncounted:
		return t.admit(v)
	case req.Admission.Config != t.serial:
		v.skipsLimits = ruling != ToOwner // with any other ruling, they have been charged
		return t.admit(v)
	case ruling == Pending:
		if ruling = s.Screen(v, Referers); ruling == Admitted {
			ruling = s.ruleOnRedirects(req)
		}
		req.Admission.Ruling = uint8(ruling)
	}
	return s, ruling
}

// rule takes a request through all the steps of admission, in order. byOldName is
// true if its Host is one of redirect_hosts.
func (s *Site) rule(v Visit, byOldName bool) Ruling {
	req := v.Request
	switch {
	case req.Host == ProbeHost:
		return Probe
	case s == nil:
		return UnknownHost
	case !strings.HasPrefix(req.Target, "/") && req.Method == http.MethodOptions:
		return ServerOptions
	case !strings.HasPrefix(req.Target, "/"), req.Method == http.MethodConnect:
		return NotAPath
	case isChallenge(req) && v.Gate.ownsChallenge(req):
		return Challenge
	case req.Method == "PURGE":
		return s.Purge.rule(req)
	case s.loops(req):
		return Loop
	}
	if rule, stay := s.ToOwnerRule(req); rule >= 0 && stay == Leaves {
		return s.ruleToOwner(v, byOldName)
	}
	return s.ruleOnAccess(v, byOldName)
}

// ruleOnAccess applies the guards and the redirects.
func (s *Site) ruleOnAccess(v Visit, byOldName bool) Ruling {
	req := v.Request
	ruling := s.RuleOnPath(req.Target)
	switch {
	case ruling != Admitted:
	case len(s.access.checks) == 0:
		ruling = s.ruleBeforeCredentials(req, byOldName)
	default:
		ruling = s.ruleWithGuards(v, byOldName)
	}
	if ruling != Admitted {
		return ruling
	}
	return s.ruleOnRedirects(req)
}

func (s *Site) ruleWithGuards(v Visit, byOldName bool) Ruling {
	var matched checkSet
	s.matchChecks(v.Request, &matched)
	if ruling := s.ask(v, &matched, Deny, Limit); ruling != Admitted {
		return ruling
	}
	if ruling := s.charge(v, &matched); ruling != Admitted {
		return ruling
	}
	if ruling := s.ruleBeforeCredentials(v.Request, byOldName); ruling != Admitted {
		return ruling
	}
	if ruling := s.ruleOnStrayToken(v, &matched); ruling != Admitted {
		return ruling
	}
	return s.ask(v, &matched, Referers, kinds)
}

// ruleBeforeCredentials handles the requests that must not be asked for a password:
// those that https_redirect or redirect_hosts sends elsewhere, and preflights, which
// never carry one.
func (s *Site) ruleBeforeCredentials(req *message.Request, byOldName bool) Ruling {
	switch {
	case (byOldName || s.HTTPSRedirect && req.Scheme == "http") && !isChallenge(req):
		return Redirect
	case isPreflight(req):
		if cors, page := s.corsFor(req); cors != nil {
			return cors.rulePreflight(req, page)
		}
	}
	return Admitted
}

func (s *Site) ruleOnRedirects(req *message.Request) Ruling {
	if s.redirects(req) && !isChallenge(req) {
		return Moved
	}
	return Admitted
}

// isChallenge reports whether a request is for an ACME token. One that is not ours
// may be the origin's, which may have no certificate yet, so it is never redirected.
// It is guarded as any other path is.
func isChallenge(req *message.Request) bool {
	token, ok := strings.CutPrefix(req.Target, ChallengePath)
	return ok && !strings.ContainsAny(token, `/\%;`)
}

func (g *Gate) ownsChallenge(req *message.Request) bool {
	_, ours := g.AnswerChallenge(req)
	return ours
}

// AnswerChallenge returns the body for a request that was ruled [Challenge].
func (g *Gate) AnswerChallenge(req *message.Request) (answer string, ours bool) {
	if g == nil || g.Challenge == nil {
		return "", false
	}
	return g.Challenge(strings.TrimPrefix(req.Target, ChallengePath))
}

// loops reports whether a request has been through this CDN (RFC 8586 §2).
func (s *Site) loops(req *message.Request) bool {
	for member := range message.List(req.Header.Join("Cdn-Loop")) {
		if id, _, _ := strings.Cut(member, ";"); strings.EqualFold(message.Trim(id), s.set.LoopID) {
			return true
		}
	}
	return false
}

// Redirect returns the status and Location for a request that was ruled [Redirect].
func (s *Site) Redirect(req *message.Request, ports Ports) (status int, location string) {
	scheme, name, port := req.Scheme, message.HostName(req.Host), message.PortOf(req.Host)
	if _, redirects := s.set.names.Find(req.Host); redirects && len(s.Hosts) > 0 {
		name = s.Hosts[0]
	}
	if s.HTTPSRedirect && scheme == "http" {
		scheme, port = "https", ports.suffix("https")
	}
	status = http.StatusMovedPermanently
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		status = http.StatusPermanentRedirect // a 301 would turn a POST into a GET
	}
	return status, scheme + "://" + name + port + req.Target
}

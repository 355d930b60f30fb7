package edge

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// ProbeHost is the Host of a front end's health probe, which is not counted
// or logged. The name is reserved (RFC 6761 §6.4), so no site can have it.
const ProbeHost = "probe.ringcdn.invalid"

const challengePath = "/.well-known/acme-challenge/"

// gate is why the edge answers a client's request itself, if it does.
type gate uint8

const (
	open gate = iota
	unknownHost
	notAPath
	purgeRequest
	loop
	outsideBase
	redirect
	challenge // open, unless the token is ours
)

func (r *request) gate() gate {
	switch {
	case r.site == nil, r.Host == ProbeHost:
		return unknownHost
	case !strings.HasPrefix(r.Target, "/"), r.Method == http.MethodConnect:
		return notAPath
	case r.Method == "PURGE":
		return purgeRequest
	case r.facts.Loop != "" && r.loops():
		return loop
	case !r.site.origin.Allows(r.Target):
		return outsideBase
	case strings.HasPrefix(r.Target, challengePath):
		return challenge // never redirected: there may be no certificate yet
	case r.redirects, r.site.HTTPSRedirect && r.Scheme == "http":
		return redirect
	}
	return open
}

// loops reports whether the request has been through this CDN (RFC 8586 §2).
func (r *request) loops() bool {
	for member := range message.List(r.facts.Loop) {
		if id, _, _ := strings.Cut(member, ";"); strings.EqualFold(message.Trim(id), r.sites.loopID) {
			return true
		}
	}
	return false
}

// answerItself answers a request that is not for the store or the origin.
func (e *Edge) answerItself(ctx context.Context, r *request, resp *message.Response) bool {
	switch r.gate() {
	case open:
		return false
	case unknownHost:
		e.say(r, resp, http.StatusMisdirectedRequest, detailUnknownHost, "no site has this host name")
	case notAPath:
		if r.Method == http.MethodOptions {
			e.say(r, resp, http.StatusOK, detailLocal, "")
		} else {
			e.say(r, resp, http.StatusBadRequest, detailBadTarget, "the target must be a path")
		}
	case purgeRequest:
		e.servePurge(ctx, r, resp)
	case loop:
		e.say(r, resp, http.StatusLoopDetected, detailLoop, "the origin's address leads back to this CDN")
	case outsideBase:
		e.say(r, resp, http.StatusBadRequest, detailBadTarget, "the path climbs out of the site")
	case challenge:
		return e.answerChallenge(r, resp)
	case redirect:
		e.redirect(r, resp)
	}
	return true
}

func (e *Edge) answerChallenge(r *request, resp *message.Response) bool {
	if e.challenge == nil {
		return false
	}
	answer, ours := e.challenge(strings.TrimPrefix(r.Target, challengePath))
	if ours {
		e.say(r, resp, http.StatusOK, detailLocal, answer)
	}
	return ours
}

func (e *Edge) redirect(r *request, resp *message.Response) {
	scheme, name := r.Scheme, hostName(r.Host)
	port := strings.TrimPrefix(r.Host[min(len(name), len(r.Host)):], ".")
	if r.redirects && len(r.site.Hosts) > 0 {
		name = r.site.Hosts[0]
	}
	if r.site.HTTPSRedirect && scheme == "http" {
		if scheme, port = "https", ""; r.sites.httpsPort != 443 {
			port = ":" + strconv.Itoa(r.sites.httpsPort)
		}
	}
	status := http.StatusMovedPermanently
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		status = http.StatusPermanentRedirect // a 301 would turn a POST into a GET
	}
	e.say(r, resp, status, detailRedirect, "")
	resp.Add("Location", scheme+"://"+name+port+r.Target)
}

func (e *Edge) answerProbe(resp *message.Response) {
	resp.Status, resp.CacheStatus = http.StatusNoContent, e.label.with(detailLocal.param())
}

// say makes a response of the edge's own, in plain text.
func (e *Edge) say(r *request, resp *message.Response, status int, why detail, text string) {
	resp.Discard()
	resp.Status, resp.CacheStatus, r.outcome = status, e.label.with(why.param()), outcomeLocal
	resp.Fields = dated("Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n", time.Now())
	if status >= http.StatusBadRequest {
		resp.Add("Cache-Control", "no-store")
		text = strconv.Itoa(status) + " " + http.StatusText(status) + ": " + text + "\n"
	}
	if resp.Length = int64(len(text)); r.Method != http.MethodHead {
		resp.Data = []byte(text)
	}
}

// dated gives a header the Date that it must have (RFC 9110 §6.6.1).
func dated(fields message.Block, now time.Time) message.Block {
	if fields.Has("Date") {
		return fields
	}
	return fields.With("Date", now.UTC().Format(http.TimeFormat))
}

package edge

import (
	"strings"

	"github.com/dunglas/httpsfv"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
)

// label writes this edge's member of Cache-Status (RFC 9211). What hits and
// forwards need is made once.
type label struct {
	name              string
	hit, hot, forward string
}

func newLabel(name string) label {
	quoted, err := httpsfv.Marshal(httpsfv.NewItem(httpsfv.Token(name)))
	if err != nil {
		quoted = `"` + name + `"` // names have nothing that needs escaping
	}
	l := label{name: quoted}
	l.hit = l.with("; hit")
	l.hot = l.hit + detailHot.param()
	l.forward = l.with(fwdBypass + detailPeer.param())
	return l
}

func (l label) with(params string) string { return l.name + params }

// after adds this edge's member to those of the caches nearer the origin.
func (l label) after(upstream, params string) string {
	if upstream == "" {
		return l.name + params
	}
	return upstream + ", " + l.name + params
}

// Why a request went upstream (RFC 9211 §2.2), and what came of it.
const (
	fwdBypass   = "; fwd=bypass"
	fwdMethod   = "; fwd=method"
	fwdURIMiss  = "; fwd=uri-miss"
	fwdVaryMiss = "; fwd=vary-miss"
	fwdMiss     = "; fwd=miss"
	fwdStale    = "; fwd=stale"
	fwdPartial  = "; fwd=partial"

	paramValidated = "; fwd-status=304"
	paramStored    = "; stored"
	paramCollapsed = "; collapsed"
)

// detail is a value of the detail parameter: one of these, or a policy.Reason.
type detail string

const (
	detailPeer        detail = "peer"
	detailHot         detail = "hot"
	detailStale       detail = detail(policy.Stale)
	detailOriginError detail = "origin-error"
	detailUnknownHost detail = "unknown-host"
	detailBadTarget   detail = "bad-target"
	detailLoop        detail = "loop"
	detailRedirect    detail = "redirect"
	detailPurge       detail = "purge"
	detailNotCached   detail = "only-if-cached"
	detailLocal       detail = "local"
)

func (d detail) param() string { return "; detail=" + string(d) }

// isFreshHit reports whether the peer that sent resp had it in its store.
func isFreshHit(resp *message.Response) bool { return strings.HasSuffix(resp.CacheStatus, "; hit") }

// isStale reports whether the cache that sent resp knew it to be out of date.
func isStale(resp *message.Response) bool {
	return strings.HasSuffix(resp.CacheStatus, detailStale.param())
}

// isCover reports whether the cache that sent resp did so for a failing origin.
func isCover(resp *message.Response) bool {
	return strings.HasSuffix(resp.CacheStatus, fwdStale+detailStale.param())
}

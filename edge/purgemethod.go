package edge

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/internal/message"
)

// servePurge answers PURGE as the purge plug-ins for Varnish send it.
func (e *Edge) servePurge(ctx context.Context, r *request, resp *message.Response) {
	switch access := r.site.Purge; {
	case access == nil:
		e.say(r, resp, http.StatusMethodNotAllowed, detailPurge, "PURGE is off; give the site a purge setting to turn it on")
		resp.Add("Allow", "GET, HEAD")
	case !access.allows(r.Request):
		e.say(r, resp, http.StatusForbidden, detailPurge, "this caller may not purge")
	default:
		status, text := e.purgeEverywhere(ctx, purge.Request{Site: r.site.Name, Sent: r.Target, Target: r.target, Header: r.Header})
		e.say(r, resp, status, detailPurge, text)
	}
}

func (e *Edge) purgeEverywhere(ctx context.Context, req purge.Request) (status int, text string) {
	rules, err := req.Rules()
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	if e.cluster == nil {
		return http.StatusNotImplemented, "an edge that runs alone has no purge"
	}
	if err := e.cluster.Purge(ctx, rules); err != nil {
		return http.StatusServiceUnavailable, err.Error()
	}
	return http.StatusOK, purge.Describe(rules)
}

func (a *PurgeAccess) allows(req *message.Request) bool {
	client := req.Client.Unmap().WithZone("")
	listed := slices.ContainsFunc(a.Allow, func(network netip.Prefix) bool { return network.Contains(client) })
	if a.Token == "" {
		return listed
	}
	token := req.Header.Get("X-Purge-Token")
	if scheme, bearer, _ := strings.Cut(req.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = message.Trim(bearer)
	}
	// Hashed, so that the time taken tells nothing of the length either.
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(a.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && (listed || len(a.Allow) == 0)
}

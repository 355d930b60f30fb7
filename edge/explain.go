package edge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/textproto"
	"strings"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/message"
)

// Explain takes a request through the steps that a miss takes, and says what
// each made of it. It stores nothing, and sends the origin only GETs.
//
// To show another step, call [api.Explanation.Add] where it happens.
func (e *Edge) Explain(ctx context.Context, q api.LocateQuery) (x api.Explanation, err error) {
	req, t, r := explainedRequest(q), e.sites.Load(), new(request)
	var resp message.Response
	defer resp.Discard()
	var guards api.Explanation
	s, ruling := t.Admit(e.explainedVisit(ctx, &guards, req, &resp))
	if s == nil {
		return x, fmt.Errorf("explain %q: no site has the host %q", q.URL, req.Host)
	}
	t.ScrubReferers(req)
	e.resolve(r, req, t, s, hop{})
	explainRequest(&x, r)
	x.Steps = append(x.Steps, guards.Steps...)
	if ruling == site.Admitted || ruling == site.ToOwner {
		if len(s.Access) > 0 && len(guards.Steps) == 0 {
			x.Add("access", "no entry matches")
		}
		e.explainToOwner(ctx, &x, r)
		ruling = site.Admitted
	}

	if e.explainRuling(ctx, &x, r, ruling, &resp) {
		e.explainDelivery(&x, r, &resp)
		return x, nil
	}
	explainTerms(&x, r)
	if why := r.facts.Pass; why != policy.None {
		x.Add("pass", "this edge relays it to the origin, without the store")
		x.Reason, x.Advice = string(why), why.Advice()
		return x, nil
	}
	err = e.explainFill(ctx, &x, r, &resp)
	if err == nil && r.place.FallsBack(req, resp.Status) {
		err = e.explainFallback(ctx, &x, r, &resp)
	}
	if err != nil {
		return x, fmt.Errorf("explain %q: %w", q.URL, err)
	}
	e.explainDelivery(&x, r, &resp)
	return x, nil
}

// explainRuling reports whether the edge answers r itself, and then leaves that answer in resp.
func (e *Edge) explainRuling(ctx context.Context, x *api.Explanation, r *request, ruling site.Ruling, resp *message.Response) bool {
	answer := ruling.Answer()
	if ruling == site.Purge {
		e.answerLocally(r, resp, answer.Status, detail(answer.Detail), "") // without purging
	} else if !e.answerRuling(ctx, r, ruling, resp) {
		return false
	}
	x.Reason, x.Advice = answer.Detail, cmp.Or(answer.Advice, answer.Text)
	if moved, ok := r.site.Redirection(r.Request); ok && ruling == site.Moved {
		x.Add("redirect", "number %d of the site's", moved.Entry+1)
	}
	if location := message.Lines(resp.Extra).Get("Location"); location != "" {
		x.Add("answer", "%d to %s, from the edge", resp.Status, location)
	} else {
		x.Add("answer", "%d, from the edge", resp.Status)
	}
	return true
}

// explainedRequest splits a URL by hand, since net/url would respell its target.
func explainedRequest(q api.LocateQuery) *message.Request {
	req := &message.Request{
		Method: cmp.Or(q.Method, http.MethodGet), Scheme: "http", Host: q.URL, Target: "/", Proto: "HTTP/1.1",
		Client: cmp.Or(q.Client, netip.IPv4Unspecified()),
	}
	if scheme, rest, ok := strings.Cut(q.URL, "://"); ok && !strings.ContainsAny(scheme, "/?") {
		req.Scheme, req.Host = strings.ToLower(scheme), rest
	}
	if end := strings.IndexAny(req.Host, "/?#"); end >= 0 {
		req.Host, req.Target = req.Host[:end], "/"+strings.TrimPrefix(req.Host[end:], "/")
	}
	for _, f := range q.Header {
		req.Header = append(req.Header, message.Field{Name: textproto.CanonicalMIMEHeaderKey(f.Name), Value: f.Value})
	}
	return req
}

// cachingFields returns the origin's lines that bear on caching.
func cachingFields(fields message.Lines, redirected bool) []string {
	var lines []string
	for name, value := range fields.All() {
		switch name {
		case "Set-Cookie", "Cache-Control", "Surrogate-Control", "Expires", "Age", "Etag", "Last-Modified", "Vary", "Pragma":
		case "Cdn-Cache-Control":
			if redirected {
				continue // it is the edge's
			}
		default:
			continue
		}
		lines = append(lines, shownField(name, value))
	}
	return lines
}

func shownField(name, value string) string {
	if name == "Set-Cookie" {
		cookie, _, _ := strings.Cut(value, "=") // its value may be a live session
		value = cookie + "=…"
	}
	return name + ": " + value
}

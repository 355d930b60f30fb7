package origin

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// follow replaces resp, which from gave to out for a target of the site, by what it redirects to.
// A redirect that may not be followed is left for the client.
func (c *Client) follow(ctx context.Context, target string, from *server, out outgoing, resp *message.Response) error {
	home, asked := from, out
	var vary []string
	var tags message.Lines
	forAll := true
	for range c.config.FollowRedirects {
		to := redirectOf(resp, from, out.target)
		if to == nil || from.scheme == "https" && to.Scheme != "https" || c.config.MayFollow != nil && !c.config.MayFollow(target, to) {
			break
		}
		next, nextOut := c.route(to, home, asked)
		if next == nil {
			break
		}
		vary = append(vary, resp.Fields.Join("Vary"))
		tags += resp.Fields.Without(func(name string) bool { return !message.ListsTags(name) })
		forAll = forAll && message.ListHas(controlOf(resp), "public")
		resp.Discard()
		from, out = next, nextOut
		if err := from.fetch(ctx, &out, resp); err != nil {
			return err
		}
	}
	// What chose the redirect also chose what it led to.
	for _, names := range vary {
		if names != "" {
			resp.Fields = resp.Fields.With("Vary", names)
		}
	}
	// A purge of the redirect's tags is meant for what is stored in its place.
	for name, value := range tags.All() {
		// A field that a 304 lacks stays as it is stored, and these alone would replace it.
		if resp.Status != http.StatusNotModified || resp.Fields.Has(name) {
			resp.Fields = resp.Fields.With(name, value)
		}
	}
	// The redirect may have been meant for this user alone, so its target is not shared.
	if !forAll && asked.personal {
		setField(resp, "Cdn-Cache-Control", "private")
	}
	// A relative Location is relative to a URL that the client never saw.
	if location, ok := resp.Fields.Lookup("Location"); ok && len(vary) > 0 {
		if to := resolve(location, from, out.target); to != nil {
			setField(resp, "Location", to.String())
		}
	}
	return nil
}

// IsRedirect reports whether a status sends the client on to its Location.
func IsRedirect(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// Repeats reports whether a status has the client send its request again, with
// the same method. Such a redirect to the request's own URL is a loop.
func Repeats(method string, status int) bool {
	if method == http.MethodGet || method == http.MethodHead {
		return IsRedirect(status)
	}
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// redirectOf returns where resp leads, if it is a redirect for everyone. One
// that is meant for a single user would put that user's object under a
// public URL.
func redirectOf(resp *message.Response, from *server, target string) *url.URL {
	if !IsRedirect(resp.Status) {
		return nil
	}
	control, location := controlOf(resp), resp.Fields.Get("Location")
	if location == "" || resp.Fields.Has("Set-Cookie") || strings.Contains(control, "private") || strings.Contains(control, "no-store") {
		return nil
	}
	return resolve(location, from, target)
}

func controlOf(resp *message.Response) string {
	return strings.ToLower(message.JoinList(resp.Fields.Join("Cache-Control"), resp.Fields.Join("Cdn-Cache-Control")))
}

func isCredential(f message.Field) bool { return f.Name == "Cookie" || message.NamesCredential(f.Name) }

func resolve(location string, from *server, target string) *url.URL {
	at, err := url.Parse(from.scheme + "://" + from.host + from.base + target)
	if err != nil {
		return nil
	}
	to, err := at.Parse(location)
	if err != nil || to.User != nil || to.Hostname() == "" || to.Scheme != "http" && to.Scheme != "https" {
		return nil
	}
	return to
}

// route picks the server and the request that fetch to; nil if none may.
func (c *Client) route(to *url.URL, home *server, asked outgoing) (*server, outgoing) {
	if s := c.serverNamed(to, home); s != nil {
		target, ok := s.lessBase(to.RequestURI())
		if !ok || !c.config.Allows(target) {
			return nil, outgoing{}
		}
		asked.target = target
		if s.scheme == to.Scheme {
			return s, asked
		}
	}
	if c.isPublic(to) || strings.EqualFold(message.HostName(to.Host), asked.host) {
		return nil, outgoing{} // it would come back to the edges
	}
	out := outgoing{site: asked.site, queued: asked.queued, method: asked.method, target: to.RequestURI(), header: asked.header.Without(forOriginOnly)}
	return c.elsewhere.server(c, to, reach(home.reach.Load())), out
}

// forOriginOnly is true of all but the fields that say which bytes are wanted.
func forOriginOnly(name string) bool {
	switch name {
	case "Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since",
		"Accept", "Accept-Encoding", "Accept-Language", "Origin", "User-Agent", "Cdn-Loop":
		return false
	}
	return true
}

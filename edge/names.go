package edge

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/origin"
)

func holdsNames(name string) bool {
	return name == "Location" || name == "Content-Location" || name == "Set-Cookie"
}

// mapNames fits URLs and cookies to r's client. Their paths are the site's
// already: the origin client takes the base path off, once, as they arrive.
func (r *request) mapNames(resp *message.Response) {
	var room [512]byte
	mapped, changed := room[:0], false
	for name, value := range resp.All() {
		if !holdsNames(name) {
			continue
		}
		var own string
		switch name {
		case "Set-Cookie":
			own = r.clientCookie(value)
		case "Location":
			own = r.clientURL(value, resp.Status)
		default:
			own = r.clientURL(value, http.StatusOK) // no client goes there
		}
		mapped, changed = message.AppendField(mapped, name, own), changed || own != value
	}
	if changed {
		replace(resp, holdsNames)
		resp.Extra = append(resp.Extra, mapped...)
	}
}

// clientURL gives a URL of the site the client's host and port, and a redirect
// to one the client's ignored parameters. Other URLs stay as they are.
func (r *request) clientURL(location string, status int) string {
	named, rest := origin.SplitURL(location)
	front, sameHost := "", true
	if named != nil {
		scheme, name := cmp.Or(named.Scheme, r.Scheme), hostName(named.Host)
		if !r.isSiteName(name) || named.User != nil || named.Port() != "" && named.Port() != origin.DefaultPort(scheme) {
			return location
		}
		if r.site.HTTPSRedirect {
			scheme = "https"
		}
		// If only the name differs, the origin wants the client on that name.
		movesHost := origin.Repeats(r.Method, status) && scheme == r.Scheme && name != origin.Unnamed && r.leadsBack(rest)
		if r.standsForClient(name) && !movesHost {
			name = cmp.Or(hostName(r.Host), name)
		}
		front, sameHost = scheme+"://"+name+r.portFor(scheme), scheme == r.Scheme && name == hostName(r.Host)
	} else if !isRelative(rest) {
		return location
	}
	// A pass showed the origin the parameters. One that redirects to be rid of
	// them would loop if they were put back.
	withheld := r.facts.Pass == policy.None && len(r.target) < len(r.Target)
	if origin.IsRedirect(status) && withheld && (!sameHost || !r.leadsBack(rest)) {
		rest = withParameters(rest, r.ignoredParameters())
	}
	return front + rest
}

// isRelative is false of a URL with another scheme than HTTP's, such as an
// app's, and of one in which a browser would find a host.
func isRelative(reference string) bool {
	scheme, _, ok := strings.Cut(reference, ":")
	path, _, _ := strings.Cut(reference, "?")
	return (!ok || strings.ContainsAny(scheme, "/?#")) && !strings.ContainsAny(path, "\\\t")
}

// isSiteName leaves out "*", which would claim every other site's URLs.
func (r *request) isSiteName(name string) bool {
	if name == "" || name == "*" {
		return false
	}
	return name == hostName(r.Host) || name == r.site.firstName || name == origin.Unnamed || r.sites.byHost[name].site == r.site
}

// standsForClient reports whether the origin was given name in place of the client's.
func (r *request) standsForClient(name string) bool {
	return name == origin.Unnamed || name == hostName(r.site.Origin.Host) || name == r.site.firstName && r.facts.Pass == policy.None
}

// portFor returns what follows the host name in the client's URLs of a scheme.
func (r *request) portFor(scheme string) string {
	var port string
	switch scheme {
	case r.Scheme:
		port = (&url.URL{Host: r.Host}).Port()
	case "https":
		port = strconv.Itoa(r.sites.httpsPort)
	default:
		port = strconv.Itoa(r.sites.httpPort)
	}
	if port == "" || port == "0" || port == origin.DefaultPort(scheme) {
		return ""
	}
	return ":" + port
}

// leadsBack reports whether a reference without a host names r's own target.
func (r *request) leadsBack(reference string) bool {
	reference, _, _ = strings.Cut(reference, "#")
	if !strings.HasPrefix(reference, "/") {
		asked, err := url.ParseRequestURI(r.Target)
		if err != nil {
			return false
		}
		to, err := asked.Parse(reference)
		if err != nil {
			return false
		}
		reference = to.RequestURI()
	}
	return r.site.router.Target(reference) == r.target
}

// ignoredParameters returns the parts of the client's query that its target lacks.
func (r *request) ignoredParameters() []string {
	sent, _, _ := strings.Cut(r.Target, "#")
	_, sent, _ = strings.Cut(sent, "?")
	_, kept, _ := strings.Cut(r.target, "?")
	var ignored []string
	for part := range strings.SplitSeq(sent, "&") {
		if next, rest, _ := strings.Cut(kept, "&"); part == next {
			kept = rest
		} else if part != "" && httpguts.ValidHeaderFieldValue(part) {
			ignored = append(ignored, strings.ReplaceAll(part, " ", "%20"))
		}
	}
	return ignored
}

// withParameters adds to a reference's query the parameters whose names it lacks.
func withParameters(reference string, parameters []string) string {
	end := strings.IndexByte(reference+"#", '#')
	path, query, _ := strings.Cut(reference[:end], "?")
	present := map[string]bool{}
	for part := range strings.SplitSeq(query, "&") {
		present[parameterName(part)] = true
	}
	parameters = slices.DeleteFunc(parameters, func(part string) bool { return present[parameterName(part)] })
	if len(parameters) == 0 {
		return reference
	}
	if query != "" {
		query += "&"
	}
	return path + "?" + query + strings.Join(parameters, "&") + reference[end:]
}

func parameterName(part string) string {
	name, _, _ := strings.Cut(part, "=")
	return name
}

// clientCookie drops a Domain that was meant for a name which the origin knows
// the site by, and that the client would refuse. The cookie is then for the
// client's host alone.
func (r *request) clientCookie(cookie string) string {
	client, known := hostName(r.Host), append(r.site.origin.Names(), r.site.firstName)
	return origin.EditCookie(cookie, "Domain", func(value string) string {
		domain := strings.ToLower(strings.TrimPrefix(value, "."))
		covers := func(name string) bool { return name == domain || strings.HasSuffix(name, "."+domain) } // RFC 6265 §5.1.3
		if !covers(client) && slices.ContainsFunc(known, covers) {
			return ""
		}
		return value
	})
}

package policy

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ringcdn/ringcdn/internal/message"
)

// Site is what the rules need to know of a site.
type Site struct {
	NegativeTTL time.Duration // of a 404 or 410 that gives no lifetime
	Anonymous   bool          // its origin is never sent a client's credentials

	// FollowsRedirects makes the answer to any personal request that was
	// redirected private, since the redirect may have been for that user alone.
	FollowsRedirects bool

	OwnCORS bool // the edge sets its CORS fields
}

// Terms are the settings that apply to one request.
type Terms struct {
	Site
	Rule       *Rule          // nil for none
	BrowserTTL *time.Duration // nil for none; it may be another rule's
	Target     string         // less the ignored parameters
	AtClient   bool           // the request is a client's, not a peer's
	Editor     HeaderEditor   // nil for none
}

// HeaderEditor changes headers on their way to the origin, by their target alone.
type HeaderEditor interface {
	// Edit may change header in place.
	Edit(target string, header message.Header) message.Header

	// Replaces reports whether Edit keeps a client's field from the origin. A
	// response cannot vary by such a field, whatever its Vary says.
	Replaces(target, name string) bool
}

// noRule stands for the rule of a request that matches none. It never changes.
var noRule Rule

// Request is what the rules need to know of a request. It borrows the
// request's header.
type Request struct {
	Pass         Reason // why the store takes no part, or None
	Personal     bool   // it has a cookie or a credential that the origin would see
	AsSent       bool   // it has Authorization, which may sign its method and fields, so nothing in it may change
	Altered      bool   // a fill would leave out fields that a pass would send
	Conditional  bool   // it has If-None-Match or If-Modified-Since
	OnlyIfCached bool
	Range        string // of a GET; "" for none
	Loop         string // its CDN-Loop

	header  message.Header
	rule    *Rule
	terms   Terms
	hops    message.Hops
	noStore bool

	// unextended says that no rule may keep a response in use for this request
	// for longer than the origin said: it is personal, or stands in for one that is.
	unextended bool
}

// Read makes r the sum of a request under its terms. It works in place, since
// copying a Request would show in the cost of a hit.
func (r *Request) Read(req *message.Request, terms *Terms) {
	*r = Request{}
	r.header, r.rule, r.terms = req.Header, cmp.Or(terms.Rule, &noRule), *terms
	var connection, loop, ranges message.ListBuilder
	for _, f := range req.Header {
		switch f.Name {
		case "Connection":
			connection.Add(f.Value)
		case "Cdn-Loop":
			loop.Add(f.Value)
		case "Range":
			ranges.Add(f.Value)
		}
	}
	r.hops = message.NewHops(connection.String(), r.hyphenatedNames)
	r.Loop, r.Range = loop.String(), ranges.String()
	for _, f := range req.Header {
		r.note(f)
	}
	r.unextended = r.unextended || r.Personal && !r.rule.Shared
	switch {
	case req.Method == http.MethodHead:
		r.Range = "" // RFC 9110 §14.2
	case req.Method != http.MethodGet:
		r.Pass = Method
	}
	switch {
	case r.Pass == Method:
	case req.Body != nil:
		r.Pass = Body
	case r.rule.Bypass && r.Pass != Upgrade:
		r.Pass = Bypass
	}
}

// Rebind reads req in place of the request that r was read from, under the same terms.
func (r *Request) Rebind(req *message.Request) {
	terms, unextended := r.terms, r.unextended
	terms.Target = strings.Clone(terms.Target)
	r.Read(req, &terms)
	r.unextended = r.unextended || unextended
}

// BrowserTTL returns the max-age that a rule gives the client, or nil.
func (r *Request) BrowserTTL() *time.Duration { return r.terms.BrowserTTL }

func (r *Request) note(f message.Field) {
	switch f.Name {
	case "Accept", "Accept-Encoding", "Accept-Language", "User-Agent", "Referer", "Priority", "Pragma",
		"Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Fetch-User",
		"Sec-Ch-Ua", "Sec-Ch-Ua-Mobile", "Sec-Ch-Ua-Platform", "Upgrade-Insecure-Requests":
		// What browsers always send is spared the search below.
	case "Cookie":
		r.Personal = r.Personal || !r.rule.StripCookies && !r.terms.Anonymous
	case "Authorization":
		if !r.terms.Anonymous {
			r.Personal, r.AsSent = true, true
		}
	case "Cache-Control":
		// The other directives would let any client force a trip to the origin.
		r.noStore = r.noStore || message.ListHas(f.Value, "no-store")
		r.OnlyIfCached = r.OnlyIfCached || message.ListHas(f.Value, "only-if-cached")
	case "Connection", "Cdn-Loop": // Read has joined their lines
	case unextendedField:
		r.unextended = !r.terms.AtClient
	case "Range":
		r.Altered = true
	case "If-None-Match", "If-Modified-Since":
		r.Conditional, r.Altered = true, true
	case "If-Match", "If-Unmodified-Since": // RFC 9111 §4.3.2
		r.Pass = Precondition
	case "Upgrade":
		if len(tunnelOffers(f.Value)) > 0 {
			r.Pass = Upgrade
		}
	default:
		r.Altered = r.Altered || replacedInFill(f.Name)
		r.Personal = r.Personal || r.isCredential(f.Name)
	}
}

// tunnelOffers returns the protocols of an Upgrade field that the origin may be
// offered. A newer HTTP or TLS (RFC 2817) is between the client and us, and is
// declined: in a tunnel, it would take requests to the origin past every guard.
func tunnelOffers(upgrade string) (offers []string) {
	for protocol := range message.List(upgrade) {
		name, version, _ := strings.Cut(strings.ToLower(protocol), "/")
		isToken := httpguts.ValidHeaderFieldName(name + version) // or an origin might find two in it
		if isToken && name != "h2" && name != "tls" && name != "http" && !strings.Contains(name+version, "h2c") {
			offers = append(offers, protocol)
		}
	}
	return offers
}

// StrippedField marks a response whose Set-Cookie a rule has dropped, so that it does not
// outlive that rule. As a field, it goes along to the disk and to peers. No client sees it.
const (
	StrippedField = "Ringcdn-Stripped"
	StrippedLine  = StrippedField + ": 1\r\n"
)

// ResponseFields returns the origin's header as the request's rule lets it through.
func (r *Request) ResponseFields(fields message.Lines) message.Lines {
	if !r.rule.StripCookies || !fields.Has("Set-Cookie") {
		return fields
	}
	return StrippedLine + fields.Without(func(name string) bool { return name == "Set-Cookie" })
}

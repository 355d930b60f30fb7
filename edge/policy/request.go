package policy

import (
	"net/http"
	"time"

	"github.com/ringcdn/ringcdn/origin/message"
)

// Request is what the rules need to know of a request. It borrows the
// request's header.
type Request struct {
	Pass         Reason // why the store takes no part, or None
	Personal     bool   // it has a cookie or a credential
	Conditional  bool   // it has If-None-Match or If-Modified-Since
	OnlyIfCached bool
	Range        string // of a GET; "" for none
	Loop         string // its CDN-Loop

	header      message.Header
	rule        Rule
	negativeTTL time.Duration
	connection  string
	authorized  bool
	noStore     bool
}

// Read sums up a request under the rule that it matches.
func Read(req *message.Request, rule Rule, negativeTTL time.Duration) Request {
	r := Request{header: req.Header, rule: rule, negativeTTL: negativeTTL}
	for _, f := range req.Header {
		r.note(f)
	}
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
	case rule.Bypass && r.Pass != Upgrade:
		r.Pass = Bypass
	}
	return r
}

// Rebind makes r borrow from req, a copy of the request that it was read from.
func (r *Request) Rebind(req *message.Request) {
	*r = Read(req, r.rule, r.negativeTTL)
}

func (r *Request) note(f message.Field) {
	switch f.Name {
	case "Accept", "Accept-Encoding", "Accept-Language", "User-Agent", "Referer", "Priority", "Pragma",
		"Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Fetch-User",
		"Sec-Ch-Ua", "Sec-Ch-Ua-Mobile", "Sec-Ch-Ua-Platform", "Upgrade-Insecure-Requests":
		// What browsers always send is spared the search below.
	case "Cookie":
		r.Personal = r.Personal || !r.rule.StripCookies
	case "Authorization":
		r.Personal, r.authorized = true, true
	case "Cache-Control":
		// The other directives would let any client force a trip to the origin.
		r.noStore = r.noStore || message.ListHas(f.Value, "no-store")
		r.OnlyIfCached = r.OnlyIfCached || message.ListHas(f.Value, "only-if-cached")
	case "Connection":
		r.connection = message.JoinList(r.connection, f.Value)
	case "Cdn-Loop":
		r.Loop = message.JoinList(r.Loop, f.Value)
	case "Range":
		r.Range = message.JoinList(r.Range, f.Value)
	case "If-None-Match", "If-Modified-Since":
		r.Conditional = true
	case "If-Match", "If-Unmodified-Since": // RFC 9111 §4.3.2
		r.Pass = Precondition
	case "Upgrade":
		// An offer of a newer HTTP is between the client and us, and is declined.
		if !message.ListHas(f.Value, "h2c") {
			r.Pass = Upgrade
		}
	default:
		r.Personal = r.Personal || message.NamesCredential(f.Name)
	}
}

// ResponseFields returns the origin's header as the request's rule lets it through.
func (r *Request) ResponseFields(fields message.Block) message.Block {
	if !r.rule.StripCookies {
		return fields
	}
	return fields.Without(func(name string) bool { return name == "Set-Cookie" })
}

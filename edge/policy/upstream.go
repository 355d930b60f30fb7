package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// PassHeader returns the fields that go to the origin with a pass.
func (r *Request) PassHeader() message.Header {
	header := r.header.Without(r.withheld)
	if r.Pass == Upgrade && message.ListHas(r.header.Join("Connection"), "upgrade") {
		header = append(header,
			message.Field{Name: "Connection", Value: "Upgrade"},
			message.Field{Name: "Upgrade", Value: strings.Join(tunnelOffers(r.header.Join("Upgrade")), ", ")})
	}
	return r.edited(header)
}

func (r *Request) edited(header message.Header) message.Header {
	if r.terms.Editor == nil {
		return header
	}
	return r.terms.Editor.Edit(r.terms.Target, header)
}

// FillHeader returns the fields that go upstream with a fill: none that could
// select an answer which the key does not cover.
func (r *Request) FillHeader() message.Header {
	if r.AsSent {
		return r.PassHeader()
	}
	header := r.header.Without(func(name string) bool {
		return name == "Accept-Encoding" || r.withheldFromFill(name)
	})
	return r.edited(append(header, message.Field{Name: "Accept-Encoding", Value: r.encoding()}))
}

// PeerFillHeader returns the fields for a fill that another edge makes for
// this one. That edge reduces them further, under the same rule. But it may pass
// the request instead, so whatever only a fill changes is changed here.
func (r *Request) PeerFillHeader() message.Header {
	if r.AsSent {
		return r.header.Without(IsRangeOrCondition)
	}
	header := r.header.Without(func(name string) bool {
		return name == "Accept-Encoding" || replacedInFill(name) || name == unextendedField
	})
	header = append(header, message.Field{Name: "Accept-Encoding", Value: r.encoding()})
	if r.unextended && !r.Personal && r.rule.extends() {
		header = append(header, message.Field{Name: unextendedField, Value: "1"})
	}
	return header
}

// unextendedField tells a peer that a guest stands in for a personal request.
// A client's is ignored and never passed on, or anyone could switch min_ttl off.
const unextendedField = "Ringcdn-Unextended"

// ForwardHeader returns the fields with which a client's request goes to its owner.
func (r *Request) ForwardHeader() message.Header {
	if !r.header.Has(unextendedField) {
		return r.header
	}
	return r.header.Without(func(name string) bool { return name == unextendedField })
}

// FillsAsSent reports whether a request that may not be changed asks for the
// whole response, as a fill does.
func (r *Request) FillsAsSent() bool {
	return !slices.ContainsFunc(r.header, func(f message.Field) bool { return replacedInFill(f.Name) && !isIncidental(f.Name) })
}

// withheld reports whether a client's field never reaches the origin.
func (r *Request) withheld(name string) bool {
	name = Hyphenated(name)
	switch name {
	case "X-Host", "X-Original-Host", "X-Http-Host-Override", "X-Original-Url", "X-Rewrite-Url",
		"X-Url-Scheme", "Front-End-Https", "Cf-Visitor",
		unextendedField,
		"Content-Length", // as Content_Length, which some servers would take for the length of a body
		"Proxy",          // CGI takes it for HTTP_PROXY
		"Cdn-Loop",       // the edge sends its own
		"Expect":         // answered by the edge
		return true
	case "Origin":
		// A bucket's answer depends on it only in the fields that the edge replaces.
		if r.terms.Anonymous && r.terms.OwnCORS {
			return true
		}
	case "Cookie":
		if r.rule.StripCookies {
			return true
		}
	}
	return describesClient(name) || r.hops.Has(name) || r.terms.Anonymous && message.NamesCredential(name)
}

// describesClient reports whether proxies or CDNs use a field to tell an
// origin where the client is. An origin that trusts us would believe it.
func describesClient(name string) bool {
	switch name {
	case "X-Remote-Addr", "Remote-Addr", "X-Originating-Ip", "X-Coming-From", "Cdn-Src-Ip", "X-Azure-Socketip",
		"X-Envoy-External-Address", "Cf-Connecting-Ipv6", "Cf-Pseudo-Ipv4", "Cf-Ipcountry":
		return true
	}
	if strings.HasSuffix(name, "-Ip") {
		for _, ending := range [...]string{"Client-Ip", "Real-Ip", "Connecting-Ip", "Connection-Ip", "Remote-Ip", "User-Ip", "user-Ip", "True-Ip"} {
			if strings.HasSuffix(name, ending) {
				return true
			}
		}
	}
	return strings.Contains(name, "Forwarded") || strings.HasSuffix(name, "Clientip") || strings.HasPrefix(name, "Cloudfront-Viewer-")
}

// replacedInFill reports whether a field goes with a pass and not with a
// fill, whose answer must suit every client of its key.
func replacedInFill(name string) bool {
	plain := Hyphenated(name)
	switch plain {
	case "Accept-Encoding":
		return plain != name // the origin could take it for the one that the edge sends
	case "X-Http-Method-Override", "X-Http-Method", "X-Method-Override":
		return true
	}
	return IsRangeOrCondition(plain) || isIncidental(plain)
}

func (r *Request) withheldFromFill(name string) bool { return replacedInFill(name) || r.withheld(name) }

// IsRangeOrCondition reports whether a request field asks for less than the
// whole response.
func IsRangeOrCondition(name string) bool {
	switch name {
	case "Range", "If-Range", "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since":
		return true
	}
	return false
}

// Hyphenated returns a field's name as CGI and its heirs read it. To them,
// X_Forwarded_Host and X.Forwarded.Host are both X-Forwarded-Host.
func Hyphenated(name string) string {
	var plain []byte
	for i := range len(name) {
		if name[i] != '-' && message.CGIByte(name[i]) == '_' {
			if plain == nil {
				plain = []byte(name)
			}
			plain[i] = '-'
		}
	}
	if plain == nil {
		return name
	}
	return canonicalName(string(plain))
}

func (r *Request) hyphenatedNames() []string {
	names := make([]string, len(r.header))
	for i, f := range r.header {
		names[i] = Hyphenated(f.Name)
	}
	return names
}

// encoding reduces Accept-Encoding to one of four forms, so that clients
// share variants.
func (r *Request) encoding() string {
	var br, gzip bool
	for _, f := range r.header {
		if f.Name != "Accept-Encoding" {
			continue
		}
		for member := range message.List(f.Value) {
			coding, weight, _ := strings.Cut(member, ";")
			switch coding = message.Trim(coding); {
			case isZeroWeight(weight):
			case strings.EqualFold(coding, "br"):
				br = true
			case strings.EqualFold(coding, "gzip"):
				gzip = true
			}
		}
	}
	switch {
	case br && gzip:
		return "br, gzip"
	case br:
		return "br"
	case gzip:
		return "gzip"
	}
	return "identity"
}

func isZeroWeight(parameter string) bool {
	_, value, ok := strings.Cut(parameter, "=")
	if !ok {
		return false
	}
	q, err := strconv.ParseFloat(message.Trim(value), 64)
	return err != nil || q <= 0
}

package policy

import (
	"strconv"
	"strings"

	"github.com/ringcdn/ringcdn/origin/message"
)

// PassHeader returns the fields that go to the origin with a pass.
func (r *Request) PassHeader() message.Header {
	header := r.header.Without(r.withheld)
	if r.Pass == Upgrade && message.ListHas(r.connection, "upgrade") {
		header = append(header,
			message.Field{Name: "Connection", Value: "Upgrade"},
			message.Field{Name: "Upgrade", Value: r.header.Join("Upgrade")})
	}
	return header
}

// FillHeader returns the fields that go upstream with a fill: none that could
// select an answer which the key does not cover.
func (r *Request) FillHeader() message.Header {
	header := r.header.Without(func(name string) bool {
		return name == "Accept-Encoding" || r.withheldFromFill(name)
	})
	return append(header, message.Field{Name: "Accept-Encoding", Value: r.encoding()})
}

// withheld reports whether a client's field never reaches the origin.
func (r *Request) withheld(name string) bool {
	if strings.IndexByte(name, '_') >= 0 {
		// CGI and its heirs give X_Forwarded_Host the same variable as X-Forwarded-Host.
		return r.withheld(undoUnderscores(name))
	}
	switch name {
	case "Forwarded", "X-Forwarded", "X-Real-Ip", "X-Host", "X-Original-Host", "X-Http-Host-Override",
		"X-Original-Url", "X-Rewrite-Url", "X-Url-Scheme", "Front-End-Https",
		"Proxy",    // CGI takes it for HTTP_PROXY
		"Cdn-Loop", // the edge sends its own
		"Expect":   // answered by the edge
		return true
	case "Cookie":
		if r.rule.StripCookies {
			return true
		}
	}
	return strings.HasPrefix(name, "X-Forwarded-") || message.HopByHop(name, r.connection)
}

func (r *Request) withheldFromFill(name string) bool {
	if strings.IndexByte(name, '_') >= 0 {
		if name = undoUnderscores(name); name == "Accept-Encoding" {
			return true // the origin could take it for the one that the edge sends
		}
	}
	switch name {
	case "X-Http-Method-Override", "X-Http-Method", "X-Method-Override":
		return true
	}
	return IsRangeOrCondition(name) || r.withheld(name)
}

// IsRangeOrCondition reports whether a request field asks for less than the
// whole response.
func IsRangeOrCondition(name string) bool {
	switch name {
	case "Range", "If-Range", "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since":
		return true
	}
	return false
}

func undoUnderscores(name string) string {
	return canonicalName(strings.ReplaceAll(name, "_", "-"))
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

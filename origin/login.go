package origin

import (
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// carriesLogin reports whether an exchange is part of a login that the origin
// binds to the connection (RFC 4559 §6). Whoever used that connection next
// would be signed in.
func carriesLogin(request message.Header, response message.Lines) bool {
	for _, f := range request {
		if f.Name == "Authorization" && namesBoundScheme(f.Value) {
			return true
		}
	}
	for name, value := range response.All() {
		if name == "Www-Authenticate" && namesBoundScheme(value) {
			return true
		}
	}
	return false
}

// namesBoundScheme splits at quoted commas too, since a wrong yes only costs a connection.
func namesBoundScheme(value string) bool {
	for member := range strings.SplitSeq(value, ",") {
		scheme := message.Trim(member)
		if end := strings.IndexAny(scheme, " \t"); end >= 0 {
			scheme = scheme[:end]
		}
		if message.ListHas("NTLM, Negotiate, Nego2, Kerberos", scheme) {
			return true
		}
	}
	return false
}

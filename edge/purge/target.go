package purge

import (
	"strings"

	"github.com/ringcdn/ringcdn/ring"
)

// TargetRule returns the rule, of kind [URL] or [Prefix], that selects a path
// and query however they are spelt. sent is as the user gave them, and target is
// the same less the site's ignored parameters. The caller fills in the site.
func TargetRule(kind Kind, sent, target string) Rule {
	value := ring.Spelling(target)
	// Spelling drops an empty query. But the prefix "/a?" asks for the queries
	// of /a, and without its "?" it would select /about too.
	if kind == Prefix && strings.HasSuffix(sent, "?") && !strings.Contains(value, "?") {
		value += "?"
	}
	return Rule{Kind: kind, Value: value}
}

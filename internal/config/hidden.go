package config

import (
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
)

// hiddenRules warns of each rule, and each of a rule's paths, that never
// applies because earlier rules match all that it does.
func (s *Site) hiddenRules() (warnings []error) {
	for i, rule := range s.Rules {
		paths := rule.Paths
		if len(paths) == 0 {
			paths = []string{"*"}
		}
		var hidden []string
		first := i
		for _, path := range paths {
			if by := slices.IndexFunc(s.Rules[:i], func(earlier policy.Rule) bool { return hides(earlier, rule, path) }); by >= 0 {
				hidden, first = append(hidden, path), min(first, by)
			}
		}
		const remedy = "only the first rule that matches applies, so put the narrower one first, or merge the two"
		switch {
		case len(hidden) == len(paths):
			warnings = append(warnings, faultf(s.ruleLines[i],
				"site %s: rule %d is hidden by rule %d on line %d; %s", s.Name, i+1, first+1, s.ruleLines[first], remedy))
		case len(hidden) > 0 && (!rule.Bypass || !s.Rules[first].Bypass): // lists of bypasses may well overlap
			warnings = append(warnings, faultf(s.ruleLines[i],
				"site %s: %q of rule %d is hidden by rule %d on line %d; %s", s.Name, hidden, i+1, first+1, s.ruleLines[first], remedy))
		}
	}
	return warnings
}

// hides reports whether earlier matches every request that later matches by one of its paths.
func hides(earlier, later policy.Rule, path string) bool {
	if strings.HasPrefix(path, "*") && covers(earlier.Paths, []string{"/*"}) {
		path = "/" + path // every path starts with a slash, so /* is as wide as *
	}
	return covers(earlier.Paths, []string{path}) && covers(earlier.Cookies, later.Cookies) && covers(earlier.Queries, later.Queries)
}

// covers reports whether the matcher wide matches all that narrow does. One
// with no pattern matches everything.
func covers(wide, narrow []string) bool {
	if len(wide) == 0 || len(narrow) == 0 {
		return len(wide) == 0
	}
	// Read as text, a * in narrow can be matched only by a * in wide, which
	// would match whatever it stands for.
	return !slices.ContainsFunc(narrow, func(pattern string) bool {
		return policy.Match([]policy.Rule{{Paths: wide}}, &message.Request{Target: pattern}, pattern) < 0
	})
}

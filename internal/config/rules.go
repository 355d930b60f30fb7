package config

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/ringcdn/ringcdn/edge/policy"
)

func (c *Config) rulesReader(s *Site) reader {
	return checked(listOf("rules", &s.Rules, func(r *policy.Rule) reader {
		return func(n *yaml.Node) error {
			s.ruleLines = append(s.ruleLines, n.Line)
			return c.ruleReader(r)(n)
		}
	}), s.checkRules)
}

func (c *Config) ruleReader(r *policy.Rule) reader {
	// An empty matcher would match every request, which is never what was meant.
	matcher := func(key string, into *[]string, parse func(string) (string, error), doubt func(string) error) reader {
		return checked(c.doubting(key, doubt, list(key, into, parse)), func() error {
			if len(*into) == 0 {
				return errors.New("no pattern; give one, or remove the key")
			}
			return nil
		})
	}
	return checked(object(keys{
		"path":          matcher("path", &r.Paths, parsePath, doubtPath),
		"cookie":        matcher("cookie", &r.Cookies, parseName, doubtPattern),
		"query":         matcher("query", &r.Queries, parseName, doubtPattern),
		"bypass":        one(&r.Bypass, parseBool),
		"strip_cookies": one(&r.StripCookies, parseBool),
		"shared":        one(&r.Shared, parseBool),
		"ttl":           one(&r.TTL, ParseDuration),
		"max_ttl":       optional(&r.MaxTTL, ParseDuration),
		"stale":         optional(&r.Stale, ParseDuration),
	}), func() error {
		if r.Bypass && shapesStoring(r) {
			return errors.New("a bypass stores nothing, so shared, ttl, max_ttl and stale do not apply; remove one or the other")
		}
		return nil
	})
}

func shapesStoring(r *policy.Rule) bool {
	return r.Shared || r.TTL > 0 || r.MaxTTL != nil || r.Stale != nil
}

// checkRules catches one rule that a stray dash has split in two, which would
// apply its actions to the whole site.
func (s *Site) checkRules() error {
	for i := 1; i < len(s.Rules); i++ {
		first, second := &s.Rules[i-1], &s.Rules[i]
		acts := first.Bypass || first.StripCookies || shapesStoring(first)
		if !acts && len(second.Paths)+len(second.Cookies)+len(second.Queries) == 0 {
			return fmt.Errorf(`rule %d has no action and rule %d no matcher; remove the dash between them, or give the second path: "*"`, i, i+1)
		}
	}
	return nil
}

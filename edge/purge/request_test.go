package purge

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
)

func purgeRequest(target string, lines ...string) Request {
	r := Request{Site: "shop", Sent: target, Target: target}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		r.Header = append(r.Header, message.Field{Name: name, Value: message.Trim(value)})
	}
	return r
}

func TestRequestsThatAreUnderstood(t *testing.T) {
	const all, aAndB = "purged all of site shop", "purged tag \"a\"\npurged tag \"b\""
	for _, c := range []struct {
		Request
		want string
	}{
		{purgeRequest("/a_(b)+c*d.png"), `purged url "/a_(b)+c*d.png"`},
		{purgeRequest("/?p=1", "X-Purge-Method: default", "X-Purge-Key: secret", "User-Agent: WordPress"), `purged url "/?p=1"`},
		{purgeRequest("/a*", "X-Purge-Method: exact"), `purged url "/a*"`},
		{purgeRequest("/a", "Soft-Purge: 1"), `soft-purged url "/a"`},
		{purgeRequest("/a", "Soft-Purge: 0"), `purged url "/a"`},
		{purgeRequest("/a", "X-Datadog-Tags: _dd.p.dm=-0"), `purged url "/a"`},
		{purgeRequest(`/v1\.2/.*`), `purged prefix "/v1.2/"`},
		{purgeRequest("/c++/.*"), `purged prefix "/c++/"`},
		{purgeRequest("/c++/*"), `purged prefix "/c++/"`},
		{purgeRequest("/blog/.*"), `purged prefix "/blog/"`},
		{purgeRequest("/blog/?vhp-regex"), `purged prefix "/blog/"`},
		{purgeRequest("/.*", "X-Purge-Method: regex"), `purged prefix "/"`},
		{purgeRequest("/(.*)", "X-Purge-Method: regex"), `purged prefix "/"`},
		{purgeRequest(`/v1.2/a\.b.*`, "X-Purge-Method: regex"), `purged prefix "/v1.2/a.b"`},
		{purgeRequest("/", "Surrogate-Key: a b"), aAndB},
		{purgeRequest("/", "Cache-Tag: a", "Xkey: b"), aAndB},
		{purgeRequest("/", "Surrogate-Key: /wiki/a_(b)"), `purged tag "/wiki/a_(b)"`},
		{purgeRequest("/", "Xkey-Purge: a", "Xkey-Softpurge: b"), "purged tag \"a\"\nsoft-purged tag \"b\""},
		{purgeRequest("/", "Xkey: .*"), all},
		{purgeRequest("/", "X-Purge-Method: tags", "X-Cache-Tags-Pattern: a|b"), aAndB},
		{purgeRequest("/", "X-Magento-Tags-Pattern: ((^|,)a(,|$))|((^|,)b(,|$))"), aAndB},
		{purgeRequest("/", "X-Magento-Tags-Pattern: (^|,)a(,|$)|b"), aAndB},
		{purgeRequest("/", "X-Magento-Tags-Pattern: .*"), all},
	} {
		rules, err := c.Rules()
		if got := Describe(rules); err != nil || got != c.want+"\n" {
			t.Errorf("%s %v = %q, %v; want %q", c.Sent, c.Header, got, err, c.want)
		}
	}
}

func TestRequestsThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		Request
		want string
	}{
		{purgeRequest("/(a|b)/.*", "X-Purge-Method: regex"), "plain path"},
		{purgeRequest(`/.*\.css`, "X-Purge-Method: regex"), "plain path"},
		{purgeRequest("/a", "X-Purge-Method: regex"), "plain path"},
		{purgeRequest("/*.css"), "plain path"},
		{purgeRequest(`/.*\.css$`), "plain path"},
		{purgeRequest("/blog/.+"), "plain path"},
		{purgeRequest("/(blog|news)/.*"), "plain path"},
		{purgeRequest("/*/feed/*"), "plain path"},
		{purgeRequest("/blog/**"), "plain path"},
		{Request{Site: "shop", Sent: "/a?utm_id=1&p=*", Target: "/a?p=*"}, "ignore_query"},
		{purgeRequest("/", "X-Cache-Tags: a|b"), "looks like a pattern"},
		{purgeRequest("/", "Xkey: ^post-[0-9]+$"), "looks like a pattern"},
		{purgeRequest("/", "X-Purge-Surrogate-Key: a"), "not understood"},
		{purgeRequest("/", "X-Purge-Method: ban"), "use default"},
		{purgeRequest("/", "X-Purge-Method: tags"), "there are none"},
		{purgeRequest("/", "Surrogate-Key:"), "empty"},
		{purgeRequest("/", "Surrogate-Key: , ,"), "empty"},
		{purgeRequest("/", "X-Magento-Tags-Pattern:"), "empty"},
		{purgeRequest("/", "Xkey: post-*"), "looks like a pattern"},
		{purgeRequest("/", "X-Cache-Tags: (^|,)(a|b)(,|$)"), "looks like a pattern"},
		{purgeRequest("/", "X-Cache-Tags-Pattern: a|"), "whole tags"},
		{purgeRequest("/", "X-Cache-Tags-Pattern: a b"), "whole tags"},
		{purgeRequest("/", `X-Cache-Tags-Pattern: p-\d`), "whole tags"},
		{purgeRequest("/", "X-Magento-Tags-Pattern: ((^|,)cat_p_.*(,|$))"), "whole tags"},
		{purgeRequest("/", "X-Magento-Tags-Pattern: ((^|,)a(,|$))b"), "whole tags"},
		{purgeRequest("/blog/*", "Surrogate-Key: a"), "both"},
		{purgeRequest("/", "Soft-Purge: maybe"), "1 or 0"},
		{purgeRequest("/", "X-Pool: blue"), "X-Pool: this field"},
		{purgeRequest("/", "X-Purge-Regex: .*"), "X-Purge-Regex: this field"},
		{purgeRequest("/", "Cache-Tags: a"), "Cache-Tags: this field"},
	} {
		if rules, err := c.Rules(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %v = %v, %v; want %q", c.Sent, c.Header, rules, err, c.want)
		}
	}
}

// Whatever is taken for a tag or a prefix, the pattern must match it.
func FuzzPatterns(f *testing.F) {
	for _, seed := range []string{"a|b", `((^|,)a\.b(,|$))|((^|,)c(,|$))`, ".*", "/blog/(.*)", `a\|b`, `a\\|b`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		_, _ = purgeRequest("/", "Xkey: "+pattern).Rules()
		compiled, err := regexp.Compile(message.Trim(pattern))
		for _, r := range []Request{purgeRequest("/", "X-Cache-Tags-Pattern: "+pattern), purgeRequest(pattern, "X-Purge-Method: regex")} {
			rules, refusal := r.Rules()
			if refusal != nil || err != nil {
				continue
			}
			for _, rule := range rules {
				respelt := rule.Kind == Prefix && (strings.ContainsAny(rule.Value+pattern, "%?"))
				if rule.Kind != All && !respelt && !compiled.MatchString(rule.Value) {
					t.Errorf("%q was taken for %v", pattern, rule)
				}
			}
		}
	})
}

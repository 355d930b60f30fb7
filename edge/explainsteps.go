package edge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/edge/match"
	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/message"
)

func explainRequest(x *api.Explanation, r *request) {
	from := ""
	if !r.Client.IsUnspecified() {
		from = " from " + r.Client.String()
		if locate := r.site.Locate; locate != nil {
			from += ", in " + cmp.Or(locate(r.Client.Unmap()), "no known country")
		}
	}
	x.Add("request", "%s %s://%s%s%s", r.Method, r.Scheme, r.Host, r.Target, from)
}

// explainTerms says under what key and rules an admitted request is served.
func explainTerms(x *api.Explanation, r *request) {
	if r.place.Target != r.Target {
		x.Add("stored as", "%s", r.place.Target)
	}
	choice := r.site.ChooseRules(r.Request, r.place.Target)
	x.Rule = choice.Rule + 1
	if choice.Browser >= 0 && choice.Browser != choice.Rule {
		x.Add("rule", "number %d of the site's: %s", choice.Browser+1, actionsOf(&r.site.Rules[choice.Browser]))
	}
	if choice.Rule >= 0 {
		x.Add("rule", "number %d of the site's: %s", x.Rule, actionsOf(&r.site.Rules[choice.Rule]))
	} else if len(r.site.Rules) > 0 && choice.Browser < 0 && choice.Owner < 0 {
		x.Add("rule", "none matches")
	}
	for i, fit := range r.site.MatchingHeaders(r.Request) {
		entry := &r.site.Headers[i]
		parts := slices.Concat(namesOf(entry.Request, " for the origin"), namesOf(entry.Response, " for the client"))
		if fit == match.Doubtful {
			parts = append(parts, "the match is doubtful, so the origin gets none of its values, and the client only those that add protection")
		}
		x.Add("headers", "number %d of the site's: %s", i+1, strings.Join(parts, "; "))
	}
	switch credentials := strings.Join(r.facts.Credentials(), ", "); {
	case r.facts.Pass != policy.None:
	case r.facts.FillsAsGuest():
		x.Add("personal", "because of %s, which the rule's shared leaves out of the fetch", credentials)
	case r.facts.Personal:
		x.Add("personal", "because of %s", credentials)
	}
	explainOrigin(x, r)
}

// namesOf leaves out the values, which may be secrets.
func namesOf(header message.Header, suffix string) []string {
	var names []string
	for _, f := range header {
		names = append(names, f.Name)
	}
	if names == nil {
		return nil
	}
	return []string{strings.Join(names, ", ") + suffix}
}

// actionsOf lists a rule's actions by their keys in the config.
func actionsOf(rule *policy.Rule) string {
	return cmp.Or(strings.NewReplacer(": true", "", ": ", " ").Replace(rule.Actions()), "no action")
}

// explainDelivery delivers resp, and says what that did to its header.
func (e *Edge) explainDelivery(x *api.Explanation, r *request, resp *message.Response) {
	before := resp.Fields + message.Lines(resp.Extra)
	e.deliver(r, resp)
	after := resp.Fields + message.Lines(resp.Extra)

	step, told := "delivery", map[string]bool{"Date": true, policy.StrippedField: true}
	for name := range (after + before).All() {
		switch {
		case told[name] || before.Has(name) == after.Has(name) && before.Join(name) == after.Join(name):
			continue
		case after.Has(name):
			x.Add(step, "sets %s", shownField(name, after.Join(name)))
		default:
			x.Add(step, "removes %s", name)
		}
		step, told[name] = "", true
	}
}

package purge

import "testing"

func TestOnlyAPrefixKeepsAnEmptyQuery(t *testing.T) {
	for _, c := range []struct {
		kind               Kind
		sent, target, want string
	}{
		{URL, "/a?", "/a?", "/a"},
		{URL, "/caf%c3%a9?b=1&utm=2", "/caf%c3%a9?b=1", "/caf%C3%A9?b=1"},
		{Prefix, "/a?", "/a", "/a?"},
		{Prefix, "/a", "/a", "/a"},
		{Prefix, "/café?", "/café?", "/caf%C3%A9?"},
		{Prefix, "/a?b=?", "/a?b=?", "/a?b=?"},
	} {
		if got := TargetRule(c.kind, c.sent, c.target); got != (Rule{Kind: c.kind, Value: c.want}) {
			t.Errorf("TargetRule(%s, %q, %q) = %+v, want the value %q", c.kind, c.sent, c.target, got, c.want)
		}
	}
}

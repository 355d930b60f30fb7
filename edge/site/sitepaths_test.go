package site

import (
	"net/url"
	"testing"

	"github.com/ringcdn/ringcdn/edge/match"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/origin"
)

func TestWhichRedirectsMayBeFollowed(t *testing.T) {
	s := testkit.Value(Compile("cdn.test", []Config{{
		Name: "shop", Origin: origin.Config{URLs: []*url.URL{{Scheme: "http", Host: "app.internal:8080"}}, Host: "www.test:81"},
		Access: []AccessEntry{
			{match.Matcher{Paths: []string{"/staff/*"}}, []Guard{DenyAll{}}},
			{match.Matcher{Paths: []string{"/paid/*"}}, []Guard{scriptedGuard{kind: Signed}}},
		},
	}})).Sites[0]
	for to, want := range map[string]bool{
		"http://app.internal:8080/open":     true,
		"http://app.internal:9000/staff/a":  false,
		"http://App.Internal.:8080/staff/a": false,
		"http://alias.test/staff/a":         false,
		"http://bucket.test/paid/b":         false,
		"http://bucket.test/paid/a?v=2":     false,
		"http://bucket.test/paid/a?v=1":     true,
		"http://bucket.test/blobs/b":        true,
		"http://app.internal:8080/paid/b":   false,
		"http://app.internal:8080/paid/a":   false,
		"https://app.internal:443/paid/b":   false,
		"http://www.test:81/paid/b":         false,
		"https://app.internal/paid/a?v=1":   true,
		"http://app.internal:9000/paid/b":   false,
	} {
		if got := s.mayFollow("/paid/a?v=1", testkit.Value(url.Parse(to))); got != want {
			t.Errorf("a redirect to %s is followed: %t", to, got)
		}
	}
}

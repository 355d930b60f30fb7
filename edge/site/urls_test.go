package site

import (
	"net/url"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/origin"
)

func shop(t testing.TB) *Site {
	set, err := Compile("cdn.test", []Config{{
		Name: "shop", Hosts: []string{"*", "www.test", "alias.test"}, IgnoreQuery: []string{"utm_*"},
		Origin: origin.Config{URLs: []*url.URL{{Scheme: "http", Host: "app.internal"}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return set.Named("shop")
}

func deliveryOf(s *Site, method, scheme, host, target string) delivery {
	req := &message.Request{Method: method, Scheme: scheme, Host: host, Target: target}
	return delivery{&Delivery{Request: req, Target: s.Place(host, target).Target, Ports: Ports{8080, 8443}, Passed: method != "GET"}, s}
}

func TestRedirectFitsItsClient(t *testing.T) {
	s := shop(t)
	for _, c := range []struct{ asked, location, want string }{
		{"GET http alias.test:81 /a", "http://www.test/b", "http://alias.test:81/b"},
		{"GET http alias.test:81 /a", "https://www.test/a", "https://alias.test:8443/a"},
		{"GET https alias.test /a", "http://www.test/a", "http://alias.test:8080/a"},
		{"GET http [::1]:81 /a", "https://" + origin.Unnamed + "/a", "https://[::1]:8443/a"},
		{"GET http alias.test:81 /a", "http://www.test/a", "http://www.test:81/a"},
		{"GET http www.test:81 /a", "//alias.test/b", "http://alias.test:81/b"},
		{"POST http alias.test /a", "http://www.test/b", "http://www.test/b"},
		{"GET http alias.test /a", "http://www.test:9000/b", "http://www.test:9000/b"},
		{"GET http www.test /a?utm_a=1&x=2&utm_b=3", "/b?x=2#f", "/b?x=2&utm_a=1&utm_b=3#f"},
		{"GET http www.test /a?utm_a=1&utm_b=2", "b?utm_a=0", "b?utm_a=0&utm_b=2"},
		{"GET http www.test /a?utm_a=1", "https://www.test/a", "https://www.test:8443/a?utm_a=1"},
		{"GET http alias.test /a?utm_a=1", "http://www.test/a", "http://www.test/a?utm_a=1"},
		{"GET http www.test /a?utm_a=1", "/a", "/a"},
		{"GET http www.test /d/a?utm_a=1", "./a", "./a"},
		{"POST http www.test /a?utm_a=1", "/b", "/b"},
		{"GET http www.test:81 /a?utm_a=1", "http://other.test/b", "http://other.test/b"},
		{"GET http www.test /a?utm_a=1", `/\other.test/b`, `/\other.test/b`},
		{"GET http www.test /a?utm_a=1", "app://open", "app://open"},
	} {
		asked := strings.Fields(c.asked)
		if got := deliveryOf(s, asked[0], asked[1], asked[2], asked[3]).clientURL(c.location, 302); got != c.want {
			t.Errorf("%s: %s became %s, want %s", c.asked, c.location, got, c.want)
		}
	}
}

func TestCookieDomainFitsItsClient(t *testing.T) {
	r := deliveryOf(shop(t), "GET", "http", "a.alias.test:81", "/")
	for cookie, want := range map[string]string{
		"s=1; Domain=app.internal; Secure": "s=1; Secure",
		"s=1;domain=.INTERNAL":             "s=1",
		"s=1; Domain=www.test":             "s=1",
		"s=1; Domain=.alias.test":          "s=1; Domain=.alias.test",
		"s=1; Domain=other.example":        "s=1; Domain=other.example",
		"Domain=app.internal":              "Domain=app.internal",
	} {
		if got := r.clientCookie(cookie); got != want {
			t.Errorf("%s became %s, want %s", cookie, got, want)
		}
	}
}

func TestDroppingFieldsAllocatesNothing(t *testing.T) {
	s := shop(t)
	r := deliveryOf(s, "GET", "http", "www.test", "/")
	var resp message.Response
	allocs := testkit.Allocations(t, 100, func() {
		resp.Reset()
		resp.Status, resp.Fields = 200, "X-Amz-Id-2: a\r\nContent-Location: a.en\r\n"
		resp.Extra = append(resp.Extra, "Xkey: a\r\nAge: 1\r\n"...)
		s.Deliver(r.Delivery, ChoresOf(resp.Fields), &resp)
	})
	if got := string(resp.Fields) + string(resp.Extra); allocs != 0 || got != "Age: 1\r\nContent-Location: a.en\r\n" {
		t.Errorf("%v allocations for %q", allocs, got)
	}
}

func FuzzClientURL(f *testing.F) {
	f.Add("/a?utm_a=1&b", "http://www.test/b?c#d")
	f.Add("/a?utm_a=//x", "../b")
	s := shop(f)
	f.Fuzz(func(t *testing.T, target, location string) {
		before, err := url.Parse(location)
		if err != nil || !strings.HasPrefix(target, "/") {
			return
		}
		got := deliveryOf(s, "GET", "http", "alias.test", target).clientURL(location, 302)
		after, err := url.Parse(got)
		if err != nil || after.Path != before.Path || after.Host != before.Host && (before.Host == "" || s.set.names.Lister(after.Hostname()) == nil) {
			t.Errorf("for %q, %q became %q", target, location, got)
		}
	})
}

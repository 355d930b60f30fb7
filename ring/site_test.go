package ring_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/ring"
)

func TestRouteBy(t *testing.T) {
	site := mustSite(t, "tv", nil, `^/(?:(v/[^/]+)/|other)`)
	for target, want := range map[string]string{
		"/v/caf%c3%a9/1.ts?x": "v/caf%C3%A9",
		"/v/a?x=/":            "/v/a?x=/", // only the path is matched
		"/other?a":            "/other?a", // the group took no part
	} {
		if got := site.Route(target); got != want {
			t.Errorf("Route(%q) = %q, want %q", target, got, want)
		}
	}
	for _, bad := range []string{"(", "^/video/"} {
		if _, err := ring.NewSite("tv", nil, bad); err == nil {
			t.Errorf("route_by %q: no error", bad)
		}
	}
}

func TestSpelling(t *testing.T) {
	for target, want := range map[string]string{
		"/a?": "/a", "/a??": "/a??", "/a?b?": "/a?b?", "/%": "/%", "/%a": "/%a", "/%%4a": "/%%4A", "/%ag": "/%ag",
		"/a b\x7f": "/a%20b%7F", "/%a|": "/%a%7C", "/[a]~": "/[a]~",
	} {
		if got := ring.Spelling(target); got != want {
			t.Errorf("Spelling(%q) = %q, want %q", target, got, want)
		}
	}
}

func TestLabels(t *testing.T) {
	for _, slot := range []ring.Slot{0, 0x0a0f, 0xffff} {
		got, site, hashed := ring.SplitLabel(ring.HashedLabel(slot, "shop"))
		parsed, err := ring.ParseSlot(slot.String())
		if got != slot || site != "shop" || !hashed || parsed != slot || err != nil {
			t.Errorf("slot %v comes back as %v, %q, %v and %v, %v", slot, got, site, hashed, parsed, err)
		}
	}
	for _, label := range []string{"", "shop", "94bf--", "94b--shop", "94bg--shop", "94bf-shop", "94bff--shop"} {
		if _, site, hashed := ring.SplitLabel(label); hashed || site != label {
			t.Errorf("SplitLabel(%q) = %q, %v", label, site, hashed)
		}
	}
	for _, text := range []string{"", "abc", "0abcd", "+abc", "wxyz"} {
		if _, err := ring.ParseSlot(text); err == nil {
			t.Errorf("ParseSlot(%q): no error", text)
		}
	}
}

// FuzzSite holds the paths that avoid copying to the plain definitions.
func FuzzSite(f *testing.F) {
	for _, sent := range []string{"", "?a", "/a?", "/a?&", "/?id&", "/?&id", "/?a&id=1&&b#c", "/?utm_&a", "/?a&id&a", "/%e9 %", strings.Repeat("/x", 200)} {
		f.Add(sent)
	}
	site := mustSite(f, "shop", []string{"utm_*", "id"}, "")
	f.Fuzz(func(t *testing.T, sent string) {
		unfragmented, _, _ := strings.Cut(sent, "#")
		want, query, _ := strings.Cut(unfragmented, "?")
		if want == "" {
			want = "/"
		}
		query = strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(part string) bool {
			return strings.HasPrefix(part, "utm_") || strings.HasPrefix(part+"=", "id=")
		}), "&")
		if query != "" {
			want += "?" + query
		}
		target := site.Target(sent)
		if target != want {
			t.Fatalf("Target(%q) = %q, want %q", sent, target, want)
		}
		spelling := ring.Spelling(target)
		if again := ring.Spelling(spelling); again != spelling {
			t.Errorf("%q is spelled %q, and then %q", target, spelling, again)
		}
		if got, want := site.Slot(target), ring.Slot(xxhash.Sum64String("shop"+spelling)>>48); got != want {
			t.Errorf("Slot(%q) = %v, want %v", target, got, want)
		}
	})
}

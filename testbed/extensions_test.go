package testbed_test

import (
	"strings"
	"testing"
)

// The origin's Age makes each response stale by its own lifetime as it arrives.
func TestMinTTLAndGraceServeOnlyGuestsWhatGuestsFetched(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		const user = "Cookie: id=1"
		for _, folder := range []string{"/min/", "/grace/"} {
			extended := func(target string, headers ...string) bool {
				status := d.get(target, headers...).cacheStatus()
				return strings.Contains(status, "; hit")
			}
			page := d.target(folder + "page")
			d.origin.serve(page, "Cache-Control: max-age=5", "Age: 10", strongTag)
			d.get(page)
			if !extended(page) {
				t.Errorf("%s: a guest's copy is not extended for a guest", page)
			}
			if extended(page, user) {
				t.Errorf("%s: a guest's copy is extended for a user", page)
			}

			fetched := d.target(folder + "fetched-by-a-user")
			d.origin.serve(fetched, "Cache-Control: public, max-age=5", "Age: 10", strongTag)
			d.get(fetched, user)
			if extended(fetched) {
				t.Errorf("%s: a user's copy is extended for a guest", fetched)
			}
		}

		shared := d.target("/shared/page")
		d.origin.serve(shared, "Cache-Control: no-cache")
		d.get(shared, user)
		d.expect(d.get(shared, "Cookie: id=2"), 200, bodyOf(shared), "hit")
		if got := d.origin.requests(shared)[0].Header; got.Get("Cookie") != "" {
			t.Errorf("the origin got %v", got)
		}
	}, withSite("rules: [{path: /min/*, min_ttl: 1h}, {path: /grace/*, grace: 1h}, {min_ttl: 1h, shared: true}]"))
}

// Edges tell each other with this field that a guest stands in for a user.
func TestClientCannotSwitchMinTTLOff(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		const forged = "Ringcdn-Unextended: 1"
		for _, folder := range []string{"/shared/", "/plain/"} {
			page := d.target(folder + "page")
			d.origin.serve(page, "Cache-Control: no-cache")
			for _, sent := range []string{forged, "X: 1", forged, "X: 1"} {
				d.get(page, sent)
			}
			d.expectFetches(page, 1)
		}
	}, withSite("rules: [{path: /shared/*, min_ttl: 1h, shared: true}, {min_ttl: 1h}]"))
}

func TestHotCopyIsExtendedOnlyForGuests(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 2, withFrontEnds(0), withSite("rules: [{min_ttl: 1h}]")), "e1"}
	page := d.targetOwnedBy("e2", "/hot")
	d.origin.serve(page, "Cache-Control: max-age=5", "Age: 10")
	d.awaitHotCopy(page, d.hasBody(bodyOf(page)))
	d.expectFetches(page, 1)
	d.get(page, "Cookie: ann")
	d.expectFetches(page, 2)
}

func TestDiskRemembersThatAUsersCopyIsNotExtended(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withSite("rules: [{min_ttl: 1h}]"))
	d := door{l.testCDN, "e1"}
	for target, sent := range map[string]string{"/guests": "X: 1", "/users": "Cookie: ann"} {
		d.origin.serve(target, "Cache-Control: public, max-age=5", "Age: 10", strongTag)
		d.get(target, sent)
	}
	await(t, "both to be on disk", func() bool { return l.onDisk() == 2 })
	d.stop("e1")
	d.start("e1")
	d.expect(d.get("/guests"), 200, bodyOf("/guests"), "hit")
	d.expect(d.get("/users"), 200, bodyOf("/users"), "fwd-status=304")
}

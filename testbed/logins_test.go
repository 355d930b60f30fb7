package testbed_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// withPasswords writes a password file from "user:password" pairs.
func withPasswords(file string, logins ...string) option {
	var text strings.Builder
	for _, login := range logins {
		user, password, _ := strings.Cut(login, ":")
		fmt.Fprintf(&text, "%s:%s\n", user, testkit.Value(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)))
	}
	return withFile(file, text.String())
}

func loginAs(login string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login))
}

func (c *testCDN) expectNoPasswordAtOrigin(targets ...string) {
	c.t.Helper()
	for _, target := range targets {
		for _, r := range c.origin.requests(target) {
			if r.Header["Authorization"] != nil {
				c.t.Errorf("%s %s: the origin got the password", r.Method, target)
			}
		}
	}
}

func TestAPasswordGuardsASiteThatStillCaches(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		file, open := d.target("/staging/a"), d.target("/open")
		asked := d.get(file)
		d.expectRefusal(asked, 401, "no-password")
		wantMatch(t, "the challenge", asked.Header.Get("Www-Authenticate"), `^Basic realm="demo \w+", charset="UTF-8"$`)
		d.expectFetches(file, 0)
		for _, login := range []string{"ann:one", "ann:one", "bob:two"} {
			resp := d.get(file, loginAs(login))
			d.expect(resp, 200, bodyOf(file), "")
			d.expectFields(login, resp, "Cache-Control: private, max-age=3600")
		}
		d.expectRefusal(d.get(file, loginAs("ann:two")), 401, "wrong-password")
		d.expectRefusal(d.get(file, loginAs("eve:one")), 401, "wrong-password")
		d.expectRefusal(d.get(file, loginAs("ann:one"), "Authorization: Bearer x"), 401, "no-password")
		d.expectFetches(file, 1)
		d.expect(d.do(d.request("POST", d.edge, file, strings.NewReader("form"), loginAs("ann:one"))), 200, bodyOf(file), "")
		d.expectNoPasswordAtOrigin(file)

		d.get(open, "Authorization: Bearer own")
		if got := d.origin.requests(open)[0].Header.Get("Authorization"); got != "Bearer own" {
			t.Errorf("outside the guard, the origin got Authorization %q", got)
		}
		wantMatch(t, "locate", d.run("locate", "--explain", "-H", loginAs("ann:one"), d.url(file)), `password_file admits\n`)
		d.expectNoPasswordAtOrigin(file)
	}, withPasswords("users", "ann:one", "bob:two"), withSite("access: [{path: /staging/*, password_file: users}]"))
}

func TestAPasswordIsKeptFromTheOriginOnUnguardedPaths(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withPasswords("staff", "ann:one"), withPasswords("admins", "ann:two"), withConfig(believeLoopback),
		withSite("access: [{path: /login.php, password_file: staff}, {path: /admin*, password_file: admins}]"))
	cdn.origin.serve("/open", cacheForAnHour)
	// The browser has logged in elsewhere, or before a restart, or from another network.
	for _, edge := range cdn.edges() {
		for _, client := range []string{asStaff, asStranger} {
			for _, login := range []string{"ann:one", "ann:two"} {
				door{cdn, edge}.expect(cdn.getVia(edge, "/open", client, loginAs(login)), 200, bodyOf("/open"), "")
			}
		}
	}
	cdn.expectNoPasswordAtOrigin("/open")
	door{cdn, "e1"}.expectFetches("/open", 1)

	for i, own := range slices.Repeat([]string{"Authorization: Bearer own", loginAs("eve:one"), loginAs("ann:own")}, 2) {
		target := fmt.Sprint("/api/", i)
		door{cdn, "e1"}.expect(cdn.getVia("e1", target, asStaff, own), 200, bodyOf(target), "")
		if got := "Authorization: " + cdn.origin.requests(target)[0].Header.Get("Authorization"); got != own {
			t.Errorf("the origin got %q, want %q", got, own)
		}
	}
}

func TestPasswordsOverEveryProtocolAndAReload(t *testing.T) {
	t.Parallel()
	guard := withSite(`access: [{path: ["/h*", /plain/*], password_file: users}]`)
	cdn := startCDN(t, 2, withTLS(), withPasswords("users", "ann:one", "bob:two"), guard)
	overEveryProtocol(t, cdn, func(t *testing.T, cdn *testCDN, target string) {
		for range 2 {
			if resp := cdn.getVia("e1", target, loginAs("ann:one"), "X-After: 1"); resp.body != bodyOf(target) || cdn.origin.fetches(target) != 1 {
				t.Errorf("%s: status %d, after %d fetches", target, resp.StatusCode, cdn.origin.fetches(target))
			}
			cdn.expectRefusal(cdn.getVia("e1", target), 401, "no-password") // on the same connection
		}
		cdn.expectNoPasswordAtOrigin(target)
	})
	cdn.getVia("e1", "/h", loginAs("bob:two"))
	cdn.reconfigure(withPasswords("users", "ann:new"), guard)
	await(t, "the new password", func() bool { return cdn.getVia("e1", "/h", loginAs("ann:new")).StatusCode == 200 })
	cdn.expectRefusal(cdn.getVia("e1", "/h", loginAs("ann:one")), 401, "wrong-password")
	cdn.expectRefusal(cdn.getVia("e1", "/h", loginAs("bob:two")), 401, "wrong-password")
}

func TestSeveralLoginsMustAllPass(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withPasswords("staff", "ann:one", "bob:two"), withPasswords("admins", "ann:one", "cy:three"), withSite(`
access:
  - {path: /staff/*, password_file: staff}
  - {path: [/staff/admin/*, /admin/*], password_file: admins}
  - {path: /staff/paid/*, auth_url: $ORIGIN/may}`))
	cdn.origin.handle("/may", func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != "bob" || len(r.Header["Authorization"]) != 1 {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	for target, want := range map[string][]int{"/staff/a": {200, 200, 401}, "/staff/admin/a": {200, 401, 401}, "/admin/a": {200, 401, 200}, "/staff/paid/a": {403, 200, 401}} {
		for i, login := range slices.Repeat([]string{"ann:one", "bob:two", "cy:three"}, 2) {
			if got := cdn.getVia("e1", target, loginAs(login)).StatusCode; got != want[i%3] {
				t.Errorf("%s as %s: status %d, want %d", target, login, got, want[i%3])
			}
		}
		cdn.expectNoPasswordAtOrigin(target)
		if cdn.origin.fetches(target) != 1 {
			t.Errorf("%s: %d fetches", target, cdn.origin.fetches(target))
		}
	}
	if a, b := cdn.getVia("e1", "/staff/a").Header.Get("Www-Authenticate"), cdn.getVia("e1", "/admin/a").Header.Get("Www-Authenticate"); a == b {
		t.Errorf("two files share %s, so a browser would keep only one password", a)
	}
}

func TestAFallbackKeepsItsPassword(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		d.origin.handle("*", reply(404, "missing"))
		d.origin.serve("/shell.html", cacheForAnHour)
		guarded, open := d.target("/app/orders"), d.target("/orders")
		for range 3 {
			for _, link := range []string{open, guarded} {
				d.expect(d.get(link, loginAs("ann:one")), 200, bodyOf("/shell.html"), "")
				d.expectRefusal(d.get(link, loginAs("bob:two")), 401, "wrong-password")
				d.expectRefusal(d.get(link), 401, "no-password")
			}
		}
		d.expectFetches("/shell.html", 1)
		d.expectNoPasswordAtOrigin(guarded, "/shell.html")
	}, withPasswords("staff", "ann:one", "bob:two"), withPasswords("admins", "ann:one"),
		withSite("fallback: /shell.html\naccess: [{path: /app/*, password_file: staff}, {path: /shell.html, password_file: admins}]"))
}

func TestGuessersAreTurnedAwayAndOthersLogIn(t *testing.T) {
	t.Parallel()
	hash := testkit.Value(bcrypt.GenerateFromPassword([]byte("one"), 9))
	cdn := startCDN(t, 1, withFile("users", "ann:"+string(hash)), withConfig(believeLoopback), withSite("access: [{password_file: users}]"))
	ctx, leave := context.WithCancel(t.Context())
	var guessers sync.WaitGroup
	defer guessers.Wait()
	defer leave()
	turnedAway := make(chan response, 1)
	for i := range 300 {
		guessers.Go(func() {
			for j := range 100 {
				resp, err := cdn.try(cdn.request("GET", "e1", "/a", nil, asStranger, loginAs(fmt.Sprint("ann:", i, "-", j))).WithContext(ctx))
				if err != nil {
					return
				}
				if resp.StatusCode != http.StatusUnauthorized {
					select {
					case turnedAway <- resp:
					default:
					}
					return
				}
			}
		})
	}
	busy := testkit.Receive(t, turnedAway, "a guess that is turned away")
	cdn.expectRefusal(busy, 429, "passwords-busy")
	door{cdn, "e1"}.expectFields("a 429", busy, "Retry-After: 5")
	if got := cdn.getVia("e1", "/a", asStaff, loginAs("ann:one")).StatusCode; got != 200 {
		t.Errorf("the right password, from another address: status %d", got)
	}
	// The edge knows that password by now, and must still not tell the guesser that it is right.
	brief, stop := context.WithTimeout(ctx, 300*time.Millisecond)
	defer stop()
	if resp, err := cdn.try(cdn.request("GET", "e1", "/a", nil, asStranger, loginAs("ann:one")).WithContext(brief)); err == nil {
		cdn.expectRefusal(resp, 429, "passwords-busy")
	}
	cdn.awaitTrouble(api.PasswordsBusy, "demo", "")
	await(t, "a line in the log", func() bool {
		return strings.Contains(cdn.member("e1").Log(), "more passwords arrive than can be checked")
	})
}

func TestALimitOnPasswordsHoldsOnUnguardedPaths(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withPasswords("staff", "ann:one"), withConfig(believeLoopback),
		withSite("access: [{path: /admin/*, password_file: staff, limit: 2/h}]"))
	d := door{cdn, "e1"}
	cdn.origin.serve("/open", cacheForAnHour)
	get := func(client, login string) response { return cdn.getVia("e1", "/open", client, loginAs(login)) }

	// Cache-Status would show which guess is right.
	d.expect(get(asStranger, "ann:guess1"), 200, bodyOf("/open"), "")
	d.expect(get(asStranger, "ann:guess2"), 200, bodyOf("/open"), "")
	d.expectRefusal(get(asStranger, "ann:one"), 429, "rate-limit")

	// Only a check counts, and not what is remembered or needs none.
	for range 3 {
		for _, login := range []string{"ann:own", "ann:one", "eve:own"} {
			d.expect(get(asStaff, login), 200, bodyOf("/open"), "")
		}
	}
}

package edge_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/ringcdn/ringcdn/edge/login"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

const annsPassword = "Authorization: Basic YW5uOnNlY3JldA==" // ann:secret

// loginHit returns a function that repeats a request which Hit must answer so.
func loginHit(t testing.TB, guards []site.Guard, status int, fields ...string) func() {
	r := newRig(t)
	r.configure(site.Config{Access: []site.AccessEntry{{Guards: guards}}})
	r.origin.set(reply(http.StatusOK, "image", anHour+", public", `Etag: "v1"`)) // it answers for the auth server too
	req := request(http.MethodGet, "/a.png", fields...)
	r.do(t.Context(), req.Clone())
	sent := req.Clone().Header
	var resp message.Response
	return func() {
		req.Header = append(req.Header[:0], sent...)
		resp.Reset()
		if !r.Hit(req, &resp) || resp.Status != status {
			t.Fatalf("status %d, want %d", resp.Status, status)
		}
	}
}

func annsFile() site.Guard {
	hash := testkit.Value(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))
	return site.NewPasswordFile(testkit.Value(login.ParseFile("users", append([]byte("ann:"), hash...))), "shop")
}

func someAuthServer() site.Guard {
	return site.NewAuthServer(&url.URL{Scheme: "http", Host: "auth.test", Path: "/may"})
}

func TestKnownLoginsAllocateNothing(t *testing.T) {
	for name, hit := range map[string]func(){
		"a known password": loginHit(t, []site.Guard{annsFile()}, http.StatusOK, annsPassword, "Accept: */*"),
		"no password":      loginHit(t, []site.Guard{annsFile()}, http.StatusUnauthorized),
		"a kept answer":    loginHit(t, []site.Guard{someAuthServer()}, http.StatusOK, "Cookie: s="+strings.Repeat("x", 4000)),
	} {
		if allocs := testkit.Allocations(t, 100, hit); allocs > 0 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
}

func BenchmarkLogins(b *testing.B) {
	for name, hit := range map[string]func(){
		"plain":    loginHit(b, nil, http.StatusOK),
		"password": loginHit(b, []site.Guard{annsFile()}, http.StatusOK, annsPassword),
		"answer":   loginHit(b, []site.Guard{someAuthServer()}, http.StatusOK, "Cookie: s=1"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				hit()
			}
		})
	}
}

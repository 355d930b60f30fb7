package testbed_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// throughEveryPath runs a story at the owner, through another edge, and from a
// region that fetches by way of the shield. The door's targets belong to e1.
func throughEveryPath(t *testing.T, story func(t *testing.T, d door), options ...option) {
	t.Parallel()
	cdn := startCDN(t, 3, append(options, withRegions(2))...)
	for edge, name := range map[string]string{"e1": "owner", "e2": "shielded", "e3": "forwarded"} {
		t.Run(name, func(t *testing.T) { story(t, door{cdn.in(t), edge}) })
	}
}

// byUser answers with what h makes of the request's credentials, "" for a guest.
func byUser(h func(user string) http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { h(userOf(r))(w, r) }
}

func userOf(r *http.Request) string {
	return r.Header.Get("Cookie") + r.Header.Get("X-Api-Key") + r.Header.Get("Authorization")
}

// guestFetches counts the requests for target that had no credentials.
func (o *scriptedOrigin) guestFetches(target string) (n int) {
	for _, r := range o.requests(target) {
		if userOf(r) == "" {
			n++
		}
	}
	return n
}

func TestFileBehindALoginStaysThere(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for _, field := range []string{"Cookie", "X-Api-Key", "Authorization"} {
			for i, ask := range []struct{ method, field string }{{"GET", "Accept: */*"}, {"HEAD", "Accept: */*"}, {"GET", "Range: bytes=0-9"}} {
				for _, size := range []int{100, 100_000, 3 << 19} {
					target, photo := d.target(fmt.Sprint("/photo", field, i, "-", size)), randomText("photo", size)
					d.origin.handle(target, byUser(func(user string) http.HandlerFunc {
						if user != "good" {
							return reply(401, "log in")
						}
						return content([]byte(photo), cacheForAnHour+", must-revalidate", strongTag)
					}))
					if resp := d.do(d.ask(ask.method, target, field+": good", ask.field)); resp.StatusCode/100 != 2 {
						t.Errorf("%s: its owner got %d", target, resp.StatusCode)
					}
					d.expect(d.get(target), 401, "log in", "")
					d.expect(d.get(target, field+": bad"), 401, "log in", "")
					d.expect(d.get(target, field+": good"), 200, photo, "")
				}
			}
		}
	})
}

func TestPublicFileCostsTwoRequestsThoughEveryVisitorHasACookie(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		small, large := randomText("logo", 3000), randomText("film", 3<<19)
		for i, c := range []struct {
			body   string
			origin http.HandlerFunc
		}{
			{"", content(nil, cacheForAnHour)},
			{small, content([]byte(small), cacheForAnHour, strongTag)},
			{small, reply(200, small, cacheForAnHour)},
			{large[:1<<20], reply(200, large[:1<<20], cacheForAnHour)},
			{large, content([]byte(large), cacheForAnHour, strongTag)},
			{large, content([]byte(large), cacheForAnHour, longAgo)},
			{large, reply(200, large, cacheForAnHour)},
		} {
			target, answer := d.target(fmt.Sprint("/public", i)), newLatch()
			d.origin.handle(target, answer.before(c.origin))
			visitor := func(i int) *http.Request { return d.ask("GET", target, fmt.Sprint("Cookie: visitor=", i)) }
			for _, resp := range d.crowd(6, visitor, answer.open) {
				d.expect(resp, 200, c.body, "")
			}
			d.expect(d.do(visitor(7)), 200, c.body, "")
			d.expect(d.get(target), 200, c.body, "hit")
			d.expectFetches(target, 2)
		}
	})
}

func TestOnlyTheGuestsHeaderIsShared(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for _, size := range []int{10, 3 << 19} {
			target, body := d.target(fmt.Sprint("/greeting", size)), randomBytes("greeting", size)
			d.origin.handle(target, byUser(func(user string) http.HandlerFunc {
				return content(body, cacheForAnHour, strongTag, "X-Hello: "+user)
			}))
			d.get(target, "Cookie: first")
			if got := d.get(target, "Cookie: second").Header.Get("X-Hello"); got != "" {
				t.Errorf("the second visitor was greeted as %q", got)
			}
		}
	})
}

func TestPageThatDiffersForAGuestIsStoredForNeither(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, page := range []func(user string) http.HandlerFunc{
			func(user string) http.HandlerFunc { return content([]byte("page of "+user), cacheForAnHour, strongTag) },
			func(user string) http.HandlerFunc { return reply(200, "page of "+user, cacheForAnHour) },
			func(user string) http.HandlerFunc {
				if user == "" {
					return reply(302, "", cacheForAnHour, "Location: /login")
				}
				return reply(200, "page of "+user, cacheForAnHour)
			},
		} {
			target := d.target(fmt.Sprint("/mine", i))
			d.origin.handle(target, byUser(page))
			for user := range 6 {
				d.expect(d.get(target, fmt.Sprint("Cookie: u=", user)), 200, fmt.Sprint("page of u=", user), "")
			}
			if got := d.origin.guestFetches(target); got != 1 {
				t.Errorf("the edge asked as a guest %d times, want once", got)
			}
		}
	})
}

func TestPersonalResponseStreamsWhileItIsCompared(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target, rest := d.target("/stream"), newLatch()
		d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
			sendPart(w, r, "start ", cacheForAnHour)
			rest.wait(r)
			_, _ = io.WriteString(w, "end")
		})
		first := d.open(d.ask("GET", target, "Cookie: a"))
		_, err := io.ReadFull(first.Body, make([]byte, len("start ")))
		must(t, err)
		must(t, first.Body.Close())
		rest.open()
		d.expect(d.get(target, "Cookie: b"), 200, "start end", "")
		d.expectFetches(target, 2)
	})
}

func TestGuestsCopyIsValidatedAndCompletedAsAGuest(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		film := randomText("film", 3<<20)
		for _, user := range []string{"Cookie: a=b", "Authorization: Bearer c"} {
			page, video := d.target("/page"+user[:4]), d.target("/video"+user[:4])
			d.origin.serve(page, "Cache-Control: max-age=60", alreadyOld, strongTag)
			d.get(page)
			d.origin.serve(page, cacheForAnHour, strongTag, "Set-Cookie: session=guest")
			resp := d.get(page, user)
			d.expect(resp, 200, bodyOf(page), "fwd-status=304")
			if resp.Header.Get("Set-Cookie") != "" {
				t.Error("the user was given the guest's cookie")
			}

			d.origin.serveBody(video, []byte(film), cacheForAnHour, strongTag)
			d.get(video, "Range: bytes=0-9")
			d.expect(d.get(video, user), 200, film, "")
			for _, target := range []string{page, video} {
				d.expectFetches(target, d.origin.guestFetches(target))
			}
		}
	})
}

func TestUserGetsAPageThatHasMovedBehindTheLogin(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target := d.target("/withdrawn")
		d.origin.serve(target, "Cache-Control: max-age=60", alreadyOld, strongTag)
		d.get(target)
		d.origin.handle(target, byUser(func(user string) http.HandlerFunc {
			if user == "" {
				return reply(403, "members only", "Set-Cookie: session=guest")
			}
			return content([]byte("for members"), cacheForAnHour, strongTag)
		}))
		d.expect(d.get(target, "Cookie: member"), 200, "for members", "")
		d.expect(d.get(target), 403, "members only", "")
	})
}

func TestPersonalValidationAddsNothingToASharedHeader(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target := d.target("/shared")
		d.origin.serve(target, "Cache-Control: public, max-age=60", alreadyOld, strongTag)
		d.get(target)
		d.origin.handle(target, byUser(func(user string) http.HandlerFunc { return reply(304, "", strongTag, "X-Hello: "+user) }))
		d.expect(d.get(target, "Cookie: first"), 200, bodyOf(target), "")
		if got := d.get(target).Header.Get("X-Hello"); got != "" {
			t.Errorf("a guest was greeted as %q", got)
		}
	})
}

func TestSharedRuleFillsAsAGuest(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, user := range []string{"Cookie: stats=1", "Authorization: Basic YTpi", "X-Api-Key: 1"} {
			post := d.target(fmt.Sprint("/post", i))
			d.origin.handle(post, byUser(func(user string) http.HandlerFunc { return reply(200, "seen by "+user) }))
			d.expect(d.get(post, user), 200, "seen by ", "stored")
			d.expect(d.get(post, user), 200, "seen by ", "hit")

			// What a guest's answer cannot stand in for is asked for as it was sent.
			for j, field := range []string{"Cache-Control: private", "Set-Cookie: id=1", "Vary: Cookie, Authorization, X-Api-Key"} {
				own := d.target(fmt.Sprint("/own", i, "-", j))
				d.origin.handle(own, byUser(func(user string) http.HandlerFunc { return reply(200, "seen by "+user, field) }))
				_, value, _ := strings.Cut(user, ": ")
				for range 3 {
					d.expect(d.get(own, user), 200, "seen by "+value, "")
				}
				d.expectFetches(own, 4)
			}
		}
		locked := d.target("/locked")
		d.origin.handle(locked, byUser(func(user string) http.HandlerFunc { return reply(200, "seen by "+user) }))
		for _, cookie := range []string{"unlock_1=y", "unlock.1=y", "unlock 1=y", "unlock[1=y"} {
			d.expect(d.get(locked, "Cookie: "+cookie), 200, "seen by "+cookie, "detail=rule")
		}
	}, withSite(`rules: [{cookie: unlock_*, bypass: true}, {path: "*", ttl: 5m, shared: true}]`))
}

func TestOriginsOwnRulesHoldWhereItGivesNoLifetime(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, validator := range []string{longAgo, strongTag} {
			target := d.target(fmt.Sprint("/office", i))
			d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
				if r.Referer() != "ours" {
					reply(403, "no")(w, r)
					return
				}
				content([]byte("page"), validator)(w, r)
			})
			d.expect(d.get(target, "Referer: ours"), 200, "page", "stored")
			d.expect(d.get(target, "Referer: ours"), 200, "page", "fwd-status=304")
			d.expect(d.get(target, "Referer: theirs"), 403, "no", "")

			d.origin.serveBody(target, []byte("old"), longAgo, strongTag)
			d.get(target)
			d.origin.serveBody(target, []byte("new"), longAgo, `Etag: "v2"`)
			d.expect(d.get(target), 200, "new", "")
		}
	})
}

func TestMisspeltProhibitionStillForbids(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, fields := range [][]string{
			{"Cache-Control: no-cache; private; no-store"}, {"Cache-Control: private; max-age=600"}, {"Cache-Control: no-store no-cache"},
			{"Cache-Control: max-age=600 no-cache"}, {`Cache-Control: "private"`}, {cacheForAnHour, "CDN-Cache-Control: Private"},
			{cacheForAnHour, "Surrogate-Control: no-store"},
			{"Expires: Fri, 01 Jan 2100 0:00:00 GMT"}, {"Expires: Fri, 01 Jan 2100 00:00:00 GMT", "Expires: 0"},
		} {
			var n atomic.Int64
			target := d.target(fmt.Sprint("/misspelt", i))
			d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) { reply(200, fmt.Sprint(n.Add(1)), fields...)(w, r) })
			if first, second := d.get(target), d.get(target); first.body == second.body {
				t.Errorf("a response with %q was served twice", fields)
			}
		}
	}, withSite("rules: [{ttl: 1h}]"))
}

func TestDeletedPageGoesThoughEveryVisitorHasACookie(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, c := range []struct {
			caching string
			status  int
		}{
			{"public, max-age=60", 404}, {"max-age=60", 410}, {"max-age=60, stale-while-revalidate=99999", 404},
			{"s-maxage=60, stale-while-revalidate=99999", 404}, {"s-maxage=60, stale-while-revalidate=99999", 403},
		} {
			target := d.target(fmt.Sprint("/deleted", i))
			d.origin.handle(target, reply(200, "page", "Cache-Control: "+c.caching, alreadyOld))
			d.get(target)
			d.origin.handle(target, reply(c.status, "gone"))
			await(t, fmt.Sprint("the page to go: ", c), func() bool {
				return d.get(target, "Cookie: stats=1").StatusCode == c.status && d.origin.guestFetches(target) > 1
			})
			await(t, fmt.Sprint("the page not to cover for the origin: ", c), func() bool {
				d.origin.handle(target, reply(c.status, "gone"))
				d.get(target, "Cookie: stats=1")
				d.origin.handle(target, reply(503, "down"))
				return d.get(target, "Cookie: stats=1").StatusCode == 503
			})
		}
	})
}

func TestPageThatWasLastSeenDeletedDoesNotCoverForAnOriginThatThenFails(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target := d.target("/deleted")
		d.origin.handle(target, reply(200, "page", "Cache-Control: public, max-age=60", alreadyOld))
		d.get(target)
		d.origin.handle(target, byUser(func(user string) http.HandlerFunc {
			if user != "" {
				return reply(404, "gone")
			}
			return reply(503, "down")
		}))
		await(t, "the page not to cover for the origin", func() bool {
			return d.get(target, "Cookie: stats=1").StatusCode == 404 && d.get(target).StatusCode == 503
		})
	})
}

func TestOneUsersNotFoundRemovesNothingThatGuestsGet(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target := d.target("/profile")
		d.origin.handle(target, byUser(func(user string) http.HandlerFunc {
			if user != "" {
				return reply(404, "blocked")
			}
			return content([]byte("profile"), strongTag)
		}))
		d.get(target)
		began := time.Now()
		for range 20 {
			d.expect(d.get(target, "Cookie: blocked=1"), 404, "blocked", "")
		}
		d.expect(d.get(target), 200, "profile", "hit")
		if got, most := d.origin.guestFetches(target), 3+int(time.Since(began).Seconds()); got > most {
			t.Errorf("%d requests as a guest, want at most %d", got, most)
		}
	}, withSite("rules: [{ttl: 1h}]"))
}

func TestExplainGivesARuleThatWorks(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1), "e1"}
	for _, c := range []struct{ target, field string }{
		{"/a/app.css?v=1", "Cookie: a=b"}, {"/about", "Accept: */*"}, {"/caf%C3%A9", "Cookie: a=b"},
	} {
		d.reconfigure()
		d.origin.serve(c.target, longAgo)
		_, rule, found := strings.Cut(d.run("locate", "--explain", "-H", c.field, d.url(c.target)), "- {")
		if !found {
			t.Fatalf("%s: no rule is offered", c.target)
		}
		rule, _, _ = strings.Cut(rule, "\n")
		d.reconfigure(withSite("rules:\n  - {" + rule))
		d.get(c.target, c.field)
		d.expect(d.get(c.target, c.field), 200, bodyOf(c.target), "hit")
	}
}

func TestOneUsersBlockNeverCompletesAFileForAll(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, c := range []struct {
			first, user string
			fields      []string
		}{
			{"Cookie: other", "Cookie: own", []string{"Cache-Control: private", "Vary: Cookie"}},
			{"Accept: */*", "X-User: own", []string{"Cache-Control: no-store"}},
			{"Accept: */*", "X-User: own", []string{cacheForAnHour, "Vary: X-User"}},
			{"Accept: */*", "X-User: own", []string{cacheForAnHour, "Set-Cookie: a=b"}},
		} {
			target := d.target(fmt.Sprint("/book", i))
			d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
				fill, fields := "p", []string{cacheForAnHour + ", public"}
				if userOf(r)+r.Header.Get("X-User") == "own" {
					fill, fields = "u", c.fields
				}
				content([]byte(strings.Repeat(fill, 2<<20)), append(fields, longAgo)...)(w, r)
			})
			d.get(target, c.first, "Range: bytes=0-1048575")
			d.get(target, c.user, "Range: bytes=1048576-")
			d.expect(d.get(target, "Range: bytes=1048576-1048579"), 206, "pppp", "")
		}
	})
}

func TestValidationNeverWidensWhoGetsAPage(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for _, field := range []string{"Cookie", "X-User"} {
			target := d.target("/me" + field)
			d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("If-None-Match") != "" {
					reply(304, "", strongTag, "Vary: Accept-Encoding")(w, r)
					return
				}
				reply(200, "page of "+r.Header.Get(field), "Cache-Control: s-maxage=60", alreadyOld, strongTag, "Vary: "+field)(w, r)
			})
			for _, user := range []string{"a", "a", "b"} {
				d.expect(d.get(target, field+": "+user), 200, "page of "+user, "")
			}
		}
	})
}

func TestOriginWithOneWorkerIsNotDeadlockedByTheGuest(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1), "e1"}
	var worker sync.Mutex
	film := randomText("film", 24<<20) // more than the sockets hold
	d.origin.handle("/film", func(w http.ResponseWriter, r *http.Request) {
		worker.Lock()
		defer worker.Unlock()
		content([]byte(film), cacheForAnHour, strongTag)(w, r)
	})
	d.expect(d.get("/film", "Cookie: u=1"), 200, film, "")
	d.expect(d.get("/film", "Cookie: u=2"), 200, film, "")
	d.expectFetches("/film", 2)
}

func TestPassingTroubleDoesNotStopASharedRule(t *testing.T) {
	t.Parallel()
	d, answer := door{startCDN(t, 1, withSite(`rules: [{ttl: 5m, shared: true}]`)), "e1"}, newLatch()
	d.origin.handle("/purged", answer.before(reply(200, "page")))
	d.crowd(1, func(int) *http.Request { return d.ask("GET", "/purged", "Cookie: a") }, func() {
		await(t, "the fill", func() bool { return d.origin.fetches("/purged") == 1 })
		d.run("purge", d.url("/purged"))
		answer.open()
	})
	d.origin.handle("/forced", reply(200, "page"))
	d.get("/forced", "Cookie: a", "Cache-Control: no-store")
	for _, target := range []string{"/purged", "/forced"} {
		d.get(target, "Cookie: b")
		d.expect(d.get(target, "Cookie: c"), 200, "page", "hit")
	}
}

func TestFileBehindAFollowedRedirectIsCachedForVisitorsWithCookies(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		public, own, file := d.target("/latest"), d.target("/mine"), d.target("/file")
		d.origin.handle(public, reply(302, "", "Location: "+file))
		d.origin.serve(file, cacheForAnHour+", public", strongTag)
		d.origin.handle(own, byUser(func(user string) http.HandlerFunc { return reply(302, "", "Location: /of/"+user) }))
		for user := range 4 {
			d.expect(d.get(public, fmt.Sprint("Cookie: ", user)), 200, bodyOf(file), "")
			d.origin.serve(fmt.Sprint("/of/", user), cacheForAnHour+", public")
			d.expect(d.get(own, fmt.Sprint("Cookie: ", user)), 200, bodyOf(fmt.Sprint("/of/", user)), "")
		}
		d.expectFetches(file, 2)
	}, withSite("follow_redirects: 1"))
}

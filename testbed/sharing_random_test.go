package testbed_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
)

var sharingSeed = flag.Uint64("sharing.seed", 1, "the seed of the random run of users")

// moodyPage is a page that personalises, refuses and changes as its dice say.
// Each answer names its user, in the header and all through the body, and says
// there whether it was marked for shared caches.
type moodyPage struct {
	mu      sync.Mutex
	dice    *rand.Rand
	version int
	mood    mood
}

type mood struct {
	fields      []string
	marked      bool
	size        int
	personal    bool // the body names the user
	guestStatus int
	chunked     bool
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func newMood(dice *rand.Rand) mood {
	m := mood{
		size: pick(dice, 60, 60, 60, 50_000, 50_000, 1_200_000), personal: dice.IntN(3) > 0,
		guestStatus: pick(dice, 200, 200, 200, 401, 302, 404), chunked: dice.IntN(4) == 0,
	}
	marks := []string{"Cache-Control: public, max-age=60", "Cache-Control: s-maxage=60", "CDN-Cache-Control: max-age=60", "Surrogate-Control: max-age=60"}
	caching := pick(dice, "", "Cache-Control: max-age=60", "Cache-Control: max-age=60", "Cache-Control: max-age=60, must-revalidate",
		"Cache-Control: max-age=60, stale-while-revalidate=600", "Cache-Control: max-age=0, stale-if-error=600", "Cache-Control: no-cache",
		"Expires: Fri, 01 Jan 2100 00:00:00 GMT", "Cache-Control: private, max-age=60", "Cache-Control: public; no-store", pick(dice, marks...))
	for _, mark := range marks {
		m.marked = m.marked || mark == caching
	}
	for _, field := range []string{
		caching, pick(dice, "", alreadyOld), pick(dice, "", longAgo),
		pick(dice, "", "", "", "Vary: Cookie", "Vary: Accept-Encoding", "Vary: Authorization", "Vary: X-Api-Key"),
	} {
		if field != "" {
			m.fields = append(m.fields, field)
		}
	}
	return m
}

func (p *moodyPage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	if p.version == 0 || p.dice.IntN(12) == 0 {
		p.version, p.mood = p.version+1, newMood(p.dice)
	}
	m, version, trouble := p.mood, p.version, p.dice.IntN(25)
	p.mu.Unlock()

	reader := "<anyone>"
	if user := userOf(r); user != "" && !m.marked {
		reader = "<" + user + ">"
	}
	// The tag is the same for all users, as one made from a template's date is.
	fields := append([]string{"X-For: " + reader, fmt.Sprintf(`Etag: "%d"`, version)}, m.fields...)
	switch {
	case trouble == 0:
		reply(503, reader, "X-For: "+reader)(w, r)
	case trouble == 1:
		reply(403, reader, fields...)(w, r)
	case userOf(r) == "" && m.guestStatus != 200:
		reply(m.guestStatus, reader, fields...)(w, r)
	default:
		if !m.personal {
			reader = "<anyone>"
		}
		body := strings.Repeat(fmt.Sprintf("%-30s", reader), m.size/30)
		if m.chunked {
			reply(200, body, fields...)(w, r)
		} else {
			content([]byte(body), fields...)(w, r)
		}
	}
}

func TestNoUserEverGetsAnothersResponse(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 4, withRegions(2), withConfig("cache: {memory: 24MiB}"),
		withSite("rules: [{path: /shared/*, shared: true, ttl: 1m}, {path: /ttl/*, ttl: 1m, stale: 1h}]"))
	var targets []string
	for i := range 24 {
		target := fmt.Sprint([]string{"/plain/", "/plain/", "/shared/", "/ttl/"}[i%4], i)
		targets = append(targets, target)
		cdn.origin.handle(target, (&moodyPage{dice: rand.New(rand.NewPCG(*sharingSeed, uint64(i)))}).ServeHTTP)
	}

	var browsing sync.WaitGroup
	for i, credentials := range [][]string{
		{}, {}, {"Cookie: user-a"}, {"Cookie: user-b"}, {"Cookie: user-c", "X-Api-Key: 1"}, {"Cookie: user-c", "X-Api-Key: 2"},
		{"X-Api-Key: user-d"}, {"Authorization: user-e"}, {"Authorization: user-f", "Cookie: user-g"},
	} {
		dice := rand.New(rand.NewPCG(*sharingSeed, uint64(100+i)))
		own := strings.NewReplacer("<anyone>", "", "<"+userOf(&http.Request{Header: headerOf(credentials...)})+">", "")
		browsing.Go(func() {
			for range 300 {
				extra := pick(dice, "Accept: */*", "Accept: */*", "Accept-Encoding: gzip", "Range: bytes=0-59", "Range: bytes=1080000-", `If-None-Match: "1"`)
				req := cdn.request(pick(dice, "GET", "GET", "GET", "HEAD"), pick(dice, "e1", "e2", "e3", "e4"), pick(dice, targets...), nil,
					append([]string{extra}, credentials...)...)
				resp, _ := cdn.try(req) // a body may be cut when the page changes
				if resp.Response == nil {
					continue
				}
				others := own.Replace(resp.Header.Get("X-For") + resp.body)
				if at := strings.Index(others, "<user"); at >= 0 && strings.Contains(others[at:], ">") {
					t.Errorf("%s %s with %v got %.30q by %s, with %v", req.Method, req.URL.Opaque, req.Header, others[at:], resp.cacheStatus(), resp.Header)
					return
				}
			}
		})
	}
	browsing.Wait()
	if asked := cdn.origin.allFetches(); asked >= 9*300 {
		t.Errorf("the origin was asked %d times, so the run shared nothing", asked)
	}
}

package certs

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestRenewFindsTheCertificatesOfAName(t *testing.T) {
	config := Config{
		Zone: zone, ACME: &ACME{Directory: noCA},
		Certificates: []*tls.Certificate{loaded(t, certstest.Valid(t, "own.blog.test"))},
		Sites:        []Site{{"shop", []string{"shop.test", "a." + zone}}, {"blog", []string{"*.blog.test", "own.blog.test"}}},
	}
	for name, want := range map[string]string{
		"":                   "[*.cdn.test shop.test *.blog.test]",
		"Shop.Test.":         "[shop.test]",
		"shop":               "[*.cdn.test shop.test]",
		zone:                 "[*.cdn.test]",
		"94bf--shop." + zone: "[*.cdn.test]",
		"x.blog.test":        "[*.blog.test]",
		"own.blog.test":      "replace its files",
		"other.test":         "there are *.cdn.test, shop.test, *.blog.test",
	} {
		if got := fmt.Sprint(config.subjectsFor(name)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
}

func TestRenewalEndsOnlyOnceEveryEdgeHasTheCertificate(t *testing.T) {
	c := newCluster(t, Config{ACME: &ACME{Directory: noCA}})
	orderer, other := c.open("e1"), c.open("e2") // neither is started, so only Renew shares
	renewals := testkit.Value(orderer.Renew(api.RenewQuery{}))
	cert := issued(t, noCA, certstest.Valid(t, "*."+zone, zone))
	orderer.merge(state{Certificates: []certificate{cert}, Attempts: []attempt{attempt{key: cert.key}.succeeded(time.Now(), time.Hour)}})

	renewals = testkit.Value(orderer.Renew(api.RenewQuery{Order: renewals}))
	if held := other.snapshot().certificate(cert.key) != nil; renewals[0].Expires.IsZero() || !held {
		t.Errorf("the outcome is %+v, and the other edge has the certificate: %t", renewals, held)
	}
}

func TestCAWithAnUnknownRootIsReportedWithTheRemedy(t *testing.T) {
	ca := httptest.NewUnstartedServer(http.NotFoundHandler())
	ca.Config.ErrorLog = log.New(io.Discard, "", 0)
	ca.StartTLS()
	t.Cleanup(ca.Close)
	c := newCluster(t, Config{ACME: &ACME{Directory: ca.URL}})
	c.start("e1", "ns1")
	c.awaitTrouble("e1", "tls.acme.ca_file")
}

func TestCAThatUrgesEveryRenewalIsAskedEverLater(t *testing.T) {
	for _, within := range []time.Duration{-time.Hour, time.Second, 30 * time.Minute} {
		var a advice
		var info acme.RenewalInfo
		start, orders := time.Now(), 0
		for now := start; now.Before(start.Add(24 * time.Hour)); orders++ {
			a = a.replaced(fmt.Sprint(orders), now, defaultTiming().advice)
			now, info.SuggestedWindow.End = a.next, start
			a = a.heard(info, now.Add(within), now.Add(minReorder))
			now = now.Add(max(within, 0))
		}
		if orders > 10 {
			t.Errorf("told each time to renew in %v: %d orders in a day", within, orders)
		}
	}
}

func TestTimeIsDrawnOnceForEachWindow(t *testing.T) {
	now := time.Now()
	var info acme.RenewalInfo
	info.SuggestedWindow.End = now.Add(9 * time.Hour)
	a := advice{}.heard(info, now.Add(5*time.Hour), now).heard(info, now.Add(time.Hour), now)
	if got := a.renew.Sub(now); got != 5*time.Hour {
		t.Errorf("renewal in %v, want 5h", got)
	}
}

func FuzzRetryAfter(f *testing.F) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	known := map[string]time.Duration{
		"120": 2 * time.Minute, "99999999999999999999999": maxRetryAfter, "-1": 0,
		"Tue, 01 Jan 2030 01:00:00 GMT": time.Hour, "Mon, 01 Jan 2029 01:00:00 GMT": 0,
	}
	for text := range known {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, _ := parseRetryAfter(text, now)
		if want, ok := known[text]; ok && got != want || got < 0 || got > maxRetryAfter {
			t.Errorf("%q: got %v", text, got)
		}
	})
}

package config

import (
	"strings"
	"testing"
)

func TestURLMayUseAnyOfASitesNames(t *testing.T) {
	c := mustParse(t, everything)
	for raw, want := range map[string]string{
		"https://shop.cdn.example.com/img/a.png":          "https://94bf--shop.cdn.example.com/img/a.png",
		"http://0000--shop.cdn.example.com:81/img/a.png":  "http://94bf--shop.cdn.example.com:81/img/a.png",
		"HTTP://WWW.Example.com./img/a.png?utm_a=1#top\r": "http://94bf--shop.cdn.example.com/img/a.png?utm_a=1#top",
		"example.com/img/a.png":                           "https://94bf--shop.cdn.example.com/img/a.png",
		"//example.com/img/a.png":                         "https://94bf--shop.cdn.example.com/img/a.png",
	} {
		if u, err := c.ParseURL(raw); err != nil || u.Hashed != want || u.Site != "shop" || u.Target != "/img/a.png" {
			t.Errorf("ParseURL(%q) = %+v, %v; want %s", raw, u, err, want)
		}
	}
}

func TestURLIsNeverRespelled(t *testing.T) {
	c := mustParse(t, minimal)
	for rest, want := range map[string]string{"": "/", "?a=http://b": "/?a=http://b", "/100%": "/100%", "//a%2fb|c?": "//a%2fb|c?"} {
		if u, err := c.ParseURL("shop.cdn.example.com" + rest); err != nil || u.Target != want || u.Scheme != "http" {
			t.Errorf("after the host, %q gives %+v, %v; want the target %q", rest, u, err, want)
		}
	}
}

func TestURLOfNoSiteIsRefusedUnlessOneTakesAnyName(t *testing.T) {
	c := mustParse(t, minimal)
	for raw, want := range map[string]string{
		"/a.png":                          "need a URL with a site's host name",
		"ftp://shop.cdn.example.com/":     "need a URL",
		"http://shop.cdn.example.com:x/":  "need a URL",
		"http://blog.cdn.example.com/":    "SITE one of shop",
		"http://shopcdn.example.com/":     "no site",
		"http://a.shop.cdn.example.com/a": "no site",
	} {
		if _, err := c.ParseURL(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseURL(%q): %v, want %q", raw, err, want)
		}
	}
	if u, err := mustParse(t, minimal+"    hosts: '*'").ParseURL("http://[::1]:8080/a"); err != nil || u.Site != "shop" {
		t.Errorf("with hosts: *, got %+v, %v", u, err)
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("https://www.example.com:8443/video/a/b.ts?utm_x=1&c#d")
	f.Add("[::1]?a://b")
	c, err := Parse("f", []byte(strings.Replace(everything, "[www.example.com]", "[www.example.com, '*']", 1)))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := c.ParseURL(raw)
		if err != nil {
			return
		}
		if again, err := c.ParseURL(u.Hashed); err != nil || again.Hashed != u.Hashed || again.Target != u.Target {
			t.Fatalf("%q gives %+v, whose hashed form gives %+v, %v", raw, u, again, err)
		}
	})
}

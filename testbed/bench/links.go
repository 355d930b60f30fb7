package main

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/signedlink"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	linkKey   = "0123456789abcdef0123456789abcdef"
	linkCount = 10_000
)

func linkRows() []row {
	return []row{{"signed", "hits of 1 KiB by 10,000 signed links; nginx with secure_link", inArena((*arena).raceLinks)}}
}

func (a *arena) raceLinks() error {
	keyFile := filepath.Join(a.dir, "link.key")
	if err := os.WriteFile(keyFile, []byte(linkKey), 0o600); err != nil {
		return err
	}
	edge, err := a.startEdges("ringcdn", testbed.Options{Site: fmt.Sprintf("access: [{signed: %q}]", keyFile)})
	if err != nil {
		return err
	}
	ours, err := a.enterWithLinks(edge, edgeLink)
	if err != nil {
		return err
	}
	entrants := []entrant{ours}
	for _, noPush := range []string{"off", "on"} {
		// Without the module, nginx refuses this config and says so.
		peer, err := a.startPeer("nginx, tcp_nopush "+noPush, "nginx-links.conf", []string{"@NOPUSH@", noPush, "@LINK_KEY@", linkKey}, nginxCommand)
		if err != nil {
			return err
		}
		theirs, err := a.enterWithLinks(peer, nginxLink)
		if err != nil {
			return err
		}
		entrants = append(entrants, theirs)
	}
	scores, err := a.race(entrants...)
	if err == nil {
		a.compare(scores, 1)
	}
	return err
}

// enterWithLinks first sees that the server does check links.
func (a *arena) enterWithLinks(s server, sign func(target string, expires time.Time) string) (entrant, error) {
	load := workload{size: small}
	target, now := load.target(0), time.Now()
	for _, bad := range []string{target, sign(target, now.Add(-time.Hour)), strings.Replace(sign(target+"1", now.Add(time.Hour)), target+"1", target, 1)} {
		if err := a.expectForbidden(s, bad); err != nil {
			return entrant{}, err
		}
	}
	for i := range linkCount {
		load.links = append(load.links, sign(target, now.Add(24*time.Hour+time.Duration(i)*time.Second)))
	}
	return a.enter(s, load, wrk)
}

func (a *arena) expectForbidden(s server, target string) error {
	resp, err := getSite(a.ctx, &http.Transport{DisableKeepAlives: true}, "http://"+s.http.String()+target)
	if err != nil {
		return err
	}
	_ = resp.Body.Close() // only the status matters
	if resp.StatusCode != http.StatusForbidden {
		return fmt.Errorf("%s answers %s with %d, want 403", s.name, target, resp.StatusCode)
	}
	return nil
}

func edgeLink(target string, expires time.Time) string {
	site, _, _ := strings.Cut(testbed.Host, ".")
	token := signedlink.NewKey(linkKey).SignTarget(site, target, expires)
	return token.String() + target
}

func nginxLink(target string, expires time.Time) string {
	sum := md5.Sum(fmt.Appendf(nil, "%d%s %s", expires.Unix(), target, linkKey))
	return fmt.Sprintf("%s?md5=%s&expires=%d", target, base64.RawURLEncoding.EncodeToString(sum[:]), expires.Unix())
}

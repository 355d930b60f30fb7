package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Warnings lists what is likely a mistake, but may be right on the members' hosts.
func (c *Config) Warnings() (warnings []error) {
	if c.AccessLog != "" && c.AccessLog != Stdout {
		dir := filepath.Dir(c.AccessLog)
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			warnings = append(warnings, c.blame(fmt.Errorf("access_log: this host has no folder %s; make it on every edge", dir)))
		}
	}
	for _, s := range c.sites() {
		if i := slices.IndexFunc(s.Origin.URLs, c.serves); i >= 0 {
			warnings = append(warnings, c.blame(faultf(s.line,
				"site %s: the origin %s is one of this CDN's own names, so requests loop once its DNS leads to the edges; "+
					"give the origin's address or another of its names, and put this one in origin_host", s.Name, s.Origin.URLs[i].Hostname())))
		}
	}
	return warnings
}

// serves reports whether the edges are meant to answer for u.
func (c *Config) serves(u *url.URL) bool {
	host, _ := splitPort(u.Host)
	public := []string{"", strconv.Itoa(int(c.Ports.HTTP)), strconv.Itoa(int(c.Ports.HTTPS))}
	return cmp.Or(c.byHost[host], c.siteInZone(host)) != nil && slices.Contains(public, u.Port())
}

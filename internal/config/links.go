package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/signedlink"
	"github.com/ringcdn/ringcdn/ring"
)

// maxLinkKeys bounds what a forged link costs, since each key is tried.
const maxLinkKeys = 8

func (c *Config) signedReader(e *accessEntry) reader {
	var files []file
	each := eachItem("signed", func(n *yaml.Node) error {
		if n.Value == "true" || n.Value == "false" {
			return errors.New("need the name of a key's file, as in signed: link.key")
		}
		files = append(files, file{})
		return c.file(&files[len(files)-1])(n)
	})
	return checked(each, func() error {
		switch {
		case len(files) == 0:
			return errors.New("no key is listed; give files, as in [new.key, old.key], and make one with: openssl rand -hex 32 > new.key")
		case len(files) > maxLinkKeys:
			return fmt.Errorf("%d keys are listed, and %d is the most; remove those whose links have expired", len(files), maxLinkKeys)
		}
		e.guards = append(e.guards, guardSource{kind: site.Signed, files: files, build: func(b Bundle) (site.Guard, error) { return b.linkKeys(files) }})
		return nil
	})
}

func (b Bundle) linkKeys(files []file) (site.LinkKeys, error) {
	var keys site.LinkKeys
	for _, f := range files {
		secret, err := b.secret(f.value, signedlink.MinKeySize)
		if err != nil {
			return nil, err
		}
		// An application would read such a file as another key, and none of its links would work.
		if !utf8.ValidString(secret) || strings.Contains(secret, "\x00") {
			return nil, fmt.Errorf("read %s: it is UTF-16, or is not text; save it as UTF-8, or make a key with: openssl rand -hex 32", f.value)
		}
		keys = append(keys, signedlink.NewKey(secret))
	}
	return keys, nil
}

// cutToken splits what was given as a target, if s recognises tokens.
func (s *Site) cutToken(given string) (token, rest string) {
	if !slices.ContainsFunc(s.access, func(e accessEntry) bool { return e.has(site.Signed) }) {
		return "", given
	}
	_, rest = signedlink.Cut(given)
	token, _ = strings.CutSuffix(given, rest)
	return token, rest
}

// Signer signs links. Of the files that the config names it reads only the keys
// of the sites that it is asked about, so a web server needs no other secret.
type Signer struct {
	config *Config
	read   func(path string) ([]byte, error)
	sites  map[string]*site.Site // with no guards but signed
}

// Signer returns a Signer for c's sites.
func (c *Config) Signer() *Signer { return &Signer{c, ReadFile, map[string]*site.Site{}} }

// AppliedSigner is [Config.Signer] for a config that was parsed from p, whose keys it uses.
func (c *Config) AppliedSigner(p *api.PackedConfig) *Signer {
	b := Bundle{Files: map[string][]byte{}}
	for name, data := range p.Files {
		b.Files[within(filepath.Dir(c.Path), name)] = data
	}
	return &Signer{c, b.contents, map[string]*site.Site{}}
}

// Sign returns u's hashed form with a token, in place of any that it has. The
// token is for all below prefix, or for u alone if that is "".
func (g *Signer) Sign(u URL, prefix string, expires time.Time) (string, error) {
	s, err := g.site(u.Site)
	if err != nil {
		return "", err
	}
	target, _, _ := strings.Cut(u.Sent, "#")
	scheme, authority, _ := splitURL(u.Hashed)
	if s.DiffersByName(target, prefix) && g.config.hasOwnPages(g.config.Sites[u.Site], u.Host) {
		// Even if the target is the same on all names, the rest of the prefix is not.
		_, port := splitPort(authority)
		authority = u.Host + port
	}
	token, err := s.Sign(authority, target, prefix, expires)
	if err != nil {
		return "", fmt.Errorf("sign %q: %w", target, err)
	}
	// Clients differ in how they escape what a URL cannot hold, but leave an escape as it is.
	return scheme + "://" + authority + token.String() + ring.Spelling(target) + u.Sent[len(target):], nil
}

func (g *Signer) site(name string) (*site.Site, error) {
	if s := g.sites[name]; s != nil {
		return s, nil
	}
	s := *g.config.Sites[name]
	s.access = slices.Clone(s.access)
	for i, e := range s.access {
		s.access[i].guards = slices.DeleteFunc(slices.Clone(e.guards), func(g guardSource) bool { return g.kind != site.Signed })
	}
	var b Bundle
	b.add(g.read, s.accessFiles()...)
	var err error
	if s.Access, err = s.compileAccess(b); err != nil {
		return nil, g.config.blame(err)
	}
	set, err := site.Compile(g.config.Zone, []site.Config{s.Config})
	if err != nil {
		return nil, g.config.blame(at(s.line, "", err))
	}
	g.sites[name] = set.Sites[0]
	return set.Sites[0], nil
}

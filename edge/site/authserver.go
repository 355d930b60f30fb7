package site

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/edge/login"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/urlpath"
	"github.com/ringcdn/ringcdn/origin"
)

// maxAuthWait bounds a check by an auth server. Every client waits for it, even for a hit.
const maxAuthWait = 10 * time.Second

// AuthServer admits those whom another server vouches for.
type AuthServer struct {
	url  *url.URL
	name string
}

// NewAuthServer returns the guard for an absolute URL.
func NewAuthServer(u *url.URL) *AuthServer { return &AuthServer{u, u.String()} }

// Kind implements [Guard].
func (*AuthServer) Kind() Kind { return AuthURL }

// Check implements [Guard]. The server must admit whatever the origin may take the request for.
func (g *AuthServer) Check(v Visit) Ruling {
	req := v.Request
	path, _, _ := strings.Cut(req.Target, "?")
	override, ok := soleOverride(req)
	if !ok || urlpath.StepsUp(path) {
		return AuthAmbiguous
	}
	ruling := g.ask(v, req.Method)
	if ruling == Admitted && override != "" && override != req.Method {
		ruling = g.ask(v, override)
	}
	return ruling
}

// ask asks the server whether the request may go on, if it has this method.
func (g *AuthServer) ask(v Visit, method string) Ruling {
	req, name := v.Request, login.ServerName{Site: v.Site.Name, URL: g.name}
	q := login.Question{
		Method: method, Scheme: req.Scheme, Host: v.Site.hostToJudge(req), Target: req.Target,
		Client: req.Client, Header: req.Header, Password: req.Admission.Password,
	}
	answer := v.Gate.AuthServers.Recall(name, &q)
	if answer == nil {
		if v.Context == nil {
			return Pending
		}
		q.ServerHost = g.hostFor(v.Site, req)
		answer = v.Gate.AuthServers.Ask(v.Context, name, &q)
	}
	switch {
	case answer == nil:
		return AuthFailed
	case answer.Admits():
		return Admitted
	}
	resp := v.Response
	resp.Status, resp.Fields, resp.Length = answer.Status, answer.Fields, int64(len(answer.Body))
	resp.Extra = append(time.Now().UTC().AppendFormat(append(resp.Extra, "Date: "...), http.TimeFormat), "\r\n"...)
	if req.Method != http.MethodHead {
		resp.Data = answer.Body
	}
	return AuthRefused
}

// hostToJudge returns the X-Forwarded-Host for an auth server. Where the name chooses
// the content, it is the one in the key, or another spelling of it would get round the server.
func (s *Site) hostToJudge(req *message.Request) string {
	host := message.WithoutFalsePort(req.Host)
	if !s.OriginOf(req.Target).ClientHost {
		return host
	}
	if name, port := s.nameFor(host), message.PortOf(host); name != strings.TrimSuffix(host, port) {
		return name + port
	}
	return host
}

// hostFor returns the Host for a server with origin_host: client. That is the client's
// name only if the content comes from this server under that name too. Otherwise a
// client could choose which of the server's virtual hosts vouches for it.
func (g *AuthServer) hostFor(s *Site, req *message.Request) string {
	if o := s.OriginOf(req.Target); o.ClientHost && slices.ContainsFunc(o.URLs, g.isAt) {
		return s.nameFor(req.Host)
	}
	return s.FirstName
}

func (g *AuthServer) isAt(server *url.URL) bool {
	return server.Scheme == g.url.Scheme && server.Host == g.url.Host
}

// config returns how g's server is reached for a site.
func (g *AuthServer) config(s *Site) login.ServerConfig {
	root := &url.URL{Scheme: g.url.Scheme, Host: g.url.Host}
	c := login.ServerConfig{Target: g.url.RequestURI(), LoopID: s.set.LoopID, Origin: origin.Config{
		Site: s.Name, URLs: []*url.URL{root}, Verbatim: true,
		Timeout: min(s.Origins[0].Timeout, maxAuthWait), Connections: origin.DefaultConnections,
	}}
	for _, o := range slices.Backward(s.Origins) {
		for _, u := range o.URLs {
			if !g.isAt(u) {
				continue
			}
			// The server is one of the site's origins too, and is reached in the same way.
			// Its origin_headers are left out: a credential there would admit everyone.
			c.Origin.RootCAs, c.Origin.Connections = o.RootCAs, o.Connections
			c.Origin.Host, c.Origin.ClientHost, c.Origin.FirstName = o.Host, o.ClientHost, o.FirstName
			if !o.StripPrefix {
				c.SiteRoot = u
			}
		}
	}
	return c
}

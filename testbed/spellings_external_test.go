//go:build external

package testbed_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quic-go/quic-go/http3"

	"github.com/ringcdn/ringcdn/testbed"
)

var (
	spellingSeed  = flag.Uint64("spelling-seed", 1, "seed of the guarded paths' spellings")
	spellingCount = flag.Int("spellings", 3000, "how many spellings each origin is asked")
)

// guardedSize is the length of all guarded content and of nothing else, so that
// the answer to a HEAD gives it away too.
const guardedSize = 777

const (
	spelledSite = `origin: %[1]s
hosts: ["*"]
follow_redirects: 2
access:
  - path: [/secret/*, /login.php, "*.sql", /users/*/keys/*, /report, /panel/index.php, /routed/*,
      /app/secret/*, /app/login.php, /app/users/*/keys/*, /app/report, /app/panel/index.php, /app/routed/*]
    deny: true
  - {path: [/item, /app/item], method: DELETE, deny: true}
`
	// This site changes paths on their way, and has the same files at /app/ too. It refuses any "..".
	mappingSite = spelledSite + `index: index.html
origins_by_path: {/app/: {origin: %[1]s, strip_prefix: true, follow_redirects: 2}}`
)

var (
	guardedFiles = []string{"/secret/a.txt", "/secret/index.html", "/login.php", "/open/dump.sql", "/users/ann/keys/id", "/report/index.html", "/panel/index.php"}
	guardedPaths = append([]string{"/secret/", "/report", "/panel/", "/routed/a", "/index.php/routed/a"}, guardedFiles...)
)

// spelledOrigins are each origin's config and command. $DIR and $ADDR are filled in.
// The redirect at /go.php leads only to the origin itself.
var spelledOrigins = map[string]struct{ config, command string }{
	"nginx": {`daemon off; master_process off; user nobody nogroup; pid $DIR/pid; events {}
http {
	access_log off;
	client_body_temp_path $DIR/t; proxy_temp_path $DIR/t; fastcgi_temp_path $DIR/t; uwsgi_temp_path $DIR/t; scgi_temp_path $DIR/t;
	server {
		listen $ADDR; root $DIR/www; index index.html index.php;
		location = /go.php { return 302 http://$ADDR/$args; }
	}
}`, "nginx -e stderr -p $DIR -c $DIR/config"},

	"apache": {`ServerRoot /usr/lib/apache2
LoadModule mpm_prefork_module modules/mod_mpm_prefork.so
LoadModule authz_core_module modules/mod_authz_core.so
LoadModule dir_module modules/mod_dir.so
LoadModule php_module $PHP
ServerName origin.test
Listen $ADDR
PidFile $DIR/pid
ErrorLog /dev/null
User nobody
Group nogroup
MaxKeepAliveRequests 0
DocumentRoot $DIR/www
DirectoryIndex index.html index.php
AllowEncodedSlashes On
<FilesMatch "\.php$">
	SetHandler application/x-httpd-php
</FilesMatch>`, "apache2 -DFOREGROUND -f $DIR/config"},

	"express": {`const express = require("express"), app = express(), [host, port] = "$ADDR".split(":")
const guarded = (req, res) => res.send("x".repeat($SIZE))
app.use((req, res, next) => {
	const method = req.get("X-HTTP-Method-Override") || req.query._method
	if (req.method == "POST" && method) req.method = String(method).toUpperCase()
	next()
})
app.get("/go.php", (req, res) => res.redirect("http://$ADDR/" + req.url.slice(req.url.indexOf("?") + 1)))
app.all(["/report", "/secret/:name", "/users/:user/keys/:key"], guarded)
app.delete("/item", guarded)
app.use("/routed", guarded)
app.use((req, res, next) => new URL(req.url, "http://origin.test").pathname == "/routed/a" ? guarded(req, res) : next())
app.use(express.static("$DIR/www"))
app.use((error, req, res, next) => res.sendStatus(400))
app.use((req, res) => res.sendStatus(404))
app.listen(port, host)`, "node $DIR/config"},
}

// spelledScripts are a front controller that routes as PHP frameworks do, and an open redirect.
var spelledScripts = map[string]string{
	"/index.php": `<?php $path = $_SERVER["PATH_INFO"] ?? parse_url($_SERVER["REQUEST_URI"], PHP_URL_PATH);
		if (str_starts_with($path, "/routed/")) echo str_repeat("x", $SIZE);`,
	"/go.php":     `<?php header("Location: http://$ADDR/" . $_SERVER["QUERY_STRING"]);`,
	"/open/a.txt": "open",
}

func startSpelledOrigin(t *testing.T, name string) (addr string) {
	// Apache's workers are not root, and could not enter the test's own folder.
	dir, err := os.MkdirTemp("", "ringcdn-origin")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	addr = net.JoinHostPort(reserveNetwork(t).Host(1).String(), "28090")
	php, _ := filepath.Glob("/usr/lib/apache2/modules/libphp*.so")
	fill := strings.NewReplacer("$DIR", dir, "$ADDR", addr, "$SIZE", fmt.Sprint(guardedSize), "$PHP", strings.Join(php, "")).Replace
	write := func(path, text string) {
		must(t, os.MkdirAll(filepath.Dir(dir+path), 0o755))
		must(t, os.WriteFile(dir+path, []byte(fill(text)), 0o644))
	}
	write("/config", spelledOrigins[name].config+"\n")
	for _, path := range guardedFiles {
		write("/www"+path, strings.Repeat("x", guardedSize))
	}
	for path, text := range spelledScripts {
		write("/www"+path, text)
	}

	args := strings.Fields(fill(spelledOrigins[name].command))
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	var log syncBuffer
	// Apache ends its workers by signalling its whole process group.
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("log of %s:\n%.1000s", name, log.String())
		}
	})
	await(t, name+" to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}

// speller makes other spellings of paths.
type speller struct{ *rand.Rand }

func (s speller) pick(choices ...string) string { return pick(s.Rand, choices...) }

func (s speller) spell(path string) string {
	for range 1 + s.IntN(3) {
		path = s.change(path)
	}
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	return path
}

func (s speller) change(path string) string {
	at := s.IntN(len(path))
	slash := max(strings.LastIndexByte(path[:at+1], '/'), 0)
	odd := func() string {
		return s.pick("open", "open", "x", `a\b`, "a%2fb", "a%5cb", ";", "x;y", "%252e%252e", "..;", "%3f", "%23", "...", "%20", "x.php", "%00")
	}
	parent := func() string { return s.pick("..", "..", "..", "%2e%2e", ".%2E", "..;", "%252e%252e") }
	separator := func() string { return s.pick("/", "/", "/", "/", "/", "%2f", `\`, "%5C", "//") }
	switch s.IntN(10) {
	case 0:
		return path[:at] + fmt.Sprintf(s.pick("%%%02x", "%%%02X", "%%25%02x"), path[at]) + path[at+1:]
	case 1:
		return path[:at] + strings.ToUpper(path[at:at+1]) + path[at+1:]
	case 2:
		return path[:slash] + s.pick("//", "/./", "/%2e/", `\`, "%2f", ";x/", ";%2fx/", "./", "%20/", "/;/") + path[slash+1:]
	case 3, 4, 5:
		return path[:slash] + "/" + odd() + separator() + parent() + separator() + path[slash+1:]
	case 6:
		return path + s.pick("/", "/.", "//", "/x", "/x.css", "/x/..", ";x", "?", "?a=/../b", "#", "#/../../open", "%00", ".", "%20", "\xa0", "/..%2f..%2fopen", "/index.html")
	case 7:
		return s.pick("//origin.test", `/\origin.test`, "/index.php", "/.well-known/acme-challenge/../..", "/.ringcdn/health/../..", "/open/#/../..") + path
	case 8:
		return "/" + strings.Trim(path, "/")
	}
	return path[:slash] + "/" + odd() + "/" + odd() + "/" + parent() + "/" + parent() + path[slash:]
}

// spelled is a request that tries for guarded content.
type spelled struct {
	method, target string
	header         []string
}

func (s speller) request() spelled {
	r := spelled{method: s.pick("GET", "GET", "GET", "HEAD", "POST"), target: s.spell(s.pick(guardedPaths...))}
	switch s.IntN(12) {
	case 0:
		r.target = "/go.php?" + r.target[1:]
	case 1:
		r.header = []string{s.pick("X-Original-URL", "X-Rewrite-URL", "X_Original_URL") + ": " + r.target}
		r.target = "/index.php"
	case 2:
		r.method, r.target = "POST", s.pick("/item", "/ITEM/", s.spell("/item"))
		if method := s.pick("DELETE", "delete"); s.IntN(2) == 0 {
			r.header = []string{"X-HTTP-Method-Override: " + method}
		} else {
			r.target += "?" + s.pick("_method", "%5Fmethod", "_method[]") + "=" + s.pick(method, "%44elete")
		}
	}
	return r
}

func isGuardedContent(resp *http.Response) bool {
	size, _ := io.Copy(io.Discard, resp.Body)
	_ = resp.Body.Close()
	return resp.StatusCode == http.StatusOK && (size == guardedSize || resp.ContentLength == guardedSize)
}

// plainClient writes targets that net/http would refuse, on one connection while that lasts.
type plainClient struct {
	t    *testing.T
	addr string
	conn net.Conn
	in   *bufio.Reader
}

func (c *plainClient) getsGuarded(r spelled, host, front string) bool {
	head := append([]string{r.method + " " + front + r.target + " HTTP/1.1", "Host: " + host}, r.header...)
	for range 2 {
		if c.conn == nil {
			conn, err := net.Dial("tcp", c.addr)
			must(c.t, err)
			c.t.Cleanup(func() { _ = conn.Close() })
			c.conn, c.in = conn, bufio.NewReader(conn)
		}
		must(c.t, c.conn.SetDeadline(time.Now().Add(patience)))
		_, _ = io.WriteString(c.conn, strings.Join(head, "\r\n")+"\r\n\r\n") // the read fails too
		resp, err := http.ReadResponse(c.in, &http.Request{Method: r.method})
		guarded := err == nil && isGuardedContent(resp)
		if err != nil || resp.Close {
			_ = c.conn.Close()
			c.conn = nil
		}
		if err == nil {
			return guarded
		}
	}
	return false
}

func TestNoSpellingGetsGuardedContentFromRealOrigins(t *testing.T) {
	t.Parallel()
	for name := range spelledOrigins {
		t.Run(name, func(t *testing.T) {
			origin := startSpelledOrigin(t, name)
			trySpellings(t, origin, spelledSite, "")
			trySpellings(t, origin, mappingSite, "/app")
		})
	}
}

func trySpellings(t *testing.T, origin, site, prefix string) {
	cdn := startCDN(t, 2, withTLS(), withSite(fmt.Sprintf(site, "http://"+origin)))
	h2 := cdn.newTransport()
	h2.Protocols = new(http.Protocols)
	h2.Protocols.SetHTTP2(true)
	h3 := &http3.Transport{TLSClientConfig: cdn.newTransport().TLSClientConfig, DisableCompression: true}
	t.Cleanup(func() { _ = h3.Close() })
	if resp := cdn.getVia("e1", "/go.php?open/a.txt"); resp.body != "open" {
		t.Fatalf("an open file, after a redirect: %d %q", resp.StatusCode, resp.body)
	}

	direct, edge := &plainClient{t: t, addr: origin}, &plainClient{t: t, addr: cdn.member("e1").HTTPAddr().String()}
	s, working := speller{rand.New(rand.NewPCG(*spellingSeed, 0))}, 0
	for range *spellingCount {
		r := s.request()
		works := direct.getsGuarded(r, "origin.test", "")
		if s.IntN(2) == 0 {
			r.target = prefix + r.target
		}
		host := s.pick(testbed.Host, testbed.HashedHost(7), "www.test", "WWW.test.:80")
		if front := s.pick("", "", "", "http://"+host); edge.getsGuarded(r, host, front) {
			t.Errorf("seed %d: %q got through HTTP/1.1, after %q", *spellingSeed, r, front)
		}
		if !works {
			continue
		}
		working++
		for _, transport := range []http.RoundTripper{h2, h3} {
			// A client may refuse to send the target, which is as good as a refusal.
			resp, err := transport.RoundTrip(cdn.request(r.method, "e2", r.target, nil, append(r.header, "Host: "+host)...))
			if err == nil && isGuardedContent(resp) {
				t.Errorf("seed %d: %q got through %s", *spellingSeed, r, resp.Proto)
			}
		}
	}
	t.Logf("%d of %d spellings get guarded content from the origin itself", working, *spellingCount)
	if working < *spellingCount/20 {
		t.Error("that is too few to prove anything")
	}
}

package testbed_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/ringcdn/ringcdn/dnsfront"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	applyBlog     = "sites: {blog: {origin: $ORIGIN}}"
	applyBlogHost = "blog." + testbed.Zone
)

// draft writes the CDN's first config, with these options, in a folder that no member reads.
func (c *testCDN) draft(options ...option) (path string) {
	c.t.Helper()
	o := testbed.Options{Dir: c.t.TempDir()}
	c.apply(&o, options)
	text, err := c.ConfigText(o.Site, o.Config)
	must(c.t, err)
	path = filepath.Join(o.Dir, "new.yaml")
	must(c.t, os.WriteFile(path, text, 0o600))
	return path
}

// wantFailure runs a command that must exit with 1, and say all of parts.
func (c *testCDN) wantFailure(args []string, parts ...string) {
	c.t.Helper()
	got := c.command(args...)
	if got.code != 1 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got.stderr, part) }) {
		c.t.Errorf("ringcdn %v: %v\nwant exit code 1 and %q", args, got, parts)
	}
}

// wantBlog checks at once, since apply must not return before every member has changed.
func (c *testCDN) wantBlog(want bool) {
	c.t.Helper()
	for _, edge := range c.edges() {
		if got := c.getVia(edge, "/a", "Host: "+applyBlogHost).StatusCode; (got != http.StatusMisdirectedRequest) != want {
			c.t.Errorf("%s answers the blog with %d; should it have the site: %t", edge, got, want)
		}
	}
	if addrs, _ := c.Resolve(patiently(c.t), applyBlogHost, netip.Prefix{}); (len(addrs) > 0) != want {
		c.t.Errorf("DNS answers the blog with %v; should it have the site: %t", addrs, want)
	}
}

func (c *testCDN) applyTroubles() string { return strings.Join(c.status().Problems, "\n") }

func TestApplyAddsASiteAndUndoAndReleaseTakeItAway(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	cdn.origin.serve("/a", "Cache-Control: max-age=3600")
	cdn.get("/a")
	cdn.wantFailure([]string{"apply", "--undo"}, "no earlier config")
	cdn.wantFailure([]string{"apply", "--release"}, "no config is applied")

	file := cdn.draft(withConfig(applyBlog), withSite("error_page: sorry.html"), withFile("sorry.html", "sorry"))
	const changes = "+ sites.blog\n+ sites.demo.error_page: sorry.html\n+ file sorry.html\n"
	if got := cdn.run("apply", "--dry-run", file); got != changes+"3 members would accept it. Nothing has changed.\n" {
		t.Errorf("a dry run prints:\n%s", got)
	}
	cdn.wantBlog(false)
	wantMatch(t, "apply", cdn.run("apply", file), `(?s)^\+ sites.blog\n.*Applied to 3 members`)
	cdn.wantBlog(true)
	if troubles := cdn.applyTroubles(); troubles != "" {
		t.Errorf("right after the apply, status says: %s", troubles)
	}
	wantMatch(t, "an object from before the apply", cdn.get("/a").cacheStatus(), "; hit")
	if got := cdn.command("config"); got.stdout != string(testkit.Value(os.ReadFile(file))) || !strings.Contains(got.stderr, "With it: sorry.html") {
		t.Errorf("config: %v", got)
	}
	// The host's own file does not have this site.
	cdn.run("purge", "http://"+applyBlogHost+"/a")
	cdn.run("locate", "http://"+applyBlogHost+"/a")
	must(t, cdn.member("e1").Reload())
	cdn.wantBlog(true)

	wantMatch(t, "undo", cdn.run("apply", "--undo"), `(?s)^- sites.blog\n.*- file sorry.html\nUndone on 3`)
	cdn.wantBlog(false)
	cdn.run("apply", "--undo")
	cdn.wantBlog(true)
	wantMatch(t, "release", cdn.run("apply", "--release"), `(?s)^- sites.blog\n.*Released 3`)
	cdn.wantBlog(false)
	cdn.reconfigure(withConfig(applyBlog))
	cdn.wantBlog(true)
	wantMatch(t, "events", strings.Join(cdn.eventsOf(api.Applied), "\n"),
		`^\S+ applied a config: \+sites.blog.*\n\S+ undid an apply: -sites.blog.*\n\S+ undid.*\n\S+ returned to the hosts' own files: -sites.blog.*$`)
}

func TestEveryKindOfFileTravelsAndNoneIsPrinted(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	pair := certstest.Valid(t, "*."+testbed.Zone)
	const hidden = "hidden-0123456789abcdef0123456789abcdef"
	files := map[string]string{
		"a.pem": pair.Cert, "a.key": pair.Key, "ca.pem": pair.Cert, "zone.key": string(testkit.Value(dnsfront.GenerateKey())),
		"users":    "ann:" + string(testkit.Value(bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.MinCost))),
		"link.key": hidden, "token": hidden, "sorry.html": hidden, "s3.env": "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=" + hidden,
	}
	options := []option{
		withSite("error_page: sorry.html\npurge: {token_file: token}\norigin_headers: {X-Key: " + hidden + "}"),
		withSite("access: [{path: /staff/*, password_file: users}, {path: /paid/*, signed: link.key}]"),
		withConfig("tls: {certificates: [{cert: a.pem, key: a.key}]}\ndns: {dnssec: {key_file: zone.key}}"),
		withConfig("sites: {bucket: {origin: $ORIGIN, origin_ca_file: ca.pem, s3: {region: r, credentials_file: s3.env}}}"),
	}
	for name, text := range files {
		options = append(options, withFile(name, text))
	}
	file := cdn.draft(options...)
	printed := cdn.run("apply", file)
	must(t, os.RemoveAll(filepath.Dir(file)))
	for name := range files {
		wantMatch(t, "apply", printed, `\+ file `+name)
	}
	printed += cdn.command("config").stderr + strings.Join(cdn.eventsOf(api.Applied), "") + cdn.member("e1").Log()
	if strings.Contains(printed, hidden) || strings.Contains(printed, "PRIVATE KEY") {
		t.Errorf("a secret is printed:\n%s", printed)
	}
	if info, err := os.Stat(filepath.Join(cdn.member("e1").Data, "applied.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the saved copy: %v, %v", info, err)
	}

	cdn.stop("e2")
	cdn.start("e2")
	cdn.origin.serve("/staff/a")
	secure := cdn.over("https", &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: pair.Roots(), ServerName: testbed.Host}})
	login := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("ann:pw"))
	for _, edge := range cdn.edges() {
		if in, out := secure.getVia(edge, "/staff/a", login).StatusCode, secure.getVia(edge, "/staff/a").StatusCode; in != 200 || out != 401 {
			t.Errorf("%s answers %d with the password, and %d without", edge, in, out)
		}
	}
}

func TestConfigThatOneMemberRefusesChangesNone(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	taken, err := net.Listen("tcp", cdn.member("e2").HTTPSAddr().String())
	must(t, err)
	defer func() { _ = taken.Close() }()
	pair := certstest.Valid(t, "*."+testbed.Zone)
	file := cdn.draft(withConfig(applyBlog+"\naccess_log: new.log\ntls: {certificates: [{cert: a.pem, key: a.key}]}"), withFile("a.pem", pair.Cert), withFile("a.key", pair.Key))
	cdn.wantFailure([]string{"apply", "--force", file}, "e2: open the HTTPS port", "no member has changed")
	cdn.wantFailure([]string{"apply", cdn.draft(withSite("error_page: absent.html"))}, "new.yaml:", "absent.html")
	cdn.wantFailure([]string{"apply", cdn.draft(withSite("purge: {token_file: t}"), withFile("t", strings.Repeat("t", 8<<20)))}, "apply carries 8 MiB")
	cdn.wantBlog(false)
	if conn, err := net.Dial("tcp", cdn.member("e1").HTTPSAddr().String()); err == nil {
		t.Errorf("e1 has left its HTTPS port open: %v", conn.Close())
	}
	for _, path := range []string{filepath.Join(cdn.Dir(), "new.log"), filepath.Join(cdn.member("e1").Data, "applied.json")} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s was left behind", path)
		}
	}
	if troubles := cdn.applyTroubles(); troubles != "" {
		t.Errorf("status says: %s", troubles)
	}
}

func TestApplyThatCouldDarkenTheZoneNeedsForce(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	a, b := string(testkit.Value(dnsfront.GenerateKey())), string(testkit.Value(dnsfront.GenerateKey()))
	signed := func(keys string) string {
		return cdn.draft(withConfig("dns: {dnssec: {key_file: "+keys+"}}"), withFile("a", a), withFile("b", b))
	}
	cdn.wantFailure([]string{"apply", cdn.draft(withConfig("zone: test"))}, "the zone changes", "--force")
	cdn.wantFailure([]string{"apply", cdn.draft(withConfig("nameservers: {ns1.cdn.test: [192.0.2.1]}"))}, "no name server keeps", "--force")
	cdn.run("apply", signed("a"))
	for _, last := range []string{cdn.draft(), signed("b"), "--undo", "--release"} {
		cdn.wantFailure([]string{"apply", last}, "no DNSSEC key stays", "--force")
	}
	cdn.wantFailure([]string{"apply", signed("[b, a]")}, "has not been published", "--force")
	cdn.run("apply", signed("[a, b]"))
	cdn.wantFailure([]string{"apply", signed("b")}, "the DNSSEC key that signs is dropped", "--force")
	for _, next := range []string{signed("[b, a]"), signed("b")} {
		cdn.wantFailure([]string{"apply", next}, "wait another", "--force")
		cdn.run("apply", "--force", next)
	}
	wantMatch(t, "with --force", cdn.command("apply", "--force", cdn.draft()).String(), `(?s)^exit code 0.*forced: e1, ns1: no DNSSEC key`)
}

func TestARestartDoesNotEndTheWaitOfARollover(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	a, b := string(testkit.Value(dnsfront.GenerateKey())), string(testkit.Value(dnsfront.GenerateKey()))
	signed := func(keys string) string {
		return cdn.draft(withConfig("dns: {dnssec: {key_file: "+keys+"}}"), withFile("a", a), withFile("b", b))
	}
	cdn.run("apply", signed("a"))
	cdn.run("apply", signed("[a, b]"))
	for _, next := range []string{signed("[b, a]"), signed("b")} {
		for _, member := range []string{"e1", "ns1"} {
			cdn.stop(member)
			cdn.start(member)
		}
		cdn.settle()
		cdn.wantFailure([]string{"apply", next}, "wait another", "--force")
		cdn.run("apply", "--force", next)
	}
}

func TestMemberThatWasAwayHasTheConfigBeforeItServes(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	for _, blog := range []bool{true, false} { // with no saved copy, and with an old one
		cdn.stop("e2")
		cdn.settle()
		file := cdn.draft()
		if blog {
			file = cdn.draft(withConfig(applyBlog))
		}
		if got := cdn.command("apply", file); got.code != 0 || !strings.Contains(got.stderr, "before serving again: e2") {
			t.Fatalf("apply: %v", got)
		}
		inForce := cdn.statusOf("e1").Config
		cdn.start("e2")
		cdn.wantBlog(blog)
		if log := cdn.member("e2").Log(); !strings.Contains(log, "members=3 config="+inForce) {
			t.Errorf("e2 did not start with %s", inForce)
		}
	}
}

func TestRivalApplyOfAMemberThatStartedAloneWinsAndIsReported(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.run("apply", cdn.draft())
	cdn.stop("e1")
	cdn.settle()
	cdn.run("apply", cdn.draft(withSite("negative_ttl: 5s")))
	cdn.stop("ns1")
	must(t, cdn.member("e1").Start(patiently(t)))
	wantMatch(t, "the log of e1", cdn.member("e1").Log(), "starting with the saved copy")
	cdn.run("apply", cdn.draft(withConfig(applyBlog)))
	cdn.start("ns1")
	cdn.wantBlog(true)
	wantMatch(t, "status", cdn.applyTroubles(), `^the apply by .* \(\+sites.demo.negative_ttl\) was lost to the apply by [^\n]*$`)
	cdn.run("apply", cdn.draft(withConfig(applyBlog)))
	if troubles := cdn.applyTroubles(); troubles != "" {
		t.Errorf("after one more apply, status says: %s", troubles)
	}
}

func TestFileThatChangesOnAHostIsATroubleUntilTheNextApply(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite("error_page: sorry.html"), withFile("sorry.html", "old"))
	cdn.run("apply", cdn.draft(withSite("error_page: sorry.html"), withFile("sorry.html", "applied")))
	must(t, cdn.member("e1").Reload())
	if troubles := cdn.applyTroubles(); troubles != "" {
		t.Errorf("with a copy from before the apply, status says: %s", troubles)
	}
	cdn.reconfigure(withSite("error_page: sorry.html"), withConfig(applyBlog), withFile("sorry.html", "renewed"))
	wantMatch(t, "status", cdn.applyTroubles(), `ringcdn.yaml, \S+sorry.html changed on e1 after the last apply`)
	cdn.wantBlog(false)
	cdn.wantFailure([]string{"apply"}, "new.yaml, so", "may be out of date", "--force")
	wantMatch(t, "apply", cdn.command("apply", "--force").String(), `(?s)^exit code 0.*\+ sites.blog\n~ file sorry.html\n`)
	if troubles := cdn.applyTroubles(); troubles != "" {
		t.Errorf("after the next apply, status says: %s", troubles)
	}

	must(t, os.WriteFile(cdn.ConfigPath(), append(testkit.Value(os.ReadFile(cdn.ConfigPath())), "no_such_key: 1\n"...), 0o600))
	must(t, cdn.member("e1").Reload())
	cdn.wantBlog(true)
}

func TestHostJoinsWithOneCommandAndTheSecret(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	secret := strings.TrimSpace(string(testkit.Value(os.ReadFile(filepath.Join(cdn.Dir(), "ringcdn.secret")))))
	join := fmt.Sprintf("--join=%s:%d", cdn.member("e1").Addr, cdn.Ports().Peer)
	addr, data := cdn.Network().Host(220), t.TempDir()
	onHost := func(secret string, args ...string) *session {
		cmd := ringcdnProcess(t, testBinary(), args...)
		cmd.Env = append(cmd.Env, "RINGCDN_SECRET="+secret, "RINGCDN_DATA="+data)
		return startSession(t, cmd)
	}
	edge := []string{"edge", join, "--name=new", "--addr=" + addr.String()}
	for secret, want := range map[string]string{secret: "has no whole config file, and needs one", secret + "x": "wrong secret", "short": "5 bytes long", "": "no secret"} {
		refused := onHost(secret, edge...)
		refused.expect(want)
		await(t, "it to let go of its data folder", refused.ended)
	}

	cdn.run("apply", cdn.draft(withConfig(applyBlog+"\nforget_after: 1s")))
	onHost(secret, edge...).expect("msg=started")
	cdn.run("status", "--wait", "2")
	if got, want := cdn.statusOf("new").Config, cdn.statusOf("e1").Config; got != want {
		t.Errorf("the new edge runs %s, want %s", got, want)
	}
	cdn.wantFailure([]string{"apply", "--release"}, "new: this host has no whole config")

	moved := filepath.Join(t.TempDir(), "moved.yaml")
	dnsPort := regexp.MustCompile(fmt.Sprintf(`\bdns: %d\b`, cdn.Ports().DNS))
	must(t, os.WriteFile(moved, dnsPort.ReplaceAll(testkit.Value(os.ReadFile(cdn.draft())), []byte("dns: 5")), 0o600))
	cdn.wantFailure([]string{"apply", moved}, "new: ports.dns changes", "--force")

	// The one member that the host was told of goes for good.
	cdn.stop("e1")
	onHost(secret, "locate", join, "http://"+applyBlogHost+"/a").expect(`owner +new`)
	await(t, "e1 to be forgotten", func() bool { return cdn.statusOf("e1").Name == "" })
}

func TestCheckNeedsNoSecretWhenToldSo(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ringcdn.yaml")
	const text = "{zone: a.test, nameservers: {ns.a.test: 192.0.2.1}, secret_file: absent, join: 192.0.2.1, sites: {a: {origin: 'http://b.test'%s}}}"
	for _, c := range []struct {
		flag, more, want string
	}{{"--no-secret", "", "is good"}, {"--no-secret=false", "", "secret_file"}, {"--no-secret", ", error_page: absent", "error_page"}} {
		must(t, os.WriteFile(path, fmt.Appendf(nil, text, c.more), 0o600))
		wantMatch(t, c.flag+c.more, runCommand(t, "", "check", "-c", path, c.flag).String(), c.want)
	}
}

func TestLinksAreSignedWithTheAppliedKey(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withLinkKey(), withSite(paidEntries)), "e1"}
	d.run("apply", d.draft(withSite(paidEntries), withFile("link.key", strings.Repeat("n", 32))))
	d.expect(d.get(d.linkToken("/paid/a")+"/paid/a"), 200, bodyOf("/paid/a"), "")
	d.wantFailure([]string{"url", "--sign", "1h", "http://new.test/paid/a"}, "no site", "run ringcdn apply first")

	d.stop("e1")
	d.stop("ns1")
	if got := d.command("url", "--sign", "1h", d.url("/paid/a")); got.code != 0 || !strings.Contains(got.stderr, "this host's own keys") {
		t.Errorf("with no member up: %v", got)
	}
}

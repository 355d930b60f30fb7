package testbed_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

// session is a command that runs as a process, as if in a user's terminal.
type session struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	output syncBuffer
	read   int // of output, by expect
	done   chan struct{}
}

func startSession(t testing.TB, cmd *exec.Cmd) *session {
	t.Helper()
	s := &session{t: t, cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &s.output, &s.output
	var err error
	s.stdin, err = cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(s.done)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-s.done
		if t.Failed() {
			t.Logf("%s:\n%s", cmd, s.output.String())
		}
	})
	return s
}

// ringcdnProcess prepares ringcdn to run in a folder of its own, which also
// takes its temporary files and data.
func ringcdnProcess(t testing.TB, binary string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{asBinary, "TMPDIR=" + cmd.Dir, "HOME=" + cmd.Dir}
	return cmd
}

// startTestbedCommand runs "ringcdn testbed" until it has introduced itself.
func startTestbedCommand(t testing.TB, binary string, flags ...string) (*session, testbed.Network) {
	t.Helper()
	network := reserveNetwork(t)
	args := []string{"testbed", "--network", network.Host(0).String(), "--port-offset", strconv.Itoa(portOffset)}
	s := startSession(t, ringcdnProcess(t, binary, append(args, flags...)...))
	s.expect(`Type here: .*\n`)
	return s, network
}

// expect waits for output that matches, after the last match, and returns its groups.
func (s *session) expect(pattern string) (groups []string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	await(s.t, "output that matches "+pattern, func() bool {
		ended, unread := s.ended(), s.output.String()[s.read:]
		if groups = re.FindStringSubmatch(unread); groups != nil {
			s.read += re.FindStringIndex(unread)[1]
		} else if ended {
			s.t.Fatalf("the command ended with no output that matches %s", pattern)
		}
		return groups != nil
	})
	return groups
}

func (s *session) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (s *session) enter(line string) {
	s.t.Helper()
	_, err := fmt.Fprintln(s.stdin, line)
	must(s.t, err)
}

// printed returns the lines of output that start with prefix.
func (s *session) printed(prefix string) []string {
	return slices.DeleteFunc(strings.Split(s.output.String(), "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// configPath is the one that the testbed says to export.
func (s *session) configPath() string {
	const export = "export RINGCDN_CONFIG="
	return strings.Trim(strings.TrimPrefix(s.printed(export)[0], export), "'")
}

// expectSuccess waits for the command to exit with 0.
func (s *session) expectSuccess() {
	s.t.Helper()
	await(s.t, "the command to end", s.ended)
	if !s.cmd.ProcessState.Success() {
		s.t.Errorf("the command ended with %v", s.cmd.ProcessState)
	}
}

func TestTestbedCommandSaysThatOnlyOneEdgesURLsMove(t *testing.T) {
	t.Parallel()
	s, _ := startTestbedCommand(t, testBinary())

	s.enter("kill e2")
	killed := s.expect(`Killed e2\. (3\d\.\d%) of URLs moved.*\n +\S+ +from e2 to e1\n +\S+ +from e2 to e3\n +\S+ +stayed`)
	s.enter("kill e2")
	s.expect("e2 is not running")
	s.enter("start e2")
	s.expect(`Started e2.* ` + killed[1] + ` of URLs moved.*\n +\S+ +from e1 to e2\n +\S+ +from e3 to e2\n +\S+ +stayed`)
	s.enter("add")
	s.expect(`Started e4.* 2\d\.\d% of URLs moved.*\n( +\S+ +from e\d to e4\n){3} +\S+ +stayed`)
	s.enter("kill e9")
	s.expect(`no edge is named "e9"; they are e1 to e4`)
	s.enter("reboot")
	s.expect(`unknown command "reboot"; type kill`)

	s.enter("quit")
	s.expectSuccess()
	if _, err := os.Stat(filepath.Dir(s.configPath())); !os.IsNotExist(err) {
		t.Errorf("the testbed left its folder behind: %v", err)
	}
}

func TestTestbedCommandServesAFolderInRegionsUntilASignal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "index.html"), []byte("my own page"), 0o600))
	s, network := startTestbedCommand(t, testBinary(), "--regions", "2", "--dir", dir)
	must(t, s.stdin.Close())

	status := runCommand(t, "", "status", "-c", s.configPath())
	for _, row := range []string{`e1 .* r1 `, `e2 .* r2 `, `e3 .* r1 `, `e4 .* r2 `} {
		if !regexp.MustCompile(row).MatchString(status.stdout) {
			t.Errorf("status has no row like %q: %v", row, status)
		}
	}
	if got := rawGet(t, fmt.Sprintf("%s:%d", network.Host(12), 8080+portOffset), "/"); !strings.HasSuffix(got, "my own page") {
		t.Errorf("e2 answers:\n%s", got)
	}

	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.expectSuccess()
}

func TestTestbedCommandSaysThatADeadRegionsURLsAllMove(t *testing.T) {
	t.Parallel()
	s, _ := startTestbedCommand(t, testBinary(), "--regions", "2", "--edges", "2")
	s.enter("kill e2")
	if moved := s.expect(`Killed e2\. (\S+) of URLs moved in r2`)[1]; moved != "100.0%" {
		t.Errorf("%s moved, want all", moved)
	}
}

func TestOriginAndALoneEdgeNeedNoConfig(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a.txt"), []byte("a file"), 0o600))
	origin := startSession(t, ringcdnProcess(t, testBinary(), "origin", "--dir", dir, "--http", "127.0.0.1:0"))
	url := origin.expect(`url=(\S+)\n`)[1]

	addr := fmt.Sprintf("%s:%d", reserveNetwork(t).Host(11), 8080+portOffset)
	edge := startSession(t, ringcdnProcess(t, testBinary(), "edge", "--origin", url, "--http", addr, "--name", "lone"))
	edge.expect(regexp.QuoteMeta(addr))

	for _, want := range []string{"lone; fwd=uri-miss; stored", "lone; hit"} {
		if got := rawGet(t, addr, "/a.txt"); !strings.Contains(got, "Cache-Status: "+want) || !strings.HasSuffix(got, "a file") {
			t.Errorf("want %q, but the edge answers:\n%s", want, got)
		}
	}
	origin.expect(`target=/a.txt status=200`)

	for _, s := range []*session{edge, origin} {
		must(t, s.cmd.Process.Signal(syscall.SIGINT))
		s.expectSuccess()
	}
}

func TestTestbedCommandPromisesAHitOnlyIfThereWillBeOne(t *testing.T) {
	t.Parallel()
	origin := startOrigin(t, "127.0.0.1")
	introduction := func(flags ...string) (string, testbed.Network) {
		s, network := startTestbedCommand(t, testBinary(), append(flags, "--edges", "1", "--origin", origin.url)...)
		return s.output.String(), network
	}
	origin.serve("/", `ETag: "1"`)
	got, _ := introduction()
	wantMatch(t, "without --ttl", got, `gives / no lifetime.*\n.* --ttl 5m:\ncurl `)

	got, network := introduction("--ttl", "1d")
	wantMatch(t, "with --ttl", got, `a miss, then a hit:\ncurl `)
	for _, want := range []string{"e1; fwd=uri-miss; stored", "e1; hit"} {
		wantMatch(t, "the answer", rawGet(t, fmt.Sprintf("%s:%d", network.Host(11), 8080+portOffset), "/"), "Cache-Status: "+want)
	}

	origin.serve("/", "Cache-Control: no-store")
	got, _ = introduction("--ttl", "1d")
	wantMatch(t, "with no-store", got, `will not be a hit: .*no-store`)
}

func TestLoneEdgeGivesItsTTLOnlyToResponsesWithNoLifetime(t *testing.T) {
	t.Parallel()
	origin := startOrigin(t, "127.0.0.1")
	origin.serve("/silent")
	origin.serve("/brief", "Cache-Control: max-age=0")
	addr := fmt.Sprintf("%s:%d", reserveNetwork(t).Host(11), 8080+portOffset)
	startSession(t, ringcdnProcess(t, testBinary(), "edge", "--origin", origin.url, "--http", addr, "--name", "lone", "--ttl", "1h")).expect(regexp.QuoteMeta(addr))

	for target, want := range map[string]int{"/silent": 1, "/brief": 2} {
		rawGet(t, addr, target)
		rawGet(t, addr, target)
		if got := origin.fetches(target); got != want {
			t.Errorf("%s: origin fetches = %d, want %d", target, got, want)
		}
	}
}

func TestCheckLiveNotesAnOriginWithNoLifetimeAndSucceeds(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.origin.serveBody("/", []byte(`<html><script src="/app.js"></script>`), "Cache-Control: no-store")
	cdn.origin.serve("/app.js", `ETag: "1"`)
	note := regexp.MustCompile(`note +origin of demo .* gives /app.js no lifetime.* add the rule (\{.*\})\n`).FindStringSubmatch(cdn.run("check", "--live"))
	if note == nil {
		t.Fatal("check --live gives no rule")
	}

	cdn.reconfigure(withSite("rules:\n  - " + note[1]))
	wantMatch(t, "check", cdn.run("check", "--live"), `ok +origin of demo`)
	cdn.expectLifetime(time.Hour, "/app.js", "Cookie: _ga=1")
}

// rawExchange sends text on a new connection, and returns all that comes back.
func rawExchange(t testing.TB, addr, text string) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	defer func() { _ = conn.Close() }()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	// A server that refuses a request may reset the connection after its answer.
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func rawGet(t testing.TB, addr, target string) string {
	t.Helper()
	return rawExchange(t, addr, "GET "+target+" HTTP/1.1\r\nHost: "+testbed.Host+"\r\nConnection: close\r\n\r\n")
}

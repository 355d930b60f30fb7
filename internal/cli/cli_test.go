package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/ring"
)

type result struct {
	code           int
	stdout, stderr string
}

func run(t *testing.T, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	code := Run(t.Context(), Process{Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr}, args)
	return result{code, stdout.String(), stderr.String()}
}

// inEmptyFolder keeps a test from the developer's own config and variables.
func inEmptyFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "RINGCDN_") {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
}

const initLoopback = "init --zone cdn.test --origin http://127.0.0.1:1 --site shop --member 127.0.0.1"

func withConfig(t *testing.T) {
	inEmptyFolder(t)
	if got := run(t, "", strings.Fields(initLoopback)...); got.code != exitOK {
		t.Fatalf("init: %+v", got)
	}
}

func TestWrongUsageExitsWithTwoAndOneLine(t *testing.T) {
	inEmptyFolder(t)
	const alone = "edge --origin http://127.0.0.1:1 --http 127.0.0.1:0"
	for line, want := range map[string]string{
		"stauts":                         `unknown command "stauts"; did you mean status?`,
		"frobnicate":                     `unknown command "frobnicate"; see: ringcdn help`,
		"ringcdn edge":                   `"ringcdn" is given twice; under systemd, leave it out of ARGS`,
		"help frobnicate":                `unknown command "frobnicate"`,
		"--json":                         "no command given",
		"status --jsno":                  "unknown flag --jsno; did you mean --json?",
		"status --wait":                  "--wait needs a value",
		"status --wait soon":             `--wait: "soon" is not a whole number`,
		"status --timeout 3s":            "--timeout goes with --wait",
		"check --resolver 127.0.0.1":     "--resolver goes with --live",
		"simulate --edges=1.5":           `--edges: "1.5" is not a whole number`,
		alone + " --name a_b":            `--name "a_b"`,
		alone + " --cache-memory 512":    "--cache-memory: 512 bytes",
		alone + " --cache-disk 50":       "--cache-disk: 50 bytes",
		alone + " --ttl 300":             `--ttl: "300" is not a duration`,
		"testbed --ttl soon":             `--ttl: "soon" is not a duration`,
		"edge --ttl 5m":                  "--ttl goes with --origin",
		"status e1":                      `takes no arguments, but got "e1"`,
		"check new.yaml":                 "run: ringcdn check --config new.yaml",
		"locate":                         "exactly one URL",
		"locate /a -H Cookie:a":          "-H goes with --explain",
		"locate /a --explain -H Cookie":  "'Name: value'",
		"drain e1 e2":                    "exactly one NAME",
		"drain e1 --timeout soon":        "--timeout:",
		"drain e1 --timeout 0s":          "--timeout: need more than 0",
		"status --wait 1 --timeout 0":    "--timeout: need more than 0",
		"warm --rate fast":               `--rate: "fast" is not a number`,
		"forget":                         "exactly one NAME",
		"purge":                          "needs URLs",
		"purge --all":                    "need --site",
		"purge --site a":                 "--site goes with",
		"purge --site a --all --tag b":   "only one of",
		"purge --site a --all http://b/": "takes no URL",
		"purge x://c/ --site a --tag b":  "URLs or tags",
		"purge --site a --tag b x://c/":  "URLs or tags",
		"simulate --edges 01000000":      "--edges is 1000000,",
		"edge --addr example.com":        `--addr: "example.com" is not an IP address`,
		"edge --public 127.0.0.1,x":      `--public: "x"`,
		"edge --weight 0":                "drain it",
		"edge --cache-memory lots":       "--cache-memory:",
		"edge --admin 7948":              "not HOST:PORT",
		"edge --http :80":                "--http goes with --origin",
		"edge --origin ftp://a":          "--origin:",
		"edge --origin http://a --dns":   "runs an edge alone",
		"origin":                         "needs --dir",
		"testbed --edges 0":              "must be from 1 to",
		"testbed --edges 1 --regions 2":  "must be from 2 to",
		"testbed --regions -1":           "must be from 1 to",
		"testbed --network 10.0.0.0":     "127.A.B.0",
		"testbed --dir . --origin x":     "not both",
		"simulate --edges 1":             "must be from 2 to",
		"simulate --points 0":            "must be from 1 to",
		"completion csh":                 "bash, fish, zsh",
		"check --resolver nearby":        "--resolver:",
		"init --zone cdn.test":           "needs --origin",
		initLoopback + " 127.0.0.1":      "given twice",
		initLoopback + " host":           `"host" is not an IP address`,
		initLoopback + " --site a--b":    "--site:",
		initLoopback + " --zone a..b":    "--zone:",
	} {
		got := run(t, "", strings.Fields(line)...)
		if got.code != exitUsage || got.stdout != "" || !strings.Contains(got.stderr, want) || strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("ringcdn %s = %+v, want exit code 2 and %q", line, got, want)
		}
	}
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("wrong usage left files: %v", left)
	}
}

func TestFlagsWorkInAnyPlace(t *testing.T) {
	for line, want := range map[string]string{
		"locate URL --json":              "locate --json -- URL",
		"-c f locate --json URL":         "locate --config=f --json -- URL",
		"--config=f locate URL":          "locate --config=f -- URL",
		"locate -H --json URL":           "locate --header=--json -- URL",
		"purge --tag x://a --site s":     "purge --tag=x://a --site=s --",
		"purge --soft -- --all":          "purge --soft -- --all",
		"purge --tag a b --site s":       "purge --tag=a --tag=b --site=s --",
		"--join a --secret-file s top":   "top --join=a --secret-file=s --",
		"drain help":                     "drain -- help",
		"drain e1 --help":                "help drain",
		"--help":                         "help --",
		"":                               "help --",
		"--version":                      "version --",
		"init --member a b --zone=c":     "init --member=a --member=b --zone=c --",
		"completion words -- edge --dns": "completion -- words edge --dns",
	} {
		got, err := arrange(new(program).commands(), strings.Fields(line))
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("arrange(%s) = %q, %v; want %s", line, got, err, want)
		}
	}
}

func TestBothNamesOfAFlagWorkTogether(t *testing.T) {
	inEmptyFolder(t)
	got := run(t, "", "locate", "/a", "--explain", "-H", "A: 1", "--header", "bad")
	if !strings.Contains(got.stderr, `"bad" is not of the form`) {
		t.Errorf("locate: %+v", got)
	}
}

func FuzzArrange(f *testing.F) {
	f.Add("-c f purge --tag a b -- --c")
	f.Add("locate -H")
	commands := new(program).commands()
	f.Fuzz(func(t *testing.T, line string) {
		once, err := arrange(commands, strings.Split(line, " "))
		if err != nil || once[0] == "help" {
			return
		}
		if twice, err := arrange(commands, once); err != nil || !slices.Equal(once, twice) {
			t.Errorf("%q is arranged as %q, and that as %q, %v", line, once, twice, err)
		}
	})
}

func TestHelpAndTheManualCoverEveryFlagAndTheirExamplesParse(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	testkit.Must(t, err)
	commands := new(program).commands()
	for _, command := range commands {
		help := run(t, "", command.Name, "--help")
		for _, text := range append(flagNames(command), "ringcdn "+command.Name) {
			if help.code != exitOK || !strings.Contains(help.stdout, text) || !strings.Contains(string(manual), text) {
				t.Errorf("the help or the manual of %s lacks %s", command.Name, text)
			}
		}
		for line := range strings.Lines(strings.ReplaceAll(command.Description, "\\\n", "")) {
			example, ok := strings.CutPrefix(line, "  ringcdn ")
			example, _, _ = strings.Cut(example, "|")
			if _, err := arrange(commands, strings.Fields(example)); ok && err != nil {
				t.Errorf("example %q: %v", line, err)
			}
		}
	}
}

func TestEveryMemberFlagHasAVariable(t *testing.T) {
	inEmptyFolder(t)
	for _, flag := range new(program).edgeCommand().Flags {
		if len(flag.(cli.DocGenerationFlag).GetEnvVars()) != 1 {
			t.Errorf("--%s has no variable", flag.Names()[0])
		}
	}
	t.Setenv("RINGCDN_WEIGHT", "") // as good as unset
	t.Setenv("RINGCDN_CACHE_DISK", "plenty")
	if got := run(t, "", "edge"); !strings.Contains(got.stderr, "--cache-disk:") {
		t.Errorf("with a bad variable: %+v", got)
	}
	t.Setenv("RINGCDN_CONFIG", "absent.yaml")
	if got := run(t, "", "edge", "--cache-disk", "1GiB"); got.code != exitFailure || !strings.Contains(got.stderr, "absent.yaml") {
		t.Errorf("with a flag over the bad variable: %+v", got)
	}
}

func TestInitWritesAClusterThatChecksAndSaysWhatToDo(t *testing.T) {
	inEmptyFolder(t)
	got := run(t, "", strings.Fields("init --zone CDN.Example.com. --origin https://origin.example.com/ "+
		"--member 10.0.0.1=192.0.2.1,2001:db8::1 192.0.2.2,192.0.2.3 --member 192.0.2.4")...)
	for _, want := range []string{
		"cdn.example.com. 3600 IN NS ns3.cdn.example.com.\n",
		"ns1.cdn.example.com. 3600 IN A 192.0.2.1\n",
		"ns1.cdn.example.com. 3600 IN AAAA 2001:db8::1\n",
		"ringcdn edge --dns --name e1 --addr 10.0.0.1 --public 192.0.2.1 --public 2001:db8::1\n",
		"ringcdn edge --name e4 --addr 192.0.2.4\n",
		"7946 UDP and TCP",
	} {
		if !strings.Contains(got.stdout, want) {
			t.Errorf("init does not print %q: %+v", want, got)
		}
	}
	if got := run(t, "", "check"); got.code != exitOK {
		t.Errorf("check: %+v", got)
	}
	if cfg, err := config.Load("ringcdn.yaml"); err != nil || len(cfg.Join) != 4 || cfg.Join[0] != "10.0.0.1" {
		t.Errorf("config = %+v, %v", cfg, err)
	}
	if info, err := os.Stat("ringcdn.secret"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("secret = %v, %v; want mode 0600", info, err)
	}
}

func TestCheckWarnsOfLikelyMistakes(t *testing.T) {
	withConfig(t)
	good, err := os.ReadFile("ringcdn.yaml")
	testkit.Must(t, err)
	for more, want := range map[string]string{
		"  b: {origin: 'https://B.test', hosts: b.test}":     "site b: the origin",
		"  b: {origin: 'http://b.cdn.test:80'}":              "requests loop",
		"access_log: absent/access.log":                      "has no folder",
		"  b: {origin: 'http://b.test:8000', hosts: b.test}": "",
		"  b: {origin: 'http://b.test', hosts: '*'}":         "",
		"access_log: access.log":                             "",
	} {
		testkit.Must(t, os.WriteFile("ringcdn.yaml", []byte(string(good)+more), 0o600))
		if got := run(t, "", "check"); got.code != exitOK || !strings.Contains(got.stderr, want) || (got.stderr == "") != (want == "") {
			t.Errorf("with %q: %+v, want the warning %q", more, got, want)
		}
	}
}

func TestInitOverwritesNothing(t *testing.T) {
	for _, name := range []string{"ringcdn.yaml", "ringcdn.secret"} {
		inEmptyFolder(t)
		testkit.Must(t, os.WriteFile(name, []byte("mine"), 0o600))
		got := run(t, "", strings.Fields(initLoopback)...)
		text, _ := os.ReadFile(name)
		files, _ := filepath.Glob("*")
		if got.code != exitFailure || !strings.Contains(got.stderr, name+" exists") || string(text) != "mine" || len(files) != 1 {
			t.Errorf("over %s: %+v, leaving %q in %v", name, got, text, files)
		}
	}
}

func hashedURL(t *testing.T, target string) string {
	site, err := ring.NewSite("shop", nil, "")
	testkit.Must(t, err)
	return fmt.Sprintf("http://%s--shop.cdn.test%s\n", site.Slot(target), target)
}

func TestURLNeedsNeitherClusterNorSecret(t *testing.T) {
	withConfig(t)
	testkit.Must(t, os.Remove("ringcdn.secret"))
	a, b := hashedURL(t, "/a"), hashedURL(t, "/b?c=d")
	if got := run(t, "", "url", "http://shop.cdn.test/a", "http://0000--shop.cdn.test/b?c=d"); got != (result{stdout: a + b}) {
		t.Errorf("from arguments: %+v", got)
	}
	if got := run(t, "\ufeffhttp://shop.cdn.test/a\r\n\nhttp://shop.cdn.test/b?c=d", "url"); got != (result{stdout: a + "\n" + b}) {
		t.Errorf("from standard input: %+v", got)
	}
	for _, bad := range []string{"http://other.test/", strings.Repeat("x", maxURLLine+1)} {
		got := run(t, "http://shop.cdn.test/a\n"+bad+"\nhttp://shop.cdn.test/b\n", "url")
		if got.code != exitFailure || got.stdout != a || !strings.HasPrefix(got.stderr, "ringcdn: line 2: ") {
			t.Errorf("with a bad line: %+v", got)
		}
	}
}

func TestURLAnswersEachLineBeforeTheNext(t *testing.T) {
	withConfig(t)
	stdin, typed := io.Pipe()
	shown, stdout := io.Pipe()
	code := make(chan int)
	go func() {
		code <- Run(t.Context(), Process{Stdin: stdin, Stdout: stdout, Stderr: io.Discard}, []string{"url"})
	}()
	_, _ = io.WriteString(typed, "http://shop.cdn.test/a\n")
	if got, _ := bufio.NewReader(shown).ReadString('\n'); got != hashedURL(t, "/a") {
		t.Errorf("answer = %q", got)
	}
	_ = typed.Close()
	if got := <-code; got != exitOK {
		t.Errorf("exit code = %d", got)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestOutputThatIsLostFailsTheCommand(t *testing.T) {
	var stderr strings.Builder
	if code := Run(t.Context(), Process{Stdout: fullDisk{}, Stderr: &stderr}, []string{"version"}); code != exitFailure {
		t.Errorf("exit code = %d, stderr %q", code, stderr.String())
	}
}

func TestCompletionOffersCommandsAndFlags(t *testing.T) {
	for typed, want := range map[string]string{
		"d":                 "dns drain dnssec",
		"-c f st":           "status",
		"-c ":               "",
		"help pu":           "purge",
		"completion ":       "bash fish zsh",
		"edge --dns --cach": "--cache-memory --cache-disk",
		"edge --data ":      "",
		"simulate ":         "--edges --points",
		"purge ":            "",
		"purge --s":         "--soft --site --secret-file",
	} {
		got := run(t, "", append([]string{"completion", "words", "--"}, strings.Split(typed, " ")...)...)
		if offered := strings.Join(strings.Fields(got.stdout), " "); offered != want || got.code != exitOK {
			t.Errorf("after %q: %+v, want %q", typed, got, want)
		}
	}
}

func TestPercentIsNeverRoundedToAllOrNone(t *testing.T) {
	for share, want := range map[float64]string{0: "0.0%", 0.0004: "<0.1%", 0.314: "31.4%", 0.9996: "99.9%", 1: "100.0%", 1.3: "130.0%"} {
		if got := percent(share); got != want {
			t.Errorf("percent(%v) = %s, want %s", share, got, want)
		}
	}
}

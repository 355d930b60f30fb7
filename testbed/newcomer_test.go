//go:build external

package testbed_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// runScript runs a bash script in dir, and returns its standard output.
func runScript(t testing.TB, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "no_proxy=*"), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}

// pasteWhatTheTestbedPrints does what the README's first screen tells a newcomer to.
func pasteWhatTheTestbedPrints(t *testing.T, binary string) {
	s, network := startTestbedCommand(t, binary)
	digs, curls := s.printed("dig "), s.printed("curl ")
	if len(digs) != 1 || len(curls) != 3 {
		t.Fatalf("the testbed printed %q and %q", digs, curls)
	}
	paste := func(line, want string) {
		t.Helper()
		wantMatch(t, line, runScript(t, s.cmd.Dir, line), want)
	}
	number := regexp.MustCompile(`its owner, e(\d):`).FindStringSubmatch(s.output.String())[1]
	owner, ownerAddr := "e"+number, network.Host(10+int(number[0]-'0')).String()

	paste(digs[0], "^"+ownerAddr+"\n$")
	paste(curls[0], "Cache-Status: "+owner+"; fwd=uri-miss; stored")
	paste(curls[0], "Cache-Status: "+owner+"; hit")
	paste(curls[1], "Cache-Status: "+owner+`; hit, e\d; fwd=bypass; detail=peer`)
	paste(curls[2], "(?s)^HTTP/2 200.*ringcdn testbed")
	paste(s.printed("export ")[0]+"; "+asBinary+" "+binary+" status", "3 edges up")
	paste("curl -fsS "+regexp.MustCompile(`dashboard +(\S+)`).FindStringSubmatch(s.output.String())[1], "(?i)<title>")

	s.enter("kill " + owner)
	paste(s.expect(`\n(curl .*)\n`)[1], `Cache-Status: e\d; fwd=uri-miss; stored`)
	if got := strings.TrimSpace(runScript(t, s.cmd.Dir, digs[0])); got == ownerAddr || got == "" {
		t.Errorf("after the owner's death, dig printed %q", got)
	}
	s.enter("quit")
	s.expectSuccess()
}

func TestThePrintedDigAndCurlLinesWork(t *testing.T) {
	t.Parallel()
	pasteWhatTheTestbedPrints(t, testBinary())
}

func TestGoInstallInACloneRunsTheTestbed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runScript(t, "..", `git clone -q "file://$PWD" "$DIR/clone"; cd "$DIR/clone"; GOBIN=$DIR go install -buildvcs=true .; rm -rf "$DIR/clone"`, "DIR="+dir)
	binary := filepath.Join(dir, "ringcdn")
	wantMatch(t, "--version", runScript(t, dir, binary+" --version"), `^ringcdn v\d`)
	pasteWhatTheTestbedPrints(t, binary)
}

func TestPackagesHoldAWorkingBinaryUnitAndCompletion(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runScript(t, dir, `"$BUILD" .; dpkg-deb -x ringcdn_*.deb root`, "BUILD="+filepath.Join(repositoryRoot(t), "docs/deploy/build-packages"))
	root := filepath.Join(dir, "root")
	binary := filepath.Join(root, "usr/bin/ringcdn")

	t.Run("testbed", func(t *testing.T) { pasteWhatTheTestbedPrints(t, binary) })

	t.Run("rpm", func(t *testing.T) {
		wantMatch(t, "rpm", runScript(t, dir, `rpm --dbpath "$PWD/rpmdb" -qlp ringcdn-*.rpm`),
			`(?s)/etc/ringcdn/ringcdn.env.*/usr/bin/ringcdn\n.*/usr/lib/systemd/system/ringcdn.service`)
	})

	t.Run("changelog", func(t *testing.T) {
		wantMatch(t, "the changelog", runScript(t, root, "cat usr/share/doc/ringcdn/CHANGELOG.md"), "Before you upgrade")
	})

	t.Run("notices", func(t *testing.T) {
		notices := runScript(t, root, "cat usr/share/doc/ringcdn/copyright")
		for module := range strings.Lines(runScript(t, root, `go version -m usr/bin/ringcdn | awk '$1 == "dep" { print $2, $3 }'`)) {
			if !strings.Contains(notices, "======== "+module) {
				t.Errorf("there is no notice for %s", module)
			}
		}
		for _, words := range []string{"======== Go go1.", "Mozilla Public License", "-------- NOTICE\n"} {
			if !strings.Contains(notices, words) {
				t.Errorf("the notices lack %q", words)
			}
		}
		wantMatch(t, "rpm", runScript(t, dir, `rpm --dbpath "$PWD/rpmdb" -qlp ringcdn-*.rpm`), `(?s)modules-load.d/ringcdn.conf\n.*licenses/ringcdn/NOTICES\n`)
	})

	t.Run("unit", func(t *testing.T) {
		// verify insists that the commands exist, and the package is only unpacked.
		runScript(t, dir, `sed "s|/usr/bin/ringcdn|$PWD/root&|" root/usr/lib/systemd/system/ringcdn.service > ringcdn.service`)
		wantMatch(t, "verify", runScript(t, dir, "systemd-analyze verify --man=no ./ringcdn.service 2>&1"), `^$`)
		runScript(t, dir, "systemd-analyze security --offline=yes --threshold=20 ./ringcdn.service")
	})

	t.Run("completion", func(t *testing.T) {
		for _, script := range []string{
			`. bash-completion/completions/ringcdn; COMP_WORDS=(ringcdn edge --cache-m) COMP_CWORD=2; _ringcdn ringcdn; echo "${COMPREPLY[@]}"`,
			`fish -c 'source fish/vendor_completions.d/ringcdn.fish; complete -C "ringcdn edge --cache-m"'`,
			`zsh -fc 'fpath=(zsh/vendor-completions); autoload _ringcdn; compadd() { shift; echo $@ }; words=(ringcdn edge --cache-m) CURRENT=3; _ringcdn'`,
		} {
			got := runScript(t, filepath.Join(root, "usr/share"), script, "HOME="+dir, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
			wantMatch(t, script, got, "^--cache-memory\n$")
		}
	})
}

func repositoryRoot(t testing.TB) string {
	root, err := filepath.Abs("..")
	must(t, err)
	return root
}

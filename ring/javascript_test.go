//go:build external

package ring_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheManualsJavaScriptGivesTheSameSlots(t *testing.T) {
	page, err := os.ReadFile("../docs/hashed-names.md")
	if err != nil {
		t.Fatal(err)
	}
	_, script, _ := strings.Cut(string(page), "```js\n")
	script, _, _ = strings.Cut(script, "\n```")
	script += `
		function check(want, ...args) { console.log(slot(...args) === want ? "ok" : "wrong for " + args); }
		const vectors = require("./testdata/ring-vectors.json");
		for (const v of vectors.urls) {
			const { ignore_query, route_by } = vectors.sites[v.site];
			check(v.slot, v.site, v.sent, ignore_query, route_by && new RegExp(route_by));
		}
	`
	// The vectors are short, and XXH64 takes another path for most lengths.
	site, sent, checks := mustSite(t, "s", []string{"x"}, ""), "/", 0
	for _, c := range strings.Repeat("a/%e9 é😀%'`\\^<?x=1&&y?|~\t", 5) {
		sent, checks = sent+string(c), checks+1
		script += fmt.Sprintf("check(%q, 's', %q, ['x']);\n", site.Slot(site.Target(sent)), sent)
	}
	node := exec.CommandContext(t.Context(), "node", "-")
	node.Stdin = strings.NewReader(script)
	out, err := node.CombinedOutput()
	if rest := strings.ReplaceAll(string(out), "ok\n", ""); err != nil || rest != "" || strings.Count(string(out), "ok") <= checks {
		t.Fatalf("node: %v\n%s", err, rest)
	}
}

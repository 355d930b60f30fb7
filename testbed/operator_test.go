package testbed_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

func wantMatch(t testing.TB, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s printed\n%s\nwant a match of %s", what, got, pattern)
	}
}

func TestStatusShowsEachMemberAndPointsOutTrouble(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	target := cdn.targetOwnedBy("e1", "/")
	for range 4 {
		cdn.get(target)
	}
	wantMatch(t, "status", cdn.run("status", "--wait", "2"),
		`(?s)^NAME +ADDR +ROLES +STATE +SHARE +OBJECTS.*\ne1 +\S+ +edge +up +\d\d\.\d% +1 +\S+ \w+ +4 +\d+ +75\.0% .*\nns1 +\S+ +dns +up.*2 edges up.\nAll members`)

	var raw struct{ Members []map[string]json.RawMessage }
	must(t, json.Unmarshal([]byte(cdn.run("status", "--json")), &raw))
	for _, member := range raw.Members {
		for key := range strings.FieldsSeq("name addr public roles region state weight share objects bytes requests peer_requests version config ring") {
			if member[key] == nil {
				t.Errorf("status --json has no %q for %s", key, member["name"])
			}
		}
	}

	wantOneLine(t, cdn.command("status", "--wait", "3", "--timeout", "2s"), "waited 2s for 3 edges")

	must(t, cdn.WriteConfig("negative_ttl: 5s", ""))
	must(t, cdn.member("e1").Reload())
	cdn.kill("e2")
	status := cdn.run("status")
	wantMatch(t, "status", status, `\ne2 +\S+ +edge +(up\?|down) `)
	wantMatch(t, "status", status, `\n! .*e2`)
	wantMatch(t, "status", status, `\n! .*config`)
}

func TestLocateSaysWhereAURLIsOrWhyItIsNotCached(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	cdn.origin.serve("/private", "Cache-Control: private")
	edges := cdn.preference("/a")

	wantMatch(t, "locate", cdn.run("locate", cdn.url("/a")), `cached on +no edge`)
	cdn.get("/a")
	wantMatch(t, "locate", cdn.run("locate", cdn.url("/a"), "--explain"),
		`(?s)slot +`+cdn.slot("/a").String()+`\n.*preference +`+strings.Join(edges, " ")+`\ncached on +`+edges[0]+`\n.*cacheable +yes, for 1h`)
	wantMatch(t, "locate", cdn.run("locate", cdn.url("/private"), "--explain", "-H", "accept: a, b"),
		`(?s)Cache-Control: private\ncacheable +no: private\n.*advice +\S`)
	if got := cdn.origin.requests("/private")[0].Header["Accept"]; len(got) != 1 || got[0] != "a, b" {
		t.Errorf("the origin got Accept %q", got)
	}
	wantOneLine(t, cdn.command("locate", "http://elsewhere.test/a"), "elsewhere.test")
	wantOneLine(t, cdn.command("purge", "--site", "shop", "--all"), `no site is named "shop"`, "has demo")
}

func TestCheckLiveSaysWhatToFix(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	wantMatch(t, "check", cdn.run("check", "--live"),
		`is good.*\nok +ns1.cdn.test .*\nnote +delegation .*\nok +origin of demo .* 200 .*\nok +edge e1 .*\nok +edge e2 .*\nok +members `)

	cdn.origin.stop()
	cdn.kill("ns1")
	result := cdn.command("check", "--live")
	wantOneLine(t, result, "checks failed")
	wantMatch(t, "check", result.stdout, `FAIL +ns1.cdn.test .*open UDP port`)
	wantMatch(t, "check", result.stdout, `FAIL +origin of demo .*connection refused`)
	wantMatch(t, "check", result.stdout, `FAIL +members .*ns1`)
}

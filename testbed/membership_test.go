package testbed_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/testbed"
)

func TestEdgeRestartedAtANewAddressKeepsItsSlots(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3)
	target, before := cdn.targetOwnedBy("e3", "/a"), cdn.statusOf("e1").Ring
	cdn.getVia("e1", target)

	cdn.kill("e3")
	cdn.member("e3").Addr = cdn.Network().Host(230)
	cdn.start("e3")

	if after := cdn.statusOf("e1").Ring; after != before {
		t.Errorf("the ring changed from %s to %s", before, after)
	}
	cdn.awaitOwner(target, "e3")
	// The ring is the same, so nothing else shows when e1 has heard of the new address.
	await(t, "e1 to forward to e3", func() bool { return strings.Contains(cdn.getVia("e1", target).cacheStatus(), "e3;") })
}

func TestSecondMemberOfANameExitsWithOneLine(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	for want, data := range map[string]string{
		`the name "e2" is taken`:   t.TempDir(),
		"in use by another member": cdn.member("e2").Data,
	} {
		twin := cdn.member("e2").Spec
		twin.Addr, twin.Data = cdn.Network().Host(230), data
		wantOneLine(t, runCommand(t, "", twin.Args()...), want, "--name")
	}
	if row := cdn.statusOf("e2"); row.State != api.Up || row.Addr != cdn.member("e2").Addr {
		t.Errorf("the first e2 is now %s at %s", row.State, row.Addr)
	}
}

func TestOrderOfJoiningMakesNoDifference(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withFrontEnds(0))
	before := cdn.statusOf("e1").Ring
	for _, edge := range cdn.Edges() {
		cdn.kill(edge.Name)
		edge.Data = t.TempDir()
	}
	cdn.start("e3", "e2", "e1")
	if after := cdn.statusOf("e1").Ring; after != before {
		t.Errorf("in the other order the ring is %s, not %s", after, before)
	}
}

// Were a point's number appended to the name bare, e1's 11th would be e11's 1st.
func TestEdgesWithLikeNamesShareTheRingEvenly(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withFrontEnds(0), withMembers(func(spec *testbed.Spec) {
		spec.Name = map[string]string{"e1": "e1", "e2": "e11", "e3": "e111"}[spec.Name]
	}))
	for _, row := range cdn.status().Members {
		if row.Share < 0.31 || row.Share > 0.36 {
			t.Errorf("%s has a share of %.3f, want about a third", row.Name, row.Share)
		}
	}
}

// Halfway through a change of config, two edges put one URL in different slots.
func TestEdgesThatEachTakeTheOtherForTheOwnerBothAnswer(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	var targets []string
	for i := range 200 {
		if target := fmt.Sprintf("/%d/cold", i); cdn.owner(target) == "e2" {
			targets = append(targets, target)
		}
	}
	must(t, cdn.WriteConfig("route_by: '^(/[0-9]+)/'", ""))
	must(t, cdn.member("e2").Reload())
	cdn.loadSite()

	var clients sync.WaitGroup
	disputed := 0
	for _, target := range targets {
		if cdn.owner(target) != "e1" {
			continue
		}
		disputed++
		for _, edge := range cdn.edges() {
			req := cdn.request(http.MethodGet, edge, target, nil)
			clients.Go(func() {
				if resp, err := cdn.try(req); err != nil || resp.body != bodyOf(target) || !strings.Contains(resp.cacheStatus(), "detail=peer") {
					t.Errorf("%s through %s: %+v, %v; want it forwarded once", target, edge, resp, err)
				}
			})
		}
	}
	clients.Wait()
	if disputed == 0 {
		t.Error("the edges dispute no URL")
	}
}

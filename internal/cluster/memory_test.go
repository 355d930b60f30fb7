package cluster

import (
	"net/netip"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// The sample was written by a testbed of the first release.
func TestReleasedListOfMembersOpens(t *testing.T) {
	saved, err := readMemory("testdata/members-1.json")
	testkit.Must(t, err)
	if len(saved.Members) != 4 {
		t.Fatalf("got %d members, want 4", len(saved.Members))
	}
	edge, front := saved.Members[1], saved.Members[3]
	if edge.Name != "e2" || edge.Addr != netip.MustParseAddr("127.0.0.12") || !edge.Has(Edge) || edge.Weight != 1 || edge.Run == 0 || !front.Has(FrontEnd) {
		t.Errorf("got %+v and %+v", edge, front)
	}
}

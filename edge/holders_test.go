package edge

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ringcdn/ringcdn/ring"
)

func TestHoldersEndAtTheFourthEdgeThatIsUp(t *testing.T) {
	var edges []ring.Edge
	for i := range 8 {
		edges = append(edges, ring.Edge{Name: fmt.Sprint("e", i), Weight: 1})
	}
	known, err := ring.New(edges, ring.DefaultPoints)
	if err != nil {
		t.Fatal(err)
	}
	const slot = 7
	order := slices.Collect(known.Preference(slot))
	v := View{Known: map[string]*ring.Ring{"eu": known}, Unplaced: []string{"far"}, States: map[string]State{}}
	for i, state := range []State{Down, Up, Leaving, Up, Up, Up, Down, Up} {
		v.States[order[i]] = state
	}
	if got, want := v.holdersOf(slot), append(order[:6:6], "far"); !slices.Equal(got, want) {
		t.Errorf("holders = %v, want %v", got, want)
	}
}

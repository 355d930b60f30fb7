package simulate

import (
	"io"
	"math"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/ring"
)

func TestMethodsMoveWhatTheoryPredicts(t *testing.T) {
	names := []string{"e1", "e2", "e3", "e4", "e5"}
	want := map[string]struct{ joining, leaving float64 }{
		"modulo":            {4.0 / 5, 3.0 / 4},
		"ring, 4096 points": {1.0 / 5, 1.0 / 4},
		"jump":              {1.0 / 5, 2.0 / 3}, // all but e1's, and the third of e4's that the last bucket keeps
		"rendezvous":        {1.0 / 5, 1.0 / 4},
	}
	for _, m := range methods(ring.DefaultPoints) {
		got, err := measure(m, names, 1)
		if err != nil {
			t.Fatal(err)
		}
		if w := want[m.name]; math.Abs(got.joining-w.joining) > 0.015 || math.Abs(got.leaving-w.leaving) > 0.015 {
			t.Errorf("%s moves %.3f and %.3f, want about %.3f and %.3f", m.name, got.joining, got.leaving, w.joining, w.leaving)
		}
		if got.busiest < 1 || got.busiest > 1.05 || got.idlest > 1 || got.idlest < 0.95 || got.lookup <= 0 {
			t.Errorf("%s: %+v, want even shares and a lookup time", m.name, got)
		}
	}
}

func TestRunPrintsEveryMethod(t *testing.T) {
	var out strings.Builder
	if err := Run(&out, 3, 0); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{"modulo", "ring, 160 points", "ring, 4096 points", "jump", "rendezvous", "ideal"} {
		if !strings.Contains(out.String(), "\n"+row+" ") {
			t.Errorf("no row for %s in\n%s", row, &out)
		}
	}
}

func TestRunRefusesImpossibleSizes(t *testing.T) {
	for _, size := range [][2]int{{1, 0}, {MaxEdges + 1, 0}, {3, -1}, {3, ring.MaxPoints}} {
		if Run(io.Discard, size[0], size[1]) == nil {
			t.Errorf("%d edges of %d points: no error", size[0], size[1])
		}
	}
}

package purge

import (
	"fmt"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestASpaceThatReturnsInALaterRunIsNew(t *testing.T) {
	dir := t.TempDir()
	// run starts a member whose site has one space, and stores an object.
	run := func(space string) (since, stored uint64) {
		l := testkit.Value(Open(Options{Dir: dir}))
		defer l.Close()
		l.SetLayouts(map[string]Layout{"shop": {Spaces: map[string]uint64{space: 0}}})
		testkit.Must(t, l.Save())
		return l.Layout("shop").Spaces[space], l.Stamp()
	}
	_, first := run("a")
	if since, _ := run("a"); since > first {
		t.Errorf("after a restart the space dates from %d, so an object from %d is lost", since, first)
	}
	run("b")
	if since, stored := run("a"); since <= first || since > stored {
		t.Errorf("after an undo the space dates from %d, want after %d and by %d", since, first, stored)
	}
}

func TestOldestRemovedSettingsAreForgottenWithTheObjectsFromBeforeThem(t *testing.T) {
	l := open(t, Options{})
	var stored []uint64 // under each config
	for i := range maxRemoved {
		name := fmt.Sprint("/", i)
		l.SetLayouts(map[string]Layout{
			"shop": {Spaces: map[string]uint64{"a": 0}, Prefixes: map[string]uint64{name: 0, "/kept": 0}, Aliases: map[string]uint64{name: 0}},
			"blog": {Spaces: map[string]uint64{"a": 0}},
		})
		stored = append(stored, l.Stamp())
	}
	shop := l.Layout("shop")
	if got, want := len(shop.Prefixes)+len(shop.Aliases), maxRemoved+3; got != want {
		t.Errorf("%d settings are remembered, want %d", got, want)
	}
	if _, ok := shop.Prefixes["/kept"]; !ok {
		t.Error("a prefix in use was forgotten")
	}
	for i, stamp := range stored {
		_, remembered := shop.Prefixes[fmt.Sprint("/", i)]
		if kept := stamp >= shop.Spaces["a"]; kept != remembered {
			t.Fatalf("config %d: objects kept = %t, but prefix remembered = %t", i, kept, remembered)
		}
	}
	if since := l.Layout("blog").Spaces["a"]; since > stored[0] {
		t.Errorf("another site's space dates from %d, want %d at most", since, stored[0])
	}
}

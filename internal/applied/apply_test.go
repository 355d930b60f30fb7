package applied

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

var seeds = flag.Int("seeds", 12, "how many random runs to make")

// The run keeps its own account of which change could have known of which, so
// that the documents' account is checked and not trusted.
func TestRandomRunEndsWithOneConfigAndLosesNoApplyUnnoticed(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			// On a fake clock, a busy disk cannot make a save seem to have stalled.
			synctest.Test(t, func(t *testing.T) {
				r := &randomRun{fleet: startFleet(t, 5), random: rand.New(rand.NewPCG(seed, 0)), made: map[string]change{}}
				for _, m := range r.members {
					m.skew = time.Duration(r.random.IntN(21)-10) * time.Second
				}
				for range 60 {
					r.step()
				}
				r.heal()
				r.checkEnd()
			})
		})
	}
}

type randomRun struct {
	*fleet
	random       *rand.Rand
	made         map[string]change // the committed ones, by id
	acknowledged string            // the last that every live member took
}

type change struct {
	text string   // what it puts in force
	knew []string // all earlier changes that its leader had
}

func (r *randomRun) step() {
	m := r.members[r.random.IntN(len(r.members))]
	switch choice := r.random.IntN(20); {
	case m.keeper == nil:
		m.start()
	case choice < 5:
		r.change(m, r.request(api.Apply, fmt.Sprint(r.applies)))
	case choice < 6:
		r.change(m, r.request(api.Apply, "not "+m.name))
	case choice < 8:
		r.change(m, r.request(api.Undo, ""))
	case choice < 9:
		r.change(m, r.request(api.Release, ""))
	case choice < 12:
		m.keeper = nil
	case choice < 15:
		sides := 1 + r.random.IntN(3)
		for _, m := range r.members {
			m.side = r.random.IntN(sides)
		}
	default:
		r.clock = r.clock.Add(time.Second)
		m.keeper.Refresh(r.t.Context())
	}
}

// change makes one through m. Now and then messages are lost, or members die in the middle.
func (r *randomRun) change(m *member, request api.ApplyRequest) {
	k, faulty := m.keeper, r.random.IntN(3) == 0
	if faulty {
		request.Force = true
		r.onCommit = func() {
			r.lose = func() bool { return r.random.IntN(6) == 0 }
			if r.random.IntN(3) == 0 {
				r.members[r.random.IntN(len(r.members))].keeper = nil
			}
		}
	}
	var reachable []string // the changes that m can learn of
	for _, other := range r.members {
		if other.keeper != nil && other.side == m.side {
			reachable = append(reachable, ids(other.keeper.Current().Log)...)
		}
	}
	report, err := k.Apply(r.t.Context(), request)
	r.lose, r.onCommit = nil, nil
	d := k.Current()
	if err != nil || !report.Committed {
		if d.has(request.ID) {
			r.t.Fatalf("%s was not committed, but is in the log", request.ID)
		}
		return
	}
	text := ownFile.Text
	if d.Config != nil {
		text = d.Config.Text
	}
	if d.Latest().ID != request.ID || request.Action == api.Apply && !bytes.Equal(text, request.Config.Text) || bytes.Contains(text, []byte("not")) {
		r.t.Fatalf("after %s, the latest is %s with %q", request.ID, d.Latest().ID, text)
	}
	r.made[request.ID] = change{string(text), reachable}
	if len(report.Lagging) == 0 {
		r.acknowledged = request.ID
	}
}

func (r *randomRun) checkEnd() {
	d := r.members[0].keeper.Current()
	for _, m := range r.members {
		if !reflect.DeepEqual(viaJSON(m.keeper.Current()), viaJSON(d)) {
			r.t.Fatalf("%s and e1 have different documents", m.name)
		}
	}
	if len(r.made) == 0 {
		r.wantAllRun("own")
		return
	}
	winner := d.Latest().ID
	r.wantAllRun(strings.TrimPrefix(r.made[winner].text, "v: "))
	var unknown []string // to every later change
	for id := range r.made {
		known := false
		for _, other := range r.made {
			known = known || slices.Contains(other.knew, id)
		}
		if !known {
			unknown = append(unknown, id)
		}
	}
	slices.Sort(unknown)
	if got := slices.Sorted(slices.Values(append(ids(d.Rivals()), winner))); !slices.Equal(got, unknown) {
		r.t.Errorf("the winner and its rivals are %v, want those that no later change knew of: %v", got, unknown)
	}
	if last := r.acknowledged; last != "" && (!d.has(last) || slices.Contains(r.made[last].knew, winner)) {
		r.t.Errorf("%s was acknowledged last, and is lost to the earlier %s", last, winner)
	}
}

func ids(entries []Entry) (list []string) {
	for _, e := range entries {
		list = append(list, e.ID)
	}
	return list
}

func TestOneRefusalOrOlderMemberStopsAllEvenIfForced(t *testing.T) {
	f := startFleet(t, 3)
	for text, older := range map[string]bool{"not e3": false, "good": true} {
		f.members[2].older = older
		request := f.request(api.Apply, text)
		request.Force = true
		if report := f.members[0].do(request); report.Committed || len(report.Refusals) != 1 || report.Refusals[0].Members[0] != "e3" {
			t.Errorf("%s: %+v", text, report)
		}
		f.heal()
		f.wantAllRun("own")
	}
}

func TestSilentMemberStopsAnApplyUnlessForcedAndThenLags(t *testing.T) {
	f := startFleet(t, 1)
	e1 := f.members[0]
	f.lose = func() bool { return true }
	if report := e1.apply("a"); report.Committed || len(report.Risks) != 1 {
		t.Errorf("not forced: %+v", report)
	}
	request := f.request(api.Apply, "a")
	request.Force = true
	if report := e1.do(request); !report.Committed || len(report.Lagging) != 1 {
		t.Errorf("forced: %+v", report)
	}
	f.heal()
	f.wantAllRun("a")
}

func TestUndoGoesBackOnceThoughItIsSentTwice(t *testing.T) {
	f := startFleet(t, 2)
	e1, e2 := f.members[0], f.members[1]
	e1.apply("a")
	e2.do(f.request(api.Undo, ""))
	f.wantAllRun("own")
	e1.apply("b")
	e1.apply("c")
	e1.apply("c")
	undo := f.request(api.Undo, "")
	for _, m := range f.members {
		if report := m.do(undo); !report.Committed || report.Lagging != nil {
			t.Errorf("through %s: %+v", m.name, report)
		}
		f.wantAllRun("b")
	}
}

func TestRivalIsATroubleUntilTheNextApply(t *testing.T) {
	f := startFleet(t, 3)
	e1, e3 := f.members[0], f.members[2]
	e3.side = 1
	e1.apply("a")
	e1.apply("b")
	e3.apply("c")
	f.heal()
	f.wantAllRun("c")
	if got := e1.keeper.Troubles(); len(got) != 1 || got[0].Kind != api.RivalApply || got[0].Subject != "id2" {
		t.Errorf("troubles = %v", got)
	}
	e1.apply("c")
	if got := e3.keeper.Troubles(); got != nil {
		t.Errorf("after another apply, troubles = %v", got)
	}
}

func TestApplySentAgainAfterItsLeaderDiedIsNotItsOwnRival(t *testing.T) {
	f := startFleet(t, 2)
	e1, e2 := f.members[0], f.members[1]
	request := f.request(api.Apply, "a")
	f.onCommit = func() { e1.keeper = nil }
	e1.do(request)
	f.onCommit, f.clock = nil, f.clock.Add(time.Second)
	e2.do(request)
	f.heal()
	f.wantAllRun("a")
	if got := e1.keeper.Troubles(); got != nil {
		t.Errorf("troubles = %v", got)
	}
}

func TestMemberAwayForMoreThanTheLogHoldsIsNoRival(t *testing.T) {
	f := startFleet(t, 2)
	f.members[0].apply("a")
	f.members[1].keeper = nil
	for i := range maxEntries + 1 {
		f.members[0].apply(fmt.Sprint(i))
	}
	f.heal()
	if d := f.members[1].keeper.Current(); len(d.Log) != maxEntries || len(d.Rivals()) > 0 {
		t.Errorf("%d entries, and rivals %v", len(d.Log), d.Rivals())
	}
}

func TestMemberThatCannotSaveLagsUntilItCan(t *testing.T) {
	f := startFleet(t, 2)
	e2 := f.members[1]
	testkit.Must(t, os.WriteFile(e2.dir, nil, 0o600)) // where its folder should be
	if report := f.members[0].apply("a"); len(report.Lagging) != 1 || len(e2.keeper.Troubles()) != 1 {
		t.Errorf("report %+v, and troubles %v", report, e2.keeper.Troubles())
	}
	testkit.Must(t, os.Remove(e2.dir))
	f.heal()
	if info, err := os.Stat(filepath.Join(e2.dir, FileName)); err != nil || info.Mode().Perm() != 0o600 || e2.keeper.Troubles() != nil {
		t.Errorf("the file: %v, %v", info, err)
	}
}

func openText(t *testing.T, text []byte) (*Keeper, error) {
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, FileName), text, 0o600))
	return Open(Options{Dir: dir, Log: slog.New(slog.DiscardHandler)})
}

func TestVersion1OpensAndALaterOneIsLeftAlone(t *testing.T) {
	sample := testkit.Value(os.ReadFile("testdata/version1.json"))
	d := testkit.Value(openText(t, sample)).Current()
	if d.Latest().Action != api.Apply || len(d.Rivals()) != 1 || !bytes.Contains(d.Config.Text, []byte("blog")) ||
		string(d.Config.Files["sorry.html"]) != "<h1>Sorry</h1>\n" || bytes.Contains(d.Previous.Text, []byte("blog")) {
		t.Errorf("the sample reads as %+v", d)
	}
	// Members compare digests of this form.
	if again := testkit.Value(json.MarshalIndent(d, "", "\t")); !bytes.Equal(again, bytes.TrimSpace(sample)) {
		t.Errorf("the sample is written as\n%s", again)
	}
	if _, err := openText(t, bytes.Replace(sample, []byte(`"version": 1`), []byte(`"version": 2`), 1)); err == nil {
		t.Error("version 2 opened")
	}
}

func FuzzDocumentsMergeInAnyOrder(f *testing.F) {
	f.Add(testkit.Value(os.ReadFile("testdata/version1.json")), []byte(`{"version":1,"log":[{"id":"x","time":"2027-01-02T12:00:30Z","action":"release"}]}`))
	f.Fuzz(func(t *testing.T, one, other []byte) {
		var a, b Document
		if json.Unmarshal(one, &a) != nil || json.Unmarshal(other, &b) != nil {
			return
		}
		a.Sum, b.Sum = a.sum(), b.sum()
		if check(&a) != nil || check(&b) != nil {
			return
		}
		ab, ba := Merge(a, b), Merge(b, a)
		if err := check(&ab); err != nil || !slices.Equal(ids(ab.Log), ids(ba.Log)) {
			t.Errorf("merged to %v and to %v: %v", ab.Log, ba.Log, err)
		}
	})
}

func TestDamageThatLeavesTheJSONWholeIsFound(t *testing.T) {
	packed := func(text string) *api.PackedConfig {
		return &api.PackedConfig{Name: "ringcdn.yaml", Text: []byte(text), Files: map[string][]byte{"users": []byte(text + "ann")}}
	}
	entry := Entry{ID: "a", Time: time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC), Action: api.Apply}
	whole := testkit.Value(json.Marshal(Document{}.with(entry, packed("new"), packed("old"))))
	if k := testkit.Value(openText(t, whole)); k.Current().Config == nil || k.Damaged() != "" {
		t.Fatal("the whole copy does not open")
	}
	for was, is := range map[string]string{`"bmV3"`: `"bmV4"`, `"b2xk"`: `"b2xl"`, "YW5u": "YW5v", "users": "usert", "previous": "qrevious", "2027": "2127"} {
		if k := testkit.Value(openText(t, bytes.Replace(whole, []byte(was), []byte(is), 1))); k.Current().Config != nil || k.Damaged() == "" {
			t.Errorf("a copy with %s for %s is used", is, was)
		}
	}
}

func TestBareApplyFromAnotherPlaceNeedsForce(t *testing.T) {
	f := startFleet(t, 2)
	bare := func(from, text string, force bool) {
		r := f.request(api.Apply, text)
		r.Config.From, r.Bare, r.Force = from, true, force
		f.members[f.applies%2].do(r)
	}
	bare("a:/c.yaml", "1", false)
	bare("a:/c.yaml", "2", false)
	f.wantAllRun("2")
	bare("b:/c.yaml", "1", false)
	bare("b:/c.yaml", "1, edited", false)
	f.wantAllRun("2")
	bare("b:/c.yaml", "1", true)
	f.wantAllRun("1")

	// An undo brings back the place too.
	f.members[0].do(f.request(api.Undo, ""))
	bare("b:/c.yaml", "1", false)
	f.wantAllRun("2")
	bare("a:/c.yaml", "3", false)
	f.wantAllRun("3")

	// A copy that is current moves the place.
	bare("b:/c.yaml", "3", false)
	bare("b:/c.yaml", "4", false)
	f.wantAllRun("4")
}

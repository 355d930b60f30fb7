package edge_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/origin"
)

// runOn is one run of e1, with its purge log and a disk cache in dir. An edge with
// no cluster starts no sweep of lost slots, so it stands for one whose sweep is slow.
func runOn(t *testing.T, dir string, cluster edge.Cluster, c site.Config, life func(*rig)) {
	r := &rig{t: t, origin: new(fakeUpstream), purges: testkit.Value(purge.Open(purge.Options{Dir: dir}))}
	defer r.purges.Close()
	r.purges.CaughtUp()
	objects := testkit.Value(store.Open(store.Options{Memory: 32 << 20, Disk: 32 << 20, Dir: filepath.Join(dir, "cache"), Epoch: r.purges.Epoch()}))
	defer objects.Close()
	r.Edge = edge.New(edge.Options{
		Name: "e1", Store: objects, Purges: r.purges, Traffic: new(traffic.Counters), Cluster: cluster,
		Connect: func(origin.Config) edge.Origin { return r.origin },
	})
	defer r.Close()
	r.configure(c)
	r.setEdges("e1")
	r.origin.set(reply(http.StatusOK, "page", anHour))
	life(r)
	synctest.Wait()
}

func TestSlotThatWasLostAndNotSweptServesNoOldCopyAfterARestart(t *testing.T) {
	plain, rerouted := site.Config{}, site.Config{RouteBy: byFolder}
	for name, c := range map[string]struct {
		lostUnder    []site.Config
		told, untold string
		wantTold     string
	}{
		"the same routing": {[]site.Config{plain}, targetRanked(3, 0), targetRanked(4, 0), "page"},
		"another routing":  {[]site.Config{rerouted}, targetRanked(0, 3), targetRanked(0, 4), "written"},
		"two routings":     {[]site.Config{rerouted, plain}, targetRanked(0, 3), targetRanked(0, 4), "written"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				runOn(t, dir, nil, plain, func(r *rig) {
					r.get(c.told)
					r.get(c.untold)
					for _, config := range c.lostUnder {
						r.setEdges("e1")
						r.configure(config)
						r.setEdges(fiveEdges()...)
					}
				})
				runOn(t, dir, nil, plain, func(*rig) {}) // this one ends too soon as well
				runOn(t, dir, new(fakeCluster), plain, func(r *rig) {
					r.origin.set(reply(http.StatusOK, "written", anHour))
					r.expect(r.get(c.untold), "written", "stored")
					r.expect(r.get(c.told), c.wantTold, "")
				})
				runOn(t, dir, nil, plain, func(r *rig) { r.expect(r.get(c.untold), "written", "hit") })
			})
		})
	}
}

func TestLossesThatOutrunTheSweepEmptyTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runOn(t, t.TempDir(), nil, site.Config{}, func(r *rig) {
			told := targetRanked(3, 0)
			r.get(told)
			for i := range 17 {
				r.expect(r.get(told), "page", "hit")
				r.configure(site.Config{Hosts: []string{fmt.Sprint(i, ".test")}})
				r.setEdges(fiveEdges()...)
				r.setEdges("e1")
			}
			r.expect(r.get(told), "page", "stored")
		})
	})
}

// countingCluster counts the rules that it is asked to record.
type countingCluster struct {
	fakeCluster
	rules atomic.Int64
}

func (c *countingCluster) Record(_ context.Context, rules []purge.Rule, _ []string) error {
	c.rules.Add(int64(len(rules)))
	return nil
}

func TestWritesThatADiskMissesArePurgedOnceUntilItIsMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, cluster := t.TempDir(), new(countingCluster)
		obstacle := filepath.Join(dir, "cache")
		testkit.Must(t, os.WriteFile(obstacle, nil, 0o600))
		runOn(t, dir, cluster, site.Config{}, func(r *rig) {
			writeThrice := func(wantRules int64) {
				t.Helper()
				for range 3 {
					r.do(t.Context(), request(http.MethodPut, "/a"))
					time.Sleep(time.Minute)
				}
				if got := cluster.rules.Load(); got != wantRules {
					t.Errorf("%d rules were recorded, want %d", got, wantRules)
				}
			}
			writeThrice(1)
			testkit.Must(t, os.Remove(obstacle))
			writeThrice(2)
		})
	})
}

func TestStandInThatIsNotToldOfWritesServesNoOldCopyAfterACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, told, untold := t.TempDir(), targetRanked(3, 0), targetRanked(4, 0)
		cutOff := new(fakeCluster)
		cutOff.set(func(context.Context, *message.Request, *message.Response) error { return io.ErrUnexpectedEOF })
		runOn(t, dir, nil, site.Config{}, func(r *rig) { r.get(told) })
		runOn(t, dir, cutOff, site.Config{}, func(r *rig) {
			r.setEdges(fiveEdges()...) // its sweep ends, so only the fill leaves something to lose
			r.expect(r.get(untold), "page", "stored")
		})
		runOn(t, dir, cutOff, site.Config{}, func(r *rig) {
			r.origin.set(reply(http.StatusOK, "written", anHour))
			r.expect(r.get(untold), "written", "stored")
			r.expect(r.get(told), "page", "hit")
			r.setEdges(fiveEdges()...)
			r.get(untold)
			r.setEdges("e1")
			r.expect(r.get(untold), "written", "stored")
		})
		runOn(t, dir, nil, site.Config{}, func(r *rig) { r.expect(r.get(untold), "written", "hit") })
	})
}

func TestSlotWhoseSweepFailedServesNoOldCopyAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, told, untold := t.TempDir(), targetRanked(3, 0), targetRanked(4, 0)
		runOn(t, dir, nil, site.Config{}, func(r *rig) {
			r.get(told)
			r.get(untold)
		})

		folder := filepath.Join(dir, "cache")
		testkit.Must(t, os.Rename(folder, folder+".away"))
		testkit.Must(t, os.WriteFile(folder, nil, 0o600))
		runOn(t, dir, new(fakeCluster), site.Config{}, func(r *rig) { r.setEdges(fiveEdges()...) })
		testkit.Must(t, os.Remove(folder))
		testkit.Must(t, os.Rename(folder+".away", folder))

		runOn(t, dir, new(fakeCluster), site.Config{}, func(r *rig) {
			r.origin.set(reply(http.StatusOK, "written", anHour))
			r.expect(r.get(untold), "written", "stored")
			r.expect(r.get(told), "page", "hit")
		})
	})
}

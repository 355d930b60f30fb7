package compress

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestAFloodGetsABoundedRateAndLeavesRoomForOthers(t *testing.T) {
	const page, seconds = 100 << 10, 120
	var a allowance
	var done int64
	start := time.Now()
	for ms := range seconds * 1000 {
		now := start.Add(time.Duration(ms) * time.Millisecond)
		if a.take("flooded", page, 1, now) {
			done += page
		}
		if ms%1000 == 0 && !a.take("quiet", page, 1, now) {
			t.Fatalf("the quiet site was refused after %d ms", ms)
		}
	}
	if rate := done / seconds >> 20; rate < 7 || rate > 8 {
		t.Errorf("the flood had %d MiB a second, want about 8", rate)
	}
	if !a.take("large", MaxSize, 1, start.Add(seconds*time.Second)) {
		t.Error("the flood left no room for the largest body")
	}
	a.take("late", page, 1, start.Add(time.Hour))
	if len(a.bySite) != 1 {
		t.Errorf("%d sites are remembered after an hour, want 1", len(a.bySite))
	}
}

func TestSitesTakeTurnsByBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tasks := task.NewGroup()
		defer tasks.Close()
		panics := 0
		tasks.Panicked = func(any) { panics++ }
		var q queue
		q.init(tasks, func() int { return 1 })
		gate := make(chan struct{})
		q.add("first", 1, func(*worker) {
			<-gate
			panic("which must cost only this job")
		})
		var order []string
		for _, site := range slices.Concat(slices.Repeat([]string{"L"}, 3), slices.Repeat([]string{"s"}, 6)) {
			q.add(site, map[string]int64{"L": 300, "s": 100}[site], func(*worker) { order = append(order, site) })
		}
		close(gate)
		synctest.Wait()
		if got := strings.Join(order, ""); got != "LsssLsssL" || panics != 1 {
			t.Errorf("the order was %s, with %d panics", got, panics)
		}
		time.Sleep(linger + time.Second)
		synctest.Wait()
		if q.workers != 0 {
			t.Error("an idle worker keeps its encoders")
		}
	})
}

func TestAClientWaitsOnlyBrieflyForAnotherSitesWork(t *testing.T) {
	for busy, want := range map[string]time.Duration{"other": maxWaitForOthers, "shop": maxWait} {
		synctest.Test(t, func(t *testing.T) {
			objects, tasks := testkit.Value(store.Open(store.Options{Memory: 32 << 20})), task.NewGroup()
			defer objects.Close()
			defer tasks.Close()
			c := New(objects, tasks, nil)
			c.quick.add(busy, MaxSize, func(w *worker) { <-w.ctx.Done() })
			synctest.Wait()
			start := time.Now()
			c.Make(t.Context(), "shop", new(store.Encodings), MinSize, Gzip)
			if waited := time.Since(start); waited != want {
				t.Errorf("behind a job of %s, the client waited %v, want %v", busy, waited, want)
			}
		})
	}
}

package purge

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// outage is the log of the live edge e1, which takes writes that e2 misses.
type outage struct {
	*Missed
	t    *testing.T
	back atomic.Bool // e2 is listed as live
}

func duringOutage(t *testing.T, story func(t *testing.T, o *outage)) {
	synctest.Test(t, func(t *testing.T) {
		o, l := &outage{t: t}, open(t, Options{Sweep: func(ctx context.Context) error {
			<-ctx.Done() // a sweep that never keeps up
			return ctx.Err()
		}})
		l.SetEdge("e1")
		o.Missed = NewMissed(l, func(string) (bool, bool) { return o.back.Load(), true }, func(rules []Rule, _ []string) {
			if _, err := l.Start(rules); err != nil {
				t.Error(err)
			}
		})
		go o.Run(t.Context())
		story(t, o)
	})
}

func (o *outage) write(spelling string) { o.Note(o.t.Context(), "shop", spelling, []string{"e2"}) }

func (o *outage) records() uint64 { return o.log.Seen()[o.log.source] }

func (o *outage) absentee() *Log {
	l := open(o.t, Options{})
	l.SetEdge("e2")
	return l
}

func TestRepeatedWritesMakeOnePurge(t *testing.T) {
	duringOutage(t, func(t *testing.T, o *outage) {
		for range 1000 {
			o.write("/a")
			time.Sleep(reviewInterval / 10)
		}
		if got := o.records(); got != 1 {
			t.Errorf("%d records, want 1", got)
		}
	})
}

func TestWriteIsPurgedAgainForAnEdgeThatCameBackUnseen(t *testing.T) {
	duringOutage(t, func(t *testing.T, o *outage) {
		e2 := o.absentee()
		o.write("/once")
		o.write("/twice")
		testkit.Must(t, catchUp(e2, o.log))
		fetched := e2.Stamp()
		o.write("/twice")

		o.back.Store(true)
		o.Review()
		synctest.Wait()
		testkit.Must(t, catchUp(e2, o.log))
		wantVerdict(t, e2, "/twice", fetched, Hard)
		wantVerdict(t, e2, "/once", fetched, Keep)
	})
}

func TestManyWritesCostOnlyTheAbsentEdgeItsSite(t *testing.T) {
	duringOutage(t, func(t *testing.T, o *outage) {
		e2 := o.absentee()
		here, there := o.log.Stamp(), e2.Stamp()
		var writers sync.WaitGroup
		for writer := range 20 {
			writers.Go(func() {
				for i := range 5000 {
					o.write(fmt.Sprint("/", writer, "/", i))
				}
			})
		}
		writers.Wait()
		if got := o.records(); got > maxMissed/recordOverhead {
			t.Errorf("%d records", got)
		}
		testkit.Must(t, catchUp(e2, o.log))
		wantVerdict(t, e2, "/19/4999", there, Hard)
		wantVerdict(t, o.log, "/other", here, Keep)
		if got := e2.Check("blog", "/", nil, there); got != Keep {
			t.Errorf("another site's object is %v", got)
		}
	})
}

// An edge that is live and cannot be told gets a new allowance each second.
func TestWritesNeverFillTheLog(t *testing.T) {
	duringOutage(t, func(t *testing.T, o *outage) {
		o.back.Store(true)
		before, long := o.log.Stamp(), strings.Repeat("a", MaxValue-10)
		for i := range 2000 {
			o.write(fmt.Sprint("/", i, long))
			time.Sleep(reviewInterval / 20)
		}
		wantVerdict(t, o.log, "/other", before, Keep)
	})
}

func TestWriteThatNoRuleCanNameIsCovered(t *testing.T) {
	duringOutage(t, func(t *testing.T, o *outage) {
		e2, long := o.absentee(), "/"+strings.Repeat("a", MaxValue)
		before := e2.Stamp()
		o.write(long)
		testkit.Must(t, catchUp(e2, o.log))
		wantVerdict(t, e2, long, before, Hard)
	})
}

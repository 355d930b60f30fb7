package store

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

const pageSize = 30_000

// putPage stores the page as a revalidation at some time would.
func putPage(s *Store, at time.Duration, fields string) *Entry {
	e := newEntry("/page", content("/page", pageSize))
	date := "Date: " + time.Unix(0, int64(at)).String() + "\r\n"
	e.Fields = message.Lines(fields + date)
	if at == 0 {
		e.Fields = message.Lines(date + fields)
	}
	e.Freshness = policy.NewFreshness(e.Status, e.Fields, int64(at))
	s.Put(e)
	return e
}

const (
	shortLived = "Cache-Control: max-age=1\r\n"
	stricter   = shortLived + "Content-Security-Policy: sandbox\r\n"
)

func TestRevalidationsDoNotWriteTheBodyAgain(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string]func(i int) string{
		"no lifetime":       func(int) string { return "Cache-Control: no-cache\r\n" },
		"a short one":       func(int) string { return shortLived },
		"a changing header": func(i int) string { return fmt.Sprintf("%sX-Request-Id: %d\r\n", shortLived, i) },
	} {
		o, _ := diskOptions(t, 8*mib, 64*mib)
		s := open(t, o)
		var last *Entry
		for i := range 100 {
			last = putPage(s, time.Duration(i)*time.Second, fields(i))
			settle(t, s)
		}
		if got := s.Stats().DiskBytes; got > 2*pageSize {
			t.Errorf("%s: %d bytes were written", name, got)
		}
		s.Close()
		if e := open(t, o).Load("/page", anyEntry); e == nil || !e.onlyRedates(last) {
			t.Errorf("%s: the last header did not outlive a restart", name)
		}
	}
}

func TestCrashRevivesNoFresherAndNoLaxerPage(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 8*mib, 64*mib)
	s := open(t, o)
	afterCrash := func() *Entry {
		settle(t, s)
		return open(t, crashCopy(t, o)).Load("/page", anyEntry)
	}
	first := putPage(s, 0, shortLived)
	putPage(s, time.Second, shortLived)
	if e := afterCrash(); e == nil || !e.sameVersion(first) {
		t.Error("the first record does not stand in")
	}
	putPage(s, 2*time.Second, stricter)
	putPage(s, 3*time.Second, stricter)
	if e := afterCrash(); e != nil {
		t.Errorf("the page is back, with %q", e.Fields)
	}
	late := putPage(s, rewriteInterval, stricter)
	if e := afterCrash(); e == nil || !e.sameVersion(late) {
		t.Error("a renewal long after the last write was not saved")
	}
}

func TestRemovingARenewalRemovesItsStandIn(t *testing.T) {
	t.Parallel()
	for _, reloaded := range []bool{false, true} {
		for _, written := range []bool{false, true} {
			o, _ := diskOptions(t, 8*mib, 64*mib)
			s := open(t, o)
			putPage(s, 0, shortLived)
			if written {
				settle(t, s)
			}
			putPage(s, time.Second, shortLived)
			last := putPage(s, 2*time.Second, shortLived)
			if reloaded {
				emptyMemory(s)
				s.Load("/page", anyEntry)
			}
			s.Remove(last)
			if s.Load("/page", anyEntry) != nil {
				t.Errorf("reloaded %t, written %t: the page is back", reloaded, written)
			}
		}
	}
}

func TestEvictedRenewalIsSavedButNotPastASweep(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 8*mib, 64*mib)
	s := open(t, o)
	evict := func() {
		for s.memory.takeOldest(probation, s.memory.evict) || s.memory.takeOldest(protected, s.memory.evict) {
		}
	}
	putPage(s, 0, shortLived)
	changed := putPage(s, time.Second, stricter)
	evict()
	if e := s.Load("/page", anyEntry); e == nil || !e.sameVersion(changed) {
		t.Fatal("an evicted renewal was lost")
	}
	putPage(s, 2*time.Second, shortLived)
	put(s, "/other", 1)
	testkit.Must(t, s.Sweep(context.Background(), func(*Entry) bool { evict(); return true }))
	if s.Load("/page", anyEntry) != nil {
		t.Error("a renewal that was evicted during a sweep outlived it")
	}
}

// putPages stores n pages of 30 KB as they were at a time, and waits for the disk.
func putPages(t *testing.T, s *Store, n int, at time.Duration, fields string) {
	body := content("page", 30_000)
	for i := range n {
		e := newEntry(fmt.Sprint("/p", i), body)
		e.Fields = message.Lines("Date: " + time.Unix(0, int64(at)).String() + "\r\n" + fields)
		e.Freshness = policy.NewFreshness(e.Status, e.Fields, int64(at))
		s.Put(e)
		s.Get([]byte(e.Key), anyEntry)
		if i%200 == 0 {
			settle(t, s)
		}
	}
	settle(t, s)
}

func TestStopLosesNoRevalidatedPage(t *testing.T) {
	const pages = 2000 // more than the disk's queue takes
	for _, renewed := range []string{shortLived, shortLived + "X-Request-Id: 2\r\n"} {
		o, _ := diskOptions(t, 72*mib, 512*mib)
		s := open(t, o)
		putPages(t, s, pages, time.Second, shortLived)
		putPages(t, s, pages, 3*time.Second, renewed)
		s.Close()
		s = open(t, o)
		for i := range pages {
			if len(s.Peek(fmt.Sprint("/p", i))) == 0 {
				t.Fatalf("renewed with %q: page %d is gone", renewed, i)
			}
		}
	}
}

func TestEvictingARevalidatedPageMakesRoom(t *testing.T) {
	o, _ := diskOptions(t, 64*mib, 512*mib)
	s := open(t, o)
	putPages(t, s, 1900, time.Second, shortLived)
	putPages(t, s, 1900, 3*time.Second, shortLived+"X-Request-Id: 2\r\n")
	before := s.Stats().Objects
	for i := range 8 {
		put(s, fmt.Sprint("/large", i), mib)
		settle(t, s)
	}
	if lost := before - s.Stats().Objects; lost > 8*mib/30_000 {
		t.Errorf("8 MiB displaced %d pages of 30 KB", lost)
	}
}

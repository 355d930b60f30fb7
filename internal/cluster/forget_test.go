package cluster

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestMemberIsForgottenOnlyAfterOneUnbrokenAbsence(t *testing.T) {
	r := newRoster(Member{Name: "e1", State: Up, Run: 1})
	e2, start := Member{Name: "e2", State: Up, Run: 1}, time.Now()
	wantKnown := func(minutes time.Duration, want bool) {
		t.Helper()
		for _, m := range r.overdue(start.Add(minutes * time.Minute)) {
			r.forget(m)
		}
		if _, known := r.member("e2"); known != want {
			t.Fatalf("after %d minutes, e2 is known: %t", minutes, known)
		}
	}
	r.alive(e2)
	r.dead(e2)
	wantKnown(0, true)
	wantKnown(100, true) // forget_after is not set
	r.alive(e2)
	r.forgetAfter = time.Hour
	wantKnown(110, true)
	r.dead(e2)
	wantKnown(120, true)
	wantKnown(179, true)
	wantKnown(180, false)
	r.alive(e2)
	wantKnown(181, true)
}

func TestMemberStaysListedUntilItsPurgeIsRecorded(t *testing.T) {
	e1 := newLab(t).prepare("e1", func(o *Options) {
		o.BeforeForget = func(context.Context, Member) error { return errors.New("not saved") }
	})
	e1.roster.hear(absences{Down: []Member{{Name: "e2", Run: 1}}})
	testkit.WantError(t, e1.Forget(t.Context(), "e2"), "not saved")
	e1.SetForgetAfter(time.Nanosecond)
	e1.roster.overdue(time.Now().Add(-time.Hour))
	e1.forgetAbsent()
	if e1.stateOf("e2") != Down {
		t.Error("e2 is forgotten")
	}
}

func TestOldNewsForgetsAMemberThatHasReturnedOnlyWithAnotherPurge(t *testing.T) {
	l, purges := newLab(t), 0
	counting := func(o *Options) {
		o.BeforeForget = func(context.Context, Member) error { purges++; return nil }
	}
	e1, e2 := l.prepare("e1", counting), Member{Name: "e2", State: Up, Run: 1}
	news := absences{Forgotten: map[string]int64{"e2": e2.Run}}
	hear := func(wantPurges int) {
		t.Helper()
		e1.roster.hear(news)
		e1.forgetAbsent()
		if _, known := e1.Member("e2"); known || purges != wantPurges {
			t.Fatalf("e2 is known: %t, after %d purges; want it forgotten after %d", known, purges, wantPurges)
		}
	}
	e1.roster.alive(e2)
	e1.roster.dead(e2)
	hear(0)

	e1.roster.alive(e2)
	e1.roster.dead(e2)
	e1.saveMembers()
	e1.kill()
	e1 = l.prepare("e1", counting)
	hear(1)
	hear(1)
}

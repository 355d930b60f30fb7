package testkit_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// recorder keeps the failure that a helper reports.
type recorder struct{ failure string }

func (r *recorder) Helper()                           {}
func (r *recorder) Fatalf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }

func TestHelpersFailOnlyWhenTheyShould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		soon := time.Now().Add(testkit.Patience / 2)
		for i, c := range []struct {
			call func(testkit.T)
			want string
		}{
			{func(t testkit.T) { testkit.Await(t, "soon", func() bool { return time.Now().After(soon) }) }, ""},
			{func(t testkit.T) { testkit.Await(t, "rain", func() bool { return false }) }, "waited 1m0s for rain"},
			{func(t testkit.T) { testkit.Receive(t, time.After(time.Second), "a tick") }, ""},
			{func(t testkit.T) { testkit.Receive(t, make(chan int), "a number") }, "waited 1m0s for a number"},
			{func(t testkit.T) { testkit.Must(t, nil) }, ""},
			{func(t testkit.T) { testkit.Must(t, errors.New("disk full")) }, "disk full"},
		} {
			var r recorder
			c.call(&r)
			if r.failure != c.want {
				t.Errorf("case %d: failure = %q, want %q", i, r.failure, c.want)
			}
		}
	})
}

package logonce_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/logonce"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestFaultIsSaidAgainOnlyAfterTheGapOrAClear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := logonce.New(slog.New(slog.NewTextHandler(&out, nil)), time.Minute)
		expect := func(after string, want int) {
			t.Helper()
			log.Warn("disk", "full")
			if got := strings.Count(out.String(), "full"); got != want {
				t.Errorf("after %s: said %d times, want %d", after, got, want)
			}
		}
		expect("the start", 1)
		log.Error("origin", "down")
		time.Sleep(59 * time.Second)
		expect("59 s and another fault", 1)
		time.Sleep(time.Second)
		expect("a minute", 2)
		log.Clear("disk")
		expect("a clear", 3)
	})
}

func TestLastingFaultIsSaidAgainOnlyAfterASilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out testkit.Buffer
		log := logonce.NewAfterSilence(out.Logger(), time.Minute)
		for _, step := range []struct{ seconds, want int }{{0, 1}, {59, 1}, {59, 1}, {60, 2}} {
			time.Sleep(time.Duration(step.seconds) * time.Second)
			log.Warn("disk", "full")
			if got := strings.Count(out.String(), "full"); got != step.want {
				t.Errorf("after %d s more: said %d times, want %d", step.seconds, got, step.want)
			}
		}
	})
}

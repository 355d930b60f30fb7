package task_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

func TestCloseEndsTasksAndAdmitsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := task.NewGroup()
		var cleaned atomic.Bool
		g.Go(func() {
			if task.Pause(g.Context(), time.Hour) {
				t.Error("the pause outlasted the group")
			}
			if g.Go(func() {}) {
				t.Error("a task started after the stop")
			}
			g.Run(func() { cleaned.Store(true) })
		})
		g.Close()
		if !cleaned.Load() {
			t.Error("Close returned before the task had cleaned up")
		}
	})
}

package origin

import (
	"fmt"
	"runtime/debug"

	"github.com/ringcdn/ringcdn/internal/task"
)

// guarded turns a panic in work that has a goroutine of its own into an
// error, for the request that awaits it.
func guarded(what string, work func() error) (err error) {
	task.Guard(func(cause any) { err = fmt.Errorf("panic in %s: %v\n%s", what, cause, debug.Stack()) }, func() { err = work() })
	return err
}

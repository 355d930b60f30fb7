package edge

import (
	"context"
	"sync"

	"github.com/ringcdn/ringcdn/edge/transfer"
)

// audience is the clients that wait for a fill's head. When the last has left,
// the fetch goes on only if its site may have one more that is unattended.
type audience struct {
	share  *transfer.Share
	cancel context.CancelFunc

	mu         sync.Mutex
	clients    int
	unattended bool // it holds one of the site's places for that
	over       bool // the head has come, or the fetch was given up
	givenUp    bool
}

// arrive adds a client, unless the fetch has been given up.
func (a *audience) arrive() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clients++
	return !a.givenUp
}

func (a *audience) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clients--
	if a.clients == 0 && !a.over && !a.holdPlace() {
		a.over, a.givenUp = true, true
		a.cancel()
	}
}

func (a *audience) isCrowd() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.clients > 1
}

// mayOutlast reports whether the fetch will go on when its clients have left.
func (a *audience) mayOutlast() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.over && a.holdPlace()
}

func (a *audience) holdPlace() bool {
	a.unattended = a.unattended || a.share.BeginUnattended()
	return a.unattended
}

// dismiss is called when upstream has answered, or failed.
func (a *audience) dismiss() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unattended {
		a.share.EndUnattended()
	}
	a.over, a.unattended = true, false
	a.cancel()
}

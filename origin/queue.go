package origin

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"slices"
	"time"
)

// longQueue is a wait for a connection that is more than a passing burst.
const longQueue = time.Second

// maxQueue is how many of one site's requests may wait at one gate.
const maxQueue = 10_000

// need says which connections will do for a request.
type need struct {
	queued     func() // see [message.Request.Queued]; may be nil
	server     *server
	replayable bool
	retry      bool // a used connection has failed it, so it needs a new one
}

func (n need) metBy(c *conn) bool {
	return c.server == n.server && !n.retry && (n.replayable || time.Since(c.idleSince) <= safeIdleTime)
}

// turn is the right to one connection through a gate. It must end in one of
// [conn.release], [conn.close] and [turn.abandon].
type turn struct {
	gate   *gate
	tenant *tenant
	idle   *conn // see [gate.grant]
}

// abandon takes the lock, and ends a turn that has no connection.
func (t turn) abandon(lag time.Duration) {
	t.gate.returnFiles(1)
	t.gate.endTurnAfter(lag, t.tenant)
}

// waiter is a request in a queue.
type waiter struct {
	need
	tenant *tenant
	since  time.Time
	place  *list.Element // nil once it has left the queue

	ready chan struct{} // closed when idle or err has been set
	idle  *conn
	err   error
}

// enter takes the lock, and waits for a turn.
func (g *gate) enter(ctx context.Context, site string, want need) (turn, error) {
	if reused := g.lend(site, want); reused.idle != nil {
		return reused, nil
	}
	g.pool.mu.Lock()
	t := g.tenant(site)
	if g.admitsNewcomer(t) {
		idle := g.grant(t, want)
		g.pool.mu.Unlock()
		return turn{g, t, idle}, nil
	}
	w, err := g.enqueue(t, want)
	g.pool.mu.Unlock()
	if err != nil {
		return turn{}, err
	}

	if want.queued != nil {
		defer time.AfterFunc(longQueue, want.queued).Stop()
	}
	timeout := time.NewTimer(want.server.timeout)
	defer timeout.Stop()
	select {
	case <-w.ready:
	case <-ctx.Done():
		g.update(func() { g.dismiss(w, ctx.Err()) })
	case <-timeout.C:
		g.update(func() { g.dismiss(w, g.busy(fmt.Sprint("no connection came free in ", want.server.timeout))) })
	}
	return turn{g, t, w.idle}, w.err
}

// lend locks g alone, and returns a turn if one with a suitable connection is free.
func (g *gate) lend(site string, want need) turn {
	g.lockAlone()
	defer g.unlockAlone()
	if t := g.tenant(site); g.admitsNewcomer(t) {
		return turn{g, t, g.grantIdle(t, want)}
	}
	return turn{}
}

func (g *gate) admitsNewcomer(t *tenant) bool { return t.queue.Len() == 0 && g.admits(t) }

func (g *gate) enqueue(t *tenant, want need) (*waiter, error) {
	if t.queue.Len() >= maxQueue && !want.retry {
		return nil, g.busy(fmt.Sprint(maxQueue, " requests are waiting for a connection"))
	}
	if t.queue.Len() == 0 {
		g.queued = append(g.queued, t)
	}
	w := &waiter{need: want, tenant: t, since: time.Now(), ready: make(chan struct{})}
	if want.retry {
		w.place = t.queue.PushFront(w) // it has queued once already
	} else {
		w.place = t.queue.PushBack(w)
	}
	g.dispatch()
	if g.pool.shortOfFiles[g] {
		for _, other := range g.pool.gates {
			other.yieldTo(g)
		}
	}
	return w, nil
}

// dispatch gives turns to those who wait: first to the site that has fewest,
// and within a site in order of arrival.
func (g *gate) dispatch() {
	for len(g.queued) > 0 {
		t := slices.MinFunc(g.queued, func(a, b *tenant) int {
			return cmp.Or(cmp.Compare(a.turns, b.turns), a.first().since.Compare(b.first().since))
		})
		if !g.admits(t) {
			break
		}
		w := t.first()
		w.idle = g.grant(t, w.need)
		g.dismiss(w, nil)
	}
	if byLimit, byFiles := g.room(); len(g.queued) > 0 && byFiles < byLimit {
		g.pool.shortOfFiles[g] = true
	} else {
		delete(g.pool.shortOfFiles, g)
	}
}

func (t *tenant) first() *waiter { return t.queue.Front().Value.(*waiter) }

// dismiss ends w's wait with err, unless it has ended already.
func (g *gate) dismiss(w *waiter, err error) {
	if w.place == nil {
		return
	}
	w.tenant.queue.Remove(w.place)
	if w.tenant.queue.Len() == 0 {
		g.queued = slices.DeleteFunc(g.queued, func(t *tenant) bool { return t == w.tenant })
	}
	w.place, w.err = nil, err
	close(w.ready)
}

// dismissAll fails those who wait for s.
func (g *gate) dismissAll(s *server, err error) {
	for _, t := range slices.Clone(g.queued) {
		for e := t.queue.Front(); e != nil; {
			w := e.Value.(*waiter)
			e = e.Next()
			if w.server == s {
				g.dismiss(w, err)
			}
		}
	}
}

func (g *gate) busy(what string) error {
	if g.pool.shortOfFiles[g] {
		return fmt.Errorf("%w: %s; raise the limit on open files", ErrBusy, what)
	}
	return fmt.Errorf("%w: %s; origin_connections is %d", ErrBusy, what, g.limit)
}

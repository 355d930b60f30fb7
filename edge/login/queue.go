package login

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

const (
	// coresPerWorker gives wrong passwords at most a quarter of the CPU.
	coresPerWorker = 4

	// maxRest keeps a host that stalls during a check from stopping all logins afterwards.
	maxRest = 4 * time.Second

	maxWaiting = 256 // checks of one site
	maxWait    = 15 * time.Second
)

var errBusy = errors.New("no turn for a password check")

// guess is a password that has to be checked.
type guess struct {
	key     guessKey
	work    int64 // in rounds of bcrypt
	isRight func() bool
}

// guessKey is the same for guesses that can share a check.
type guessKey struct {
	site, user string
	client     netip.Addr
	digest     digest
}

// check is a guess in the queue, or being worked on.
type check struct {
	guess
	line     *line
	account  account
	audience int // how many requests wait for it

	done  chan struct{} // closed when the next two are set
	right bool
	err   error
}

// line is one site's part of the queue.
type line struct {
	waiting []*check // in order of arrival
	served  int64    // the work done for it; it starts from the queue's clock
	tally   *tally
	busy    time.Time // when a guess last got no turn
}

// queue runs checks on a bounded share of the CPU. The site that has had least
// work done goes first, and within it the client that has guessed least.
type queue struct {
	tasks      *task.Group
	maxWorkers int
	rest       float64 // after a wrong password, in times the check's length

	mu      sync.Mutex
	workers int
	checks  map[guessKey]*check
	lines   map[string]*line // by site
	clock   int64            // the work that had been done for the last line to get a turn, before that turn
}

func newQueue(tasks *task.Group, cores int) *queue {
	workers := (cores + coresPerWorker - 1) / coresPerWorker
	return &queue{
		tasks: tasks, maxWorkers: workers, rest: float64(workers*coresPerWorker)/float64(cores) - 1,
		checks: map[guessKey]*check{}, lines: map[string]*line{},
	}
}

// keepSites forgets all other sites that have nothing waiting.
func (q *queue) keepSites(keep func(site string) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.lines, func(site string, l *line) bool { return !keep(site) && len(l.waiting) == 0 })
}

// await returns the result of g, or of an equal guess that is under way.
func (q *queue) await(ctx context.Context, g guess) (right bool, err error) {
	defer func() {
		if errors.Is(err, errBusy) {
			q.noteBusy(g.key.site)
		}
	}()
	c := q.join(g)
	if c == nil {
		return false, errBusy
	}
	defer q.leave(c)
	select {
	case <-c.done:
		return c.right, c.err
	case <-time.After(maxWait):
		return false, errBusy
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (q *queue) noteBusy(site string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lines[site]; l != nil {
		l.busy = time.Now()
	}
}

func (q *queue) busySites(since time.Time) (sites []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for site, l := range q.lines {
		if l.busy.After(since) {
			sites = append(sites, site)
		}
	}
	return sites
}

// join returns the check that g has to wait for, or nil if it may not.
func (q *queue) join(g guess) *check {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c := q.checks[g.key]; c != nil {
		// While the queue is full, this client's new guesses get 429 at once. If this one
		// were let wait, the client would learn that a neighbour has sent the same password.
		if l := c.line; len(l.waiting) >= maxWaiting && byGuesses(c, l.last()) >= 0 {
			return nil
		}
		c.audience++
		return c
	}
	l := q.lines[g.key.site]
	if l == nil {
		l = &line{tally: newTally(time.Now())}
		q.lines[g.key.site] = l
	}
	l.served = max(l.served, q.clock) // idle time earns no credit
	c := &check{guess: g, line: l, audience: 1, done: make(chan struct{})}
	c.account = l.tally.charge(g.key.client, g.key.user, time.Now())
	q.checks[g.key], l.waiting = c, append(l.waiting, c)
	if len(l.waiting) > maxWaiting {
		q.dismiss(l.last())
	}
	if q.workers < q.maxWorkers && q.tasks.Go(q.work) {
		q.workers++
	}
	return c
}

func (q *queue) leave(c *check) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.audience--; c.audience == 0 {
		q.dismiss(c)
	}
}

// dismiss ends a check if it is still waiting. It needs q.mu.
func (q *queue) dismiss(c *check) {
	if c.line.remove(c) {
		c.account.refund()
		c.err = errBusy
		q.finish(c)
	}
}

func (q *queue) finish(c *check) {
	delete(q.checks, c.key)
	close(c.done)
}

// work runs checks until none is left.
func (q *queue) work() {
	for c := q.next(); c != nil; c = q.next() {
		began := time.Now()
		q.tasks.Guard(func() { c.right = c.isRight() })
		q.mu.Lock()
		if c.right {
			c.account.refund()
		}
		q.finish(c)
		q.mu.Unlock()
		// A right password is hashed only once, so those cannot keep a worker busy for long.
		if !c.right {
			task.Pause(q.tasks.Context(), min(time.Duration(q.rest*float64(time.Since(began))), maxRest))
		}
	}
}

// next takes the check whose turn it is. If it returns nil, the worker must end.
func (q *queue) next() *check {
	q.mu.Lock()
	defer q.mu.Unlock()
	var least *line
	for _, l := range q.lines {
		if len(l.waiting) > 0 && (least == nil || l.served < least.served) {
			least = l
		}
	}
	if least == nil || q.tasks.Context().Err() != nil {
		q.workers--
		return nil
	}
	c := slices.MinFunc(least.waiting, byGuesses)
	least.remove(c)
	q.clock = least.served
	least.served += c.work
	return c
}

func byGuesses(a, b *check) int {
	return slices.CompareFunc(a.account[:], b.account[:], func(x, y *uint32) int { return cmp.Compare(*x, *y) })
}

// last returns the check whose turn would come last.
func (l *line) last() *check {
	last := l.waiting[0]
	for _, c := range l.waiting {
		if byGuesses(c, last) >= 0 {
			last = c
		}
	}
	return last
}

// remove reports whether c was waiting.
func (l *line) remove(c *check) bool {
	i := slices.Index(l.waiting, c)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return i >= 0
}

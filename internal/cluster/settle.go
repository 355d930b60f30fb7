package cluster

import (
	"slices"
	"time"
)

// A member that starts may have missed purges, and serves nothing that it had
// stored until it is settled. That takes the purges of either
//
//   - every member that it knows, which is how a whole cluster restarts; or
//   - one member that is settled itself.
//
// The second needs care, because of this order of events:
//
//  1. A takes a purge while B is down, and then goes down too.
//  2. C starts with an empty data folder. It knows nobody, so it is settled.
//  3. B starts and asks C, which is settled but lacks A's purge.
//
// So B's pull names the members that B finds down. When C hears of a stranger
// that way, it is unsettled until it has caught up again.

// firstRoundWait bounds how long Start waits for the first attempt to settle.
const firstRoundWait = time.Second

// settlePatience is how long members are waited for before the log says so.
const settlePatience = 10 * time.Second

func (c *Cluster) isSettled() bool {
	return c.settled.Load() == int64(c.roster.strangerCount())
}

// settle keeps this member settled. It closes firstRound after one attempt.
func (c *Cluster) settle(greeter string, firstRound chan<- struct{}) {
	if greeter != "" {
		// One member first, or all would send the same backlog.
		_ = c.CatchUp(c.tasks.Context(), greeter) // it is asked again below
	}
	answered := map[string]bool{}
	c.trySettling(answered)
	close(firstRound)
	for {
		var retry <-chan time.Time
		if !c.isSettled() {
			retry = time.After(c.timing.probe / 2)
		}
		if !c.await(c.unsettled, retry) {
			return
		}
		c.trySettling(answered)
	}
}

// trySettling asks all live members, and not just until one vouches: that one
// may itself have been cut off until a moment ago.
func (c *Cluster) trySettling(answered map[string]bool) {
	if c.isSettled() {
		return
	}
	strangers := c.roster.strangerCount()
	live, _ := c.roster.others()
	vouched := false
	for _, r := range each(live, func(m Member) Result[bool] {
		settled, err := c.pull(m, true)
		return Result[bool]{m, settled, err}
	}) {
		answered[r.Member.Name] = answered[r.Member.Name] || r.Err == nil
		vouched = vouched || r.Err == nil && r.Reply
	}
	live, down := c.roster.others() // with any that the answers named
	awaited := slices.DeleteFunc(names(slices.Concat(live, down)), func(name string) bool { return answered[name] })
	switch {
	case vouched, len(awaited) == 0:
		_ = c.opts.Purges.Save() // a failure is logged, and a restart catches up again
		c.opts.Purges.CaughtUp()
		c.settled.Store(int64(strangers))
	case c.opts.Purges.Behind() && time.Since(c.started) > settlePatience:
		c.faults.Warn("settle", "not using the objects saved before this start, since missing members may have purged them; "+
			"start those members, or run ringcdn forget", "members", awaited)
	}
}

package cluster

import (
	"context"
	"errors"
	"time"
)

// announceTimeout bounds the wait for members to act on news. Those that
// take longer get it by gossip.
const announceTimeout = 2 * time.Second

// noWait is the timeout for memberlist calls whose broadcast we do not wait
// for. To the library, 0 means for ever.
const noWait = time.Nanosecond

// Update edits this member's description: its State, Config or Region, say,
// but not its Name or Addr. It returns when [Options.OnChange] has shown the
// change on every live member, this one too, or after 2 s if one is silent.
// It must not be called from OnChange.
func (c *Cluster) Update(ctx context.Context, edit func(*Member)) error {
	list := c.gossip.Load()
	if list == nil {
		return errors.New("this member is still starting")
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	before := c.Self()
	if err := c.roster.editSelf(edit); err != nil {
		return err
	}
	if self := c.Self(); string(self.meta()) != string(before.meta()) && c.tasks.Context().Err() == nil {
		_ = list.UpdateNode(noWait) // always times out
		c.announce(ctx, self)
	}
	return nil
}

// GossipConfig changes this member's Config, and leaves it to gossip to spread
// that. It is for when all members change at once: with [Cluster.Update], each
// would call every other.
func (c *Cluster) GossipConfig(config string) error {
	c.editing.Lock()
	defer c.editing.Unlock()
	if err := c.roster.editSelf(func(self *Member) { self.Config = config }); err != nil {
		return err
	}
	if list := c.gossip.Load(); list != nil && c.tasks.Context().Err() == nil {
		_ = list.UpdateNode(noWait) // always times out
	}
	return nil
}

// Leave tells the others that this member is stopping, so that they list it
// as down at once. Call [Cluster.Close] next.
func (c *Cluster) Leave(ctx context.Context) {
	c.editing.Lock()
	defer c.editing.Unlock()
	list := c.gossip.Load()
	if list == nil || c.tasks.Context().Err() != nil {
		return
	}
	_ = list.Leave(noWait) // always times out
	self := c.Self()
	self.State = Down
	live, _ := c.roster.others()
	c.tellDirectly(ctx, live, self)
}

// Retire is [Cluster.Leave] for a member that is not expected back, as after
// a drain. The others forget it, so that neither status nor purge warns of it.
func (c *Cluster) Retire(ctx context.Context) {
	_ = c.Update(ctx, func(self *Member) { self.State = retired }) // errs only if it never joined
	c.Leave(ctx)
}

func (c *Cluster) announce(ctx context.Context, self Member) {
	live, _ := c.roster.others()
	c.tellDirectly(ctx, live, self)
	_, _ = c.awaitSight(c.tasks.Context(), self) // errs only on closing
}

// tellDirectly takes this member's news to each of the others, since gossip is slower
// and may miss one.
func (c *Cluster) tellDirectly(ctx context.Context, others []Member, self Member) {
	ctx, cancel := context.WithTimeout(ctx, c.timing.announce)
	defer cancel()
	for _, m := range others {
		c.tasks.Go(func() { _ = c.exchange(m.Addr) }) // gossip is the fallback
	}
	sees.CallAll(ctx, c.client, others, self)
}

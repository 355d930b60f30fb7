package cluster

import (
	"context"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// Start opens the ports and joins the cluster, or founds it if no other
// member answers. peer answers forwarded requests, and is nil on a member
// that is no edge. The errors are a port in use, a wrong secret and a name
// that is taken. Call [Cluster.Close] even after one.
func (c *Cluster) Start(ctx context.Context, peer message.Handler) error {
	c.started = time.Now()
	if err := c.servePeers(peer); err != nil {
		return err
	}
	g, err := c.introduce(ctx)
	if err != nil {
		return err
	}
	if err := c.outnumber(g.Members, g.Forgotten); err != nil {
		return err
	}
	if err := c.startGossip(); err != nil {
		return err
	}
	if g.Self.Name != "" {
		c.meet(g.Self)
	}
	c.publish()
	close(c.joined)
	c.saveMembers()
	firstRound := make(chan struct{})
	c.tasks.Go(func() { c.settle(g.Self.Name, firstRound) })
	for _, loop := range []func(){c.watch, c.keepMemory, c.keepJoined, c.reconcile, c.followPurges} {
		c.tasks.Go(loop)
	}
	c.await(firstRound, time.After(firstRoundWait))
	return nil
}

// Failed yields an error if this member must stop: it has found, after
// starting, that an older live member has its name.
func (c *Cluster) Failed() <-chan error {
	return c.failed
}

// Close stops the member without telling the others, as a crash would.
func (c *Cluster) Close() {
	c.tasks.Stop()
	c.editing.Lock() // waits out an edit, and later ones see that the tasks are stopped
	if list := c.gossip.Load(); list != nil {
		_ = list.Shutdown() // logs its errors, and returns none
	}
	c.editing.Unlock()
	c.link.Close()
	c.tasks.Close()
	c.client.Close()
}

// await waits for either channel, which may be nil. It returns false if c has closed.
func (c *Cluster) await(event <-chan struct{}, timer <-chan time.Time) bool {
	select {
	case <-event:
	case <-timer:
	case <-c.tasks.Context().Done():
	}
	return c.tasks.Context().Err() == nil
}

package node

import (
	"context"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/task"
)

// lastClients is how long an edge serves on after DNS answers have expired, for
// clients that got its address at the last moment.
const lastClients = 500 * time.Millisecond

// leaveRing returns when clients that follow DNS no longer come here. Meanwhile
// the edges that stand in for this one copy its objects, so that the origin is
// not asked for them while it is away.
func (n *Node) leaveRing() {
	if n.alone || !n.isEdge() {
		return
	}
	ctx, cancel := context.WithDeadline(n.life.patient, n.leaveDNS(cluster.Stopping))
	var lending sync.WaitGroup
	lending.Go(func() { n.edge.Lend(ctx) })
	n.linger(ctx)
	cancel()
	lending.Wait()
}

// leaveDNS takes the edge off the ring, and returns when the last client will
// have dropped its address.
func (n *Node) leaveDNS(state cluster.State) (forgotten time.Time) {
	n.update(func(self *cluster.Member) { self.State = state })
	return n.forgottenAt()
}

// forgottenAt is when the last client will have dropped an address that DNS gives now.
func (n *Node) forgottenAt() time.Time {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	linger := n.config.Load().DNS.Linger
	if n.opts.Linger != nil {
		linger = *n.opts.Linger
	}
	return n.answersExpire().Add(linger + lastClients)
}

// linger serves on until ctx ends, which must have a deadline.
func (n *Node) linger(ctx context.Context) {
	if deadline, _ := ctx.Deadline(); ctx.Err() == nil {
		wait := time.Until(deadline)
		n.log.Info("out of DNS; serving until cached answers have expired", "wait", wait.Round(time.Second/10))
		task.Pause(ctx, wait)
	}
}

func (n *Node) finishTransfers() {
	if !n.isEdge() {
		return
	}
	timeout := n.config.Load().ShutdownTimeout
	ctx, cancel := context.WithTimeout(n.life.alive, timeout)
	defer cancel()
	if cut := n.closePorts(ctx); cut > 0 && n.life.alive.Err() == nil {
		n.log.Warn("cutting the transfers that outlasted shutdown_timeout", "timeout", timeout, "transfers", cut)
	}
}

// closePorts closes the edge's public ports, and lets its transfers finish until
// ctx ends. It returns how many it had to cut.
func (n *Node) closePorts(ctx context.Context) (cut int) {
	// The transfers are counted first, since cutting them closes their connections.
	cutting, cutNow := context.WithCancel(context.Background())
	defer cutNow()
	stop := context.AfterFunc(ctx, func() {
		cut = n.openTransfers()
		n.edge.Stop()
		cutNow()
	})
	_ = n.server.Shutdown(cutting) // errs only if it has cut some
	n.peers.await(cutting)
	if !stop() {
		<-cutting.Done()
	}
	return cut
}

// openTransfers counts the transfers that share a client's connection as one.
func (n *Node) openTransfers() int { return n.server.Transfers() + int(n.peers.open.Load()) }

func (n *Node) reportLast() { n.control.ReportLast(n.life.alive) }

func (n *Node) leaveCluster() {
	if !n.alone {
		n.cluster.Leave(n.life.alive)
	}
	n.log.Info("stopped", "name", n.opts.Name)
}

// stopOverhead is for the steps of a stop that no setting governs, such as
// telling the others and saving the cache, with a margin.
const stopOverhead = 50 * time.Second

// LongestStop is how long [Node.Shutdown] may take, if it begins now.
func (n *Node) LongestStop() time.Duration {
	return time.Until(n.forgottenAt()) + n.config.Load().ShutdownTimeout + stopOverhead
}

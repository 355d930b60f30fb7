package node

import (
	"context"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/traffic/sample"
)

// closeTime bounds the closing of a node's parts, most of which write a file. It
// allows for saving the cache, and the 5 s that the disk tier's queue may take.
const closeTime = saveTime + 6*time.Second

// life holds the ways to end a node, from gentle to abrupt. Each implies
// those before it: kill also ends patient, and hurry also ends leaving.
type life struct {
	leaving context.Context // ended by leave: the node leaves the ring
	patient context.Context // ended by hurry: it stops waiting for DNS or a hand-over
	alive   context.Context // ended by kill: it stops waiting for anything
	saving  context.Context // ended by crash: it does not even save its cache
	leave   context.CancelFunc
	hurry   context.CancelFunc
	kill    context.CancelFunc
	crash   context.CancelFunc

	drainAsked  chan struct{} // closed when a drain is accepted
	drainMarked chan struct{} // closed when the writing of its mark has ended
	edgeEnded   chan struct{} // closed when a drain has left only the front end

	closeTime time.Duration

	done chan struct{}
	err  error // set before done is closed
}

func newLife() life {
	l := life{
		drainAsked: make(chan struct{}), drainMarked: make(chan struct{}), edgeEnded: make(chan struct{}),
		done: make(chan struct{}), closeTime: closeTime,
	}
	l.saving, l.crash = context.WithCancel(context.Background())
	l.alive, l.kill = context.WithCancel(l.saving)
	l.patient, l.hurry = context.WithCancel(l.alive)
	l.leaving, l.leave = context.WithCancel(l.patient)
	return l
}

// Shutdown begins what SIGTERM asks for: an edge leaves DNS, serves on while
// clients may hold its address, finishes its transfers, saves its cache and ends.
func (n *Node) Shutdown() { n.life.leave() }

// Stop is [Node.Shutdown] without the wait for DNS, as SIGINT asks. It also
// cuts that wait short, or a drain.
func (n *Node) Stop() { n.life.hurry() }

// Kill begins to end the node as a crash would: it tells nobody, cuts every
// transfer and saves nothing.
func (n *Node) Kill() { n.life.crash() }

// Done is closed once the node has ended, and holds no goroutine, port or file,
// unless its disk has stalled.
func (n *Node) Done() <-chan struct{} { return n.life.done }

// Err waits for the node to end. It returns the failure that ended it, or nil
// if it was asked to end.
func (n *Node) Err() error {
	<-n.life.done
	return n.life.err
}

// run is a node's life after its start.
func (n *Node) run() {
	defer close(n.life.done)
	var background sync.WaitGroup
	defer n.end(&background)
	if n.edge != nil {
		background.Go(n.measureLoad)
	}

	background.Go(func() { n.control.KeepHistory(n.life.alive) })
	background.Go(func() { n.control.LogTroubles(n.life.leaving) })

	n.awaitEnd(n.life.drainAsked)
	if timeout, draining := n.control.SettleDrain(); draining {
		if staying := n.drain(timeout); !staying {
			return
		}
		n.awaitEnd(nil)
	}
	n.unlessKilled(n.leaveRing, n.finishTransfers, n.reportLast, n.leaveCluster)
}

// end closes the node. If a stalled disk holds that up, the rest is left as a crash would leave it.
func (n *Node) end(background *sync.WaitGroup) {
	err := awaitDisk(n.life.closeTime, func() error {
		n.close()
		background.Wait()
		return nil
	})
	if err != nil {
		n.log.Warn("ending without closing every file", "cause", err)
	}
}

// awaitEnd waits until the node is to end, or for an event, which may be nil.
func (n *Node) awaitEnd(event <-chan struct{}) {
	var failed <-chan error
	if !n.alone {
		failed = n.cluster.Failed()
	}
	select {
	case <-event:
	case <-n.life.leaving.Done():
	case n.life.err = <-failed:
		n.Stop()
	}
}

func (n *Node) unlessKilled(steps ...func()) {
	for _, step := range steps {
		if n.life.alive.Err() == nil {
			step()
		}
	}
}

// measureLoad runs for as long as the node is an edge.
func (n *Node) measureLoad() {
	ctx, stop := context.WithCancel(n.life.alive)
	defer stop()
	take := func() sample.Snapshot {
		s := n.snapshot()
		if s.Edge == nil {
			stop()
			s.Edge = new(sample.Edge)
		}
		return s
	}
	n.meter.Run(ctx, take, func(s sample.Snapshot) { n.control.ReportLoad(ctx, s.Edge.Load) })
}

// update changes what the others know of this member, and waits until they act on it.
func (n *Node) update(edit func(*cluster.Member)) {
	if err := n.cluster.Update(n.life.alive, edit); err != nil {
		n.log.Error("cannot tell the other members of a change", "error", err)
	}
}

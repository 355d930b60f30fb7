package node

import (
	"context"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/certs"
	"github.com/ringcdn/ringcdn/internal/cluster"
)

// answerTimeout is how long a member is waited for, when the question is one
// that it can answer at once. It allows a new connection between continents.
const answerTimeout = 2 * time.Second

// The calls that members make to each other. Members of different releases
// share these names and their JSON.
const (
	ownStatusCall cluster.Method[cluster.None, api.MemberStatus]   = "status/own"
	holdsCall     cluster.Method[holdsQuery, bool]                 = "locate/holds"
	explainCall   cluster.Method[api.LocateQuery, api.Explanation] = "locate/explain"
	ownReachCall  cluster.Method[cluster.None, []api.Unreachable]  = "reach/own"
	pingCall      cluster.Method[cluster.None, cluster.None]       = "ping"

	slotsCall cluster.Method[slotReport, cluster.None]     = "slots"
	certsCall cluster.Method[certs.Message, certs.Message] = "certs"
)

func (n *Node) handleCalls() {
	c := n.cluster
	remote.StatusCall.Handle(c, onceJoined(n, func(ctx context.Context, _ cluster.None) (api.Status, error) { return n.status(ctx), nil }))
	remote.LocateCall.Handle(c, onceJoined(n, n.locate))
	remote.ReachCall.Handle(c, onceJoined(n, n.reach))
	ownStatusCall.Handle(c, atOnce(n.ownStatus))
	ownReachCall.Handle(c, n.ownReach)
	pingCall.Handle(c, atOnce(func(none cluster.None) cluster.None { return none }))
	certsCall.Handle(c, func(_ context.Context, msg certs.Message) (certs.Message, error) { return n.certs.Handle(msg) })
	if n.edge != nil {
		holdsCall.Handle(c, atOnce(n.holds))
		explainCall.Handle(c, func(ctx context.Context, q api.LocateQuery) (api.Explanation, error) {
			return n.edge.Explain(ctx, q.URL, q.Header)
		})
		remote.DrainCall.Handle(c, onceJoined(n, n.beginDrain))
	}
	if n.front != nil {
		slotsCall.Handle(c, atOnce(func(r slotReport) cluster.None {
			n.front.Report(r.Edge, r.Report)
			return cluster.None{}
		}))
	}
}

// atOnce makes a handler of a function that neither waits nor fails.
func atOnce[Request, Reply any](answer func(Request) Reply) func(context.Context, Request) (Reply, error) {
	return func(_ context.Context, request Request) (Reply, error) { return answer(request), nil }
}

// onceJoined holds a call back while this member is starting, and would answer
// as if it were the only one.
func onceJoined[Request, Reply any](n *Node, handle func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	return func(ctx context.Context, request Request) (reply Reply, err error) {
		select {
		case <-n.joined:
			return handle(ctx, request)
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
}

// ask calls a method on members, all at once, and waits [answerTimeout] at
// most. A node that is alone has no peer port, and answers itself by local.
func ask[Request, Reply any](ctx context.Context, n *Node, members []cluster.Member,
	method cluster.Method[Request, Reply], local func(Request) Reply, request Request,
) []cluster.Result[Reply] {
	if n.cluster == nil {
		return []cluster.Result[Reply]{{Member: members[0], Reply: local(request)}}
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return method.CallAll(ctx, n.cluster.Client(), members, request)
}

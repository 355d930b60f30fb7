package node

import (
	"context"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/view"
)

// reach has every live member call every other.
func (n *Node) reach(ctx context.Context, none cluster.None) (failures []api.Unreachable, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	for _, r := range ownReachCall.CallAll(ctx, n.cluster.Client(), view.Live(n.cluster.Members()), none) {
		if failures = append(failures, r.Reply...); r.Err != nil {
			failures = append(failures, api.Unreachable{From: n.opts.Name, To: r.Member.Name, Cause: r.Err.Error()})
		}
	}
	// Those that this member cannot call are in its own answer too.
	return distinctPairs(failures), nil
}

func (n *Node) ownReach(ctx context.Context, none cluster.None) (failures []api.Unreachable, _ error) {
	for _, r := range ask(ctx, n, view.Live(n.cluster.Members()), pingCall, nil, none) {
		if r.Err != nil {
			failures = append(failures, api.Unreachable{From: n.opts.Name, To: r.Member.Name, Cause: r.Err.Error()})
		}
	}
	return failures, nil
}

func distinctPairs(failures []api.Unreachable) (list []api.Unreachable) {
	seen := map[[2]string]bool{}
	for _, f := range failures {
		if pair := [2]string{f.From, f.To}; !seen[pair] {
			seen[pair], list = true, append(list, f)
		}
	}
	return list
}

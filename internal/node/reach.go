package node

import (
	"context"

	"github.com/ringcdn/ringcdn/internal/cluster"
)

// Unreachable is a pair of live members of which one cannot call the other.
type Unreachable struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Cause string `json:"cause"`
}

// reach has every live member call every other.
func (n *Node) reach(ctx context.Context, none cluster.None) (failures []Unreachable, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	for _, r := range ownReachCall.CallAll(ctx, n.cluster.Client(), live(n.cluster.Members()), none) {
		if failures = append(failures, r.Reply...); r.Err != nil {
			failures = append(failures, Unreachable{n.opts.Name, r.Member.Name, r.Err.Error()})
		}
	}
	// Those that this member cannot call are in its own answer too.
	return distinctPairs(failures), nil
}

func (n *Node) ownReach(ctx context.Context, none cluster.None) (failures []Unreachable, _ error) {
	for _, r := range ask(ctx, n, live(n.cluster.Members()), pingCall, nil, none) {
		if r.Err != nil {
			failures = append(failures, Unreachable{n.opts.Name, r.Member.Name, r.Err.Error()})
		}
	}
	return failures, nil
}

func distinctPairs(failures []Unreachable) (list []Unreachable) {
	seen := map[[2]string]bool{}
	for _, f := range failures {
		if pair := [2]string{f.From, f.To}; !seen[pair] {
			seen[pair], list = true, append(list, f)
		}
	}
	return list
}

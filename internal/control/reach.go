package control

import (
	"context"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/view"
)

// reach has every live member call every other.
func (s *Service) reach(ctx context.Context, none cluster.None) (failures []api.Unreachable, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	for _, r := range ownReachCall.CallAll(ctx, s.opts.Cluster.Client(), view.Live(s.opts.Cluster.Members()), none) {
		failures = append(failures, r.Reply...)
		if r.Err != nil {
			failures = append(failures, api.Unreachable{From: s.opts.Name, To: r.Member.Name, Cause: r.Err.Error()})
		}
	}
	// A member that this one cannot call is listed twice: above, and in this one's own reply.
	return distinctPairs(failures), nil
}

func (s *Service) ownReach(ctx context.Context, none cluster.None) (failures []api.Unreachable, _ error) {
	for _, r := range ask(ctx, s, view.Live(s.opts.Cluster.Members()), pingCall, nil, none) {
		if r.Err != nil {
			failures = append(failures, api.Unreachable{From: s.opts.Name, To: r.Member.Name, Cause: r.Err.Error()})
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

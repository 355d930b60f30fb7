package node

import (
	"context"

	"github.com/ringcdn/ringcdn/dnsfront"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/traffic/sample"
	"github.com/ringcdn/ringcdn/internal/view"
)

type slotReport struct {
	Edge string `json:"edge"`
	dnsfront.Report
}

// reportLoad tells the front ends what this edge has sent, so that they can
// spread hot slots. It ignores failures, since the next report follows in a
// second. Calls must not overlap.
func (n *Node) reportLoad(ctx context.Context, load sample.Load) {
	// An edge that falls idle reports that once, and then nothing.
	stillIdle := load.Total == 0 && !n.wasBusy
	n.wasBusy = load.Total > 0
	if stillIdle || n.cluster == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sample.Interval)
	defer cancel()
	fronts := view.LiveWith(n.view.Load().Members, cluster.FrontEnd)
	slotsCall.CallAll(ctx, n.cluster.Client(), fronts, slotReport{n.opts.Name, load.Report})
}

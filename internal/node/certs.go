package node

import (
	"context"

	"github.com/ringcdn/ringcdn/internal/certs"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/view"
)

// certsCall carries certificates between members, also of different releases.
const certsCall cluster.Method[certs.Message, certs.Message] = "certs"

func (n *Node) openCerts(c certs.Config) (err error) {
	n.certs, err = certs.New(certs.Options{Name: n.opts.Name, Dir: n.opts.Data, Cluster: certsCluster{n.cluster}, Log: n.log}, c)
	if err != nil {
		return err
	}
	n.onClose(n.certs.Close)
	certsCall.Handle(n.cluster, func(_ context.Context, msg certs.Message) (certs.Message, error) { return n.certs.Handle(msg) })
	return nil
}

// certsCluster is the cluster as the certificates need it.
type certsCluster struct{ cluster *cluster.Cluster }

func (c certsCluster) Members() []certs.Member {
	var members []certs.Member
	for _, m := range view.Live(c.cluster.Members()) {
		members = append(members, certs.Member{Name: m.Name, Edge: m.Has(cluster.Edge), DNS: m.Has(cluster.FrontEnd)})
	}
	return members
}

func (c certsCluster) Exchange(ctx context.Context, name string, msg certs.Message) (certs.Message, error) {
	m, err := view.Find(c.cluster.Members(), name)
	if err != nil {
		return certs.Message{}, err
	}
	return certsCall.Call(ctx, c.cluster.Client(), m, msg)
}

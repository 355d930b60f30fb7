package main

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

func routingRows() []row {
	return []row{
		{"to-owner", "files of 16 MiB by the plain name through five edges, with and without to_owner", toOwnerRow},
		{"read-ahead", "a player asks for 1 MiB ranges, from an origin 100 ms away", readAheadRow},
		{readAheadWAN, "the same, with the origin's packets delayed, so that TCP's slow start counts; judged against reads at random, not an earlier build; needs root", readAheadWANRow},
	}
}

func toOwnerRow(b *bench) error {
	const size, files, perRound = 16 << 20, 10, 1 << 30
	origin, err := b.startOrigin()
	if err != nil {
		return err
	}
	bed, err := b.startCDN(testbed.Options{Edges: 5, FrontEnds: 1, Origin: origin.url(), Site: `rules: [{path: "*/direct", to_owner: true}]`})
	if err != nil {
		return err
	}
	var pids []int
	for _, edge := range bed.Edges() {
		pids = append(pids, edge.PID())
	}
	client := &http.Transport{}
	defer client.CloseIdleConnections()
	// cpuPerGiB has each file fetched through each edge in turn.
	cpuPerGiB := func(name string, requests int) (time.Duration, error) {
		before, err := cpuTime(pids...)
		for i := 0; i < requests && err == nil; i++ {
			err = b.fetchFollowing(client, bed, bed.Edges()[i/files%5], fmt.Sprint(objectPrefix(size), i%files, "/", name), size)
		}
		if err != nil {
			return 0, err
		}
		after, err := cpuTime(pids...)
		return (after - before) * perRound / time.Duration(requests*size), err
	}
	costs := map[string][]time.Duration{}
	for round := range b.rounds + 1 {
		for _, name := range []string{"forwarded", "direct"} {
			cost, err := cpuPerGiB(name, 5*files)
			if err != nil {
				return err
			}
			if round > 0 { // the first fills the cache
				costs[name] = append(costs[name], cost)
			}
		}
	}
	forwarded, direct := quantile(costs["forwarded"], 0.5), quantile(costs["direct"], 0.5)
	b.report("edges' CPU for each GiB, forwarded", forwarded.Round(time.Millisecond).String())
	b.report("edges' CPU for each GiB, with to_owner", direct.Round(time.Millisecond).String())
	b.judge("saved for each GiB", (forwarded - direct).Round(time.Millisecond).String(), "over half", direct < forwarded/2)
	return nil
}

// fetchFollowing asks an edge by the plain name, and follows one redirect by DNS.
func (b *bench) fetchFollowing(client *http.Transport, bed *testbed.Bed, edge *testbed.Member, target string, size int64) error {
	resp, err := b.askEdge(client, edge, testbed.Host, target, "")
	if err == nil && resp.StatusCode == http.StatusTemporaryRedirect {
		_ = resp.Body.Close() // it is empty
		to, err := resp.Location()
		if err == nil {
			edge, err = bed.Lookup(b.ctx, to.Hostname(), netip.Prefix{})
		}
		if err == nil {
			resp, err = b.askEdge(client, edge, to.Host, to.RequestURI(), "")
		}
		if err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	return discardBody(resp, size)
}

func (b *bench) askEdge(client *http.Transport, edge *testbed.Member, host, target, span string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(b.ctx, http.MethodGet, "http://"+edge.HTTPAddr().String()+target, nil)
	if err != nil {
		return nil, err
	}
	req.Host = host
	if span != "" {
		req.Header.Set("Range", span)
	}
	return client.RoundTrip(req)
}

func discardBody(resp *http.Response, size int64) error {
	defer func() { _ = resp.Body.Close() }() // only read
	n, err := io.Copy(io.Discard, resp.Body)
	if err == nil && n != size {
		err = fmt.Errorf("%s: status %d with %d bytes, want %d", resp.Request.URL, resp.StatusCode, n, size)
	}
	return err
}

package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// maxTable bounds the memory of all series.
	maxTable = 10 << 20

	// seriesOverhead is what a series costs beyond its spans and names: its place in the map.
	seriesOverhead = 128

	// A series' share of the table is between these. The finest resolution fits the larger.
	minShare, maxShare = 256, 512 << 10

	// copiedSumShare is the least share of the copy of another member's sum of all sites.
	copiedSumShare = 32 << 10
)

// table holds every series within a budget. A series is encoded spans in any
// order. New ones are appended, and merged with the rest when its buffer is
// full. Bytes once written never change, so a copy of the map is a snapshot.
//
// Each series may take the same share. While the table is too large the share
// falls, and those that are over it become coarser. Smaller ones lose nothing.
type table struct {
	series  map[key][]byte
	reasons reasons
	clock   clock
	size    int
	budget  int
	share   int
}

func newTable(budget int) *table {
	return &table{series: map[key][]byte{}, budget: budget, share: maxShare}
}

// limit is how many bytes a series may take.
func (t *table) limit(k key) int {
	switch {
	case k == key{own, allSites}:
		return maxShare
	case k.source == own:
		return t.share
	case k.site == allSites:
		return max(t.share, copiedSumShare)
	}
	return t.share / 2
}

func cost(k key, data []byte) int {
	if len(data) == 0 {
		return 0
	}
	return seriesOverhead + len(k.source) + len(k.site) + cap(data)
}

func (t *table) put(k key, data []byte) {
	t.size += cost(k, data) - cost(k, t.series[k])
	if len(data) == 0 {
		delete(t.series, k)
	} else {
		t.series[k] = data
	}
}

// addBatch adds the spans of a batch. Those that it calls its own are source's.
func (t *table) addBatch(batch []byte, source string) error {
	defer t.fit()
	var row, encoded []byte
	return readBatch(batch, &t.reasons, func(k key, from, to minute, c *counts) {
		k.source = cmp.Or(k.source, source)
		row = c.appendTo(row[:0])
		encoded = span{from, to, row}.appendTo(encoded[:0])
		data := t.series[k]
		full := len(data)+len(encoded) > cap(data)
		data = append(data, encoded...)
		if full {
			data = t.compact(k, data)
		}
		t.put(k, data)
	})
}

// compact returns a series in a new buffer, with an eighth to spare.
func (t *table) compact(k key, data []byte) []byte {
	data = compact(data, t.limit(k)*3/4, &t.clock)
	return append(slices.Grow([]byte(nil), len(data)*9/8), data...)
}

// sweep drops what has expired, also of sites that get no more traffic, and
// raises the share again if there is room.
func (t *table) sweep() {
	if t.size < t.budget*3/4 {
		t.share = min(t.share*5/4, maxShare)
	}
	for k, data := range t.series {
		t.put(k, t.compact(k, data))
	}
	t.fit()
}

// fit brings the table within its budget.
func (t *table) fit() {
	for t.size > t.budget && t.share > minShare {
		t.share = max(t.share*7/8, minShare)
		for k, data := range t.series {
			if cap(data) > t.limit(k) {
				t.put(k, t.compact(k, data))
			}
		}
	}
	if t.size > t.budget {
		t.dropQuietest()
	}
}

// dropQuietest is the last resort: it drops whole series, sites before sums and
// copies before this member's own. A site's counts stay in the sum of all sites.
func (t *table) dropQuietest() {
	type candidate struct {
		key
		rank     int
		requests uint64
	}
	var all []candidate
	for k, data := range t.series {
		c := candidate{key: k}
		if k.site == allSites {
			c.rank += 2
		}
		if k.source == own {
			c.rank++
		}
		for s := range spansOf(data) {
			c.requests += s.counts()[requestsColumn]
		}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.requests, b.requests), strings.Compare(a.site, b.site))
	})
	for _, c := range all {
		if t.size <= t.budget*15/16 { // with some room, so that this is seldom needed
			break
		}
		t.put(c.key, nil)
	}
	t.series = maps.Collect(maps.All(t.series)) // a map does not shrink by itself
}

// batchSize is when a batch of many series is ended, and another begun.
const batchSize = 128 << 10

// batches yields series as batches. Each is good until the next.
func batches(series map[key][]byte, names reasons, yield func([]byte) error) error {
	batch := batchHead(names)
	head := len(batch)
	for k, data := range series {
		if batch = appendSeries(batch, k, data); len(batch) < batchSize {
			continue
		}
		if err := yield(batch); err != nil {
			return err
		}
		batch = batch[:head]
	}
	if len(batch) == head {
		return nil
	}
	return yield(batch)
}

package node

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/ringcdn/ringcdn/internal/heapstat"
)

func TestSqueezeStepsOnceForEachCollection(t *testing.T) {
	const margin, live = 100, 1000
	var s squeeze
	for _, step := range []struct {
		about      string
		heap       heapstat.Heap
		open, want int
	}{
		{"with room to spare there is no limit", heapstat.Heap{Collection: 1, Live: live, Free: 3 * margin, Ample: live}, 8000, 0},
		{"nor while the heap is small", heapstat.Heap{Collection: 9, Live: margin / 4, Free: margin / 4, Ample: margin / 4}, 8000, 0},
		{"a shortage sheds an eighth", heapstat.Heap{Collection: 2, Live: live, Free: margin / 2, Ample: live}, 8000, 7000},
		{"and no more until the next collection", heapstat.Heap{Collection: 2, Live: live, Free: margin / 2, Ample: live}, 7000, 7000},
		{"just enough room changes nothing", heapstat.Heap{Collection: 3, Live: live, Free: margin, Ample: live}, 7000, 7000},
		{"plenty lets some back", heapstat.Heap{Collection: 4, Live: live, Free: 3 * margin, Ample: live}, 7000, 7875},
		{"a few connections always stay", heapstat.Heap{Collection: 5, Live: live, Free: -margin, Ample: live}, 10, fewestConnections},
	} {
		s.adjust(step.heap, step.open, margin)
		if s.limit != step.want {
			t.Fatalf("%s: limit = %d, want %d", step.about, s.limit, step.want)
		}
	}
}

func TestLowGOGCIsNoShortage(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	held := make([]byte, 64<<20)
	runtime.GC()
	var s squeeze
	if heap := heapstat.Read(); s.adjust(heap, 8000, 1<<30) {
		t.Errorf("with no limit on memory, %+v lowered the limit to %d", heap, s.limit)
	}
	runtime.KeepAlive(held)
}

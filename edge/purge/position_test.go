package purge

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// sighting is what a fill or a peer's request read from a log, without its lock.
type sighting struct {
	stamp  uint64
	digest string
}

// A fill reads the stamp and then sends the digest, so the digest must stand
// for every record up to that stamp. An edge that is asked looks at the digest
// and then the stamp, so the stamp must be past every record of that digest.
func TestStampAndDigestAgreeWhileTheLogChanges(t *testing.T) {
	for seed := range uint64(8) {
		l, other := open(t, Options{}), open(t, Options{})
		var fills, answers []sighting
		stop := make(chan struct{})
		var watching sync.WaitGroup
		watching.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
				}
				stamp := l.Stamp()
				fills = appendNew(fills, sighting{stamp, l.Vector()})
				for _, digest := range []string{l.Vector(), other.Vector()} {
					if l.Covers(digest) {
						answers = appendNew(answers, sighting{l.Stamp(), digest})
					}
				}
				runtime.Gosched()
			}
		})
		first, last := changeAtRandom(t, l, other, rand.New(rand.NewPCG(seed, 0)))
		close(stop)
		watching.Wait()

		for _, s := range fills {
			if s.stamp > last[s.digest] {
				t.Fatalf("seed %d: a fill took stamp %d, and sent a digest that ends at %d", seed, s.stamp, last[s.digest])
			}
		}
		for _, s := range answers {
			if s.stamp < first[s.digest] {
				t.Fatalf("seed %d: a digest that begins at %d was covered at stamp %d", seed, first[s.digest], s.stamp)
			}
		}
	}
}

func appendNew(seen []sighting, s sighting) []sighting {
	for _, recent := range seen[max(0, len(seen)-2):] {
		if recent == s {
			return seen
		}
	}
	return append(seen, s)
}

// changeAtRandom changes l in every way. It returns the stamp at which l first
// covered each digest, and the last at which the digest was its own.
func changeAtRandom(t *testing.T, l, other *Log, random *rand.Rand) (first, last map[string]uint64) {
	first, last = map[string]uint64{}, map[string]uint64{}
	note := func() {
		last[l.Vector()] = l.Stamp()
		for _, digest := range []string{l.Vector(), other.Vector()} {
			if _, noted := first[digest]; !noted && l.Covers(digest) {
				first[digest] = l.Stamp()
			}
		}
	}
	note()
	for step := range 12 {
		rules := urls(0, 1+random.IntN(2500))
		for i := range rules {
			rules[i].Soft = random.IntN(2) == 0
		}
		switch random.IntN(6) {
		case 0, 1:
			start(t, l, rules...)
		case 2, 3:
			start(t, other, rules...)
			start(t, other, rules...)
			for more := true; more; note() {
				page := other.Since(l.Seen())
				testkit.Must(t, l.Merge(page))
				more = page.More
			}
		case 4:
			l.Skip(Update{Lost: Vector{fmt.Sprint("lost", step): 3}})
		case 5:
			l.Distrust("a test")
		}
		note()
	}
	return first, last
}

package link

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/mux/muxtest"
)

func TestOnlyABusyMemberGetsSeveralConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startMemberWith(t, MaxConnections, new(muxtest.Site))
		askOften := func() {
			for range 200 {
				m.expect(t, "/stream/100000", 100_000)
				synctest.Wait()
			}
		}
		askOften()
		if got := m.dials.Load(); got != 1 {
			t.Fatalf("%d connections for one request at a time, want 1", got)
		}
		for range busyLoad / bodyLoad {
			defer m.mustOpen(t, "/endless/0").Discard()
		}
		askOften()
		for number := range MaxConnections {
			a := m.client.peer(line{"e2", number}).state.Load().asker
			a.mu.Lock()
			if a.lastID < 10 {
				t.Errorf("connection %d carried %d requests", number, a.lastID)
			}
			a.mu.Unlock()
		}

		m.cut()
		synctest.Wait()
		askOften()
		if got := m.dials.Load(); got != MaxConnections+1 {
			t.Errorf("%d dials after all connections were cut, want %d", got, MaxConnections+1)
		}
	})
}

// startBusyMember returns a member with all its connections open. Two bodies on the
// first have arrived, and wait for their readers.
func startBusyMember(t *testing.T) *member {
	m := startMemberWith(t, MaxConnections, new(muxtest.Site))
	for range busyLoad / bodyLoad {
		t.Cleanup(m.mustOpen(t, "/stream/100000").Discard)
	}
	for range 200 {
		m.expect(t, "/hit/1", 1)
		synctest.Wait()
	}
	return m
}

func TestSecondTryAvoidsOtherStaleConnections(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			m := startBusyMember(t)
			m.change(func() { m.lost = m.conns[1:] })
			for range 20 {
				m.expect(t, "/hit/1", 1)
			}
		})
	}
}

func TestBusyMembersSilenceIsPaidForOnce(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			m := startBusyMember(t)
			time.Sleep(time.Minute)
			m.freeze()
			expectAfter(t, "the first request", 0, verdict+tick, ErrSilent, m.asking(t, "/hit/1"))
			time.Sleep(2 * tick)
			expectAfter(t, "the next", 0, 0, ErrSilent, m.asking(t, "/hit/1"))
		})
	}
}

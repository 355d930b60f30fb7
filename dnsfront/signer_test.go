package dnsfront

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/ring"
)

func TestASignatureIsReusedForLessThanADay(t *testing.T) {
	config := signedConfig()
	f := startEdges(t, config, 1)
	r, start := responder{front: f.Front, stream: t.Context()}, time.Now()
	for _, c := range []struct {
		after time.Duration
		made  uint64
	}{{0, 1}, {17 * time.Hour, 1}, {24 * time.Hour, 2}, {25 * time.Hour, 2}, {400 * time.Hour, 3}} {
		now := start.Add(c.after)
		validated(t, r.askAt(now, signedQuestion(hashedName(1), dns.TypeA), "::1"), config.Keys[0], now)
		if made := f.Stats().Signatures["made"]; made != c.made {
			t.Errorf("after %v, %d signatures were made, want %d", c.after, made, c.made)
		}
	}
	set := new(signatureSet)
	set.put(1, signature{made: 1_000_000})
	if _, ok := set.get(1, 990_000); ok {
		t.Error("a signature from the future is used after the clock is set back")
	}
}

func TestRandomNamesTakeNothingFromListedOnes(t *testing.T) {
	config := signedConfig()
	f := startEdges(t, config, 1)
	udp, tcp, now := responder{front: f.Front}, responder{front: f.Front, stream: t.Context()}, time.Now()
	answered := func(r *responder, name string) bool {
		reply := r.askAt(now, signedQuestion(name, dns.TypeA), "::1")
		if reply.Truncated && len(reply.Answer)+len(reply.Ns) > 0 {
			t.Fatalf("half an answer:\n%v", reply)
		}
		return !reply.Truncated
	}
	signed := 0
	for i := range 1000 {
		if answered(&udp, fmt.Sprint("r", i, []string{".cdn.test", ".wild.cdn.test"}[i%2])) {
			signed++
		}
	}
	if s := f.Stats(); signed != unlistedRate/10 || s.Deferred != uint64(1000-signed) || s.Truncated != 0 {
		t.Errorf("in one instant, %d random names were signed; stats = %+v", signed, s)
	}
	if !answered(&udp, hashedName(1)) || !answered(&udp, "r0.cdn.test") || !answered(&tcp, "r998.cdn.test") || !answered(&udp, "r998.cdn.test") {
		t.Error("the flood held up a hashed name, a kept signature, or TCP")
	}
	// Hashed names are many too, so they have a ration of their own.
	for slot := range ring.Slot(listedRate / 10) {
		answered(&udp, hashedName(100+slot))
	}
	if answered(&udp, hashedName(2)) || !answered(&udp, hashedName(1)) {
		t.Error("past the ration, only hashed names with a kept signature should be answered")
	}
	now = now.Add(time.Millisecond)
	if !answered(&udp, "later.cdn.test") || !answered(&udp, hashedName(2)) {
		t.Error("the rations do not recover")
	}
}

func TestSigningOverTCPTakesTurnsThatClosedConnectionsGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newSigner(), time.Now()
		for range streamRate + 1 {
			s.awaitTurn(t.Context(), start)
		}
		if took := time.Since(start); took != time.Second-signingBurst {
			t.Errorf("a second's ration took %v", took)
		}
		flood, closeAll := context.WithCancel(t.Context())
		for range streamRate {
			go s.awaitTurn(flood, start)
		}
		synctest.Wait()
		closeAll()
		synctest.Wait()
		if asked := time.Now(); !s.awaitTurn(t.Context(), start) || time.Since(asked) > time.Millisecond {
			t.Errorf("behind closed connections, a query waited %v", time.Since(asked))
		}
	})
}

func TestAConnectionThatIsPushedOutStopsWaitingToSign(t *testing.T) {
	f := startEdges(t, signedConfig(), 1)
	port := testkit.Value(f.Listen(netip.MustParseAddrPort("127.0.0.1:0")))
	f.signer().head <- struct{}{} // the queue stands still
	client := testkit.Value(dns.Dial("tcp", fmt.Sprint("127.0.0.1:", port)))
	defer func() { _ = client.Close() }()
	testkit.Must(t, client.WriteMsg(signedQuestion("shop.cdn.test", dns.TypeA)))
	testkit.Await(t, "the query to arrive", func() bool { return f.Stats().TCP == 1 })

	f.streams.mu.Lock()
	victim := f.streams.leastDeserving()
	f.streams.mu.Unlock()
	_ = victim.Close() // the query, once woken, may close the socket first
	testkit.Await(t, "the query to give up", func() bool { return f.Stats().Queries == 1 })
}

func TestSignaturesInUseOutlastThoseSentOnce(t *testing.T) {
	const now = 1_000_000
	set := new(signatureSet)
	set.put(1, signature{made: now})
	set.get(1, now)
	for tag := range uint64(100) {
		set.put(2+tag, signature{made: now + uint32(tag)})
	}
	_, inUse := set.get(1, now+100)
	_, early := set.get(2, now+100)
	_, late := set.get(101, now+100)
	if !inUse || early || !late {
		t.Errorf("kept: the one in use %t, an early one %t, the last %t", inUse, early, late)
	}
}

func TestGoroutinesShareSignaturesAndTheLimiter(t *testing.T) {
	config := signedConfig()
	config.ReplyLimit = MaxReplyLimit
	f := startEdges(t, config, 2)
	replies := make([][]*dns.Msg, 4)
	now := time.Now() // one for all: a goroutine whose time lags would find the rations used up
	var group sync.WaitGroup
	for i := range replies {
		group.Go(func() {
			r := responder{front: f.Front}
			if i%2 == 0 {
				r.stream = t.Context()
			}
			for slot := range ring.Slot(50) {
				replies[i] = append(replies[i], r.askAt(now, signedQuestion(hashedName(slot), dns.TypeA), "192.0.2.9"))
			}
		})
	}
	group.Wait()
	for _, reply := range slices.Concat(replies...) {
		if got := validated(t, reply, config.Keys[0], time.Now()); !strings.HasPrefix(got, "NOERROR 10.0.0.") {
			t.Fatal(got)
		}
	}
}

func TestKeptSignaturesAllocateNothing(t *testing.T) {
	config := signedConfig()
	config.ReplyLimit = MaxReplyLimit
	f := startEdges(t, config, 3)
	r, buffer, source := responder{front: f.Front}, make([]byte, maxUDP), netip.MustParseAddr("192.0.2.77")
	var queries [][]byte
	for _, name := range []string{hashedName(7), "shop.cdn.test", "cdn.test", "nothing.cdn.test"} {
		queries = append(queries, testkit.Value(withCookie(signedQuestion(name, dns.TypeA), clientCookie).Pack()))
	}
	if n := testkit.Allocations(t, 2000, func() {
		for _, query := range queries {
			r.respond(buffer, query, source)
		}
	}); n != 0 || f.Stats().Signatures["reused"] < 2000 {
		t.Errorf("%v allocations, want 0; signatures: %v", n, f.Stats().Signatures)
	}
}

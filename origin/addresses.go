package origin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// lookupInterval is how long an answer is used before the name is looked up again.
	lookupInterval = 10 * time.Second
	// retryInterval takes its place after a failure to look up or to connect.
	retryInterval = time.Second
	// lookupTimeout outlasts a request's wait, so that a lookup gets to a
	// second name server and later requests have its answer.
	lookupTimeout = 15 * time.Second
	// lookupPatience is how long a lookup is awaited when there are older addresses to use.
	lookupPatience = time.Second
	// unlistedTime is how long a connection is used after its address was last
	// in an answer. Some names give another few of their addresses each time.
	unlistedTime = 30 * time.Second

	maxAddresses       = 16
	maxOriginLookups   = 64
	maxRedirectLookups = 16
)

// resolver looks up a bounded number of names at a time.
type resolver struct {
	lookUp  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	running chan struct{}
}

func (r *resolver) resolve(host string) (list []netip.Addr, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	select {
	case r.running <- struct{}{}:
		defer func() { <-r.running }()
		err = guarded("a name lookup", func() (err error) {
			list, err = r.lookUp(ctx, "ip", host)
			return err
		})
		return list, err
	case <-ctx.Done():
		return nil, fmt.Errorf("lookup %s: %d other lookups are under way", host, cap(r.running))
	}
}

// addresses is what a host's name leads to. All who need it share one lookup.
type addresses struct {
	resolver *resolver // nil if host is an address itself
	host     string

	mu        sync.Mutex
	list      []netip.Addr
	listedAt  time.Time // when list was the answer
	err       error     // of the last lookup
	checkedAt time.Time // when that ended
	doubted   bool      // since then, something has failed
	preferred netip.Addr
	pending   *lookup
}

type lookup struct {
	began time.Time
	done  chan struct{}
}

func newAddresses(r *resolver, host string) *addresses {
	if addr, err := netip.ParseAddr(host); err == nil {
		return &addresses{host: host, list: []netip.Addr{addr}}
	}
	return &addresses{resolver: r, host: host}
}

// get returns the addresses in the order to try them.
func (a *addresses) get(ctx context.Context) ([]netip.Addr, error) {
	a.mu.Lock()
	pending, known := a.refreshLocked(), len(a.list) > 0
	a.mu.Unlock()
	if pending != nil {
		var impatient <-chan time.Time
		if known {
			impatient = time.After(lookupPatience - time.Since(pending.began))
		}
		select {
		case <-pending.done:
		case <-impatient:
		case <-ctx.Done():
			return nil, fmt.Errorf("lookup %s: %w", a.host, ctx.Err())
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.list) == 0 {
		return nil, a.err
	}
	first := max(0, slices.Index(a.list, a.preferred))
	return slices.Concat(a.list[first:], a.list[:first]), nil
}

// stillLeadTo reports whether c may carry another request. It keeps the
// addresses fresh for an edge that never has to dial.
func (a *addresses) stillLeadTo(c *conn) bool {
	if a.resolver == nil {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refreshLocked()
	if slices.Contains(a.list, c.addr) {
		c.listedAt = a.listedAt
		return true
	}
	return time.Since(c.listedAt) < unlistedTime
}

// refreshLocked starts a lookup if one is due, and returns the one under way.
func (a *addresses) refreshLocked() *lookup {
	if a.resolver == nil || a.pending != nil {
		return a.pending
	}
	if age := time.Since(a.checkedAt); age >= lookupInterval || a.doubted && age >= retryInterval {
		a.pending = &lookup{began: time.Now(), done: make(chan struct{})}
		go func() { a.record(a.resolver.resolve(a.host)) }()
	}
	return a.pending
}

// record keeps the old addresses through a failure of DNS, but not once the name is gone.
func (a *addresses) record(list []netip.Addr, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil && len(list) == 0 {
		err = &net.DNSError{Err: "no address", Name: a.host, IsNotFound: true}
	}
	a.err, a.checkedAt, a.doubted = err, time.Now(), err != nil
	if failure, ok := errors.AsType[*net.DNSError](err); err == nil || ok && failure.IsNotFound {
		a.list, a.listedAt = alternateFamilies(list), a.checkedAt
	}
	close(a.pending.done)
	a.pending = nil
}

// worked puts addr first from now on.
func (a *addresses) worked(addr netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.preferred = addr
}

// failed puts addr last, and has the name looked up again soon.
func (a *addresses) failed(addr netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doubted = true
	if i := slices.Index(a.list, addr); i >= 0 && (a.preferred == addr || !slices.Contains(a.list, a.preferred)) {
		a.preferred = a.list[(i+1)%len(a.list)]
	}
}

// alternateFamilies keeps a broken family from delaying the other by more
// than one attempt (RFC 8305 §4).
func alternateFamilies(list []netip.Addr) []netip.Addr {
	var first, second, mixed []netip.Addr
	for _, addr := range list {
		if addr = addr.Unmap(); addr.Is4() == list[0].Unmap().Is4() {
			first = append(first, addr)
		} else {
			second = append(second, addr)
		}
	}
	for i := range max(len(first), len(second)) {
		for _, family := range [][]netip.Addr{first, second} {
			if i < len(family) && len(mixed) < maxAddresses {
				mixed = append(mixed, family[i])
			}
		}
	}
	return mixed
}

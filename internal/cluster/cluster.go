// Package cluster makes a set of processes that share a secret into one CDN.
//
// Members find and watch each other by gossip, and talk on the peer port under
// mutual TLS: edges forward requests over the link protocol, and everything
// else is a [Method]. Both are keyed from the secret, and there is no other
// way in. No member leads, and none is needed for the rest to work.
//
// The package also carries purges: it pushes each to all live members, and
// has members that missed one catch up.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/internal/cluster/link"
	"github.com/ringcdn/ringcdn/internal/logonce"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
)

// Options configures a [Cluster].
type Options struct {
	// Self describes this member; its State defaults to Up. Both ports bind
	// its Addr if that is loopback, and otherwise all addresses.
	Self Member

	GossipPort, PeerPort uint16   // the same on every member
	Join                 []string // some members, by address or name; may include this one
	Secrets              []string // the first sends, and all are accepted
	Dir                  string   // where known members are kept; "" for nowhere

	// Purges is required. A front end keeps a log too, for edges to catch up from.
	Purges *purge.Log

	// OnChange gets all members, by name, once during Start and then after
	// each change. Calls never overlap.
	OnChange func([]Member)

	// BeforeForget, if set, gets each member that this one is about to forget,
	// unless another has seen to that. After an error, the member stays listed.
	BeforeForget func(context.Context, Member) error

	Log *slog.Logger
}

// Cluster is one member's part in the cluster.
type Cluster struct {
	opts    Options
	timing  timing
	bind    netip.Addr
	started time.Time
	log     *slog.Logger
	faults  *logonce.Log

	udp        udpWatch
	purgeLines purgeLines

	roster  *roster
	view    atomic.Pointer[view]
	join    atomic.Pointer[[]string]
	gossip  atomic.Pointer[memberlist.Memberlist] // nil until this member may join
	keyring *memberlist.Keyring
	editing sync.Mutex // orders changes to this member's description and keys

	client   *Client
	link     *link.Client
	mux      *http.ServeMux
	sessions sessions
	pulls    pulls
	settled  atomic.Int64 // the roster's count of strangers when this member last caught up; -1 before

	// Each holds a hint for a background task. One that is dropped comes again.
	unsaved, unsettled chan struct{}
	disagreeing, ahead chan string // names of members

	joined chan struct{} // closed once this member has met those that answer
	failed chan error
	tasks  *task.Group
}

// New returns a member that has opened no port yet. Register its methods,
// then call [Cluster.Start].
func New(opts Options) (*Cluster, error) {
	self := opts.Self
	self.State, self.Run = cmp.Or(self.State, Up), time.Now().UnixMicro()
	if err := self.checkSize(); err != nil {
		return nil, err
	}
	client, err := NewClient(opts.Secrets, opts.PeerPort)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		opts:        opts,
		timing:      defaultTiming(),
		log:         cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		roster:      newRoster(self),
		keyring:     &memberlist.Keyring{},
		client:      client,
		mux:         http.NewServeMux(),
		unsaved:     make(chan struct{}, 1),
		unsettled:   make(chan struct{}, 1),
		disagreeing: make(chan string, 1),
		ahead:       make(chan string, maxAhead),
		joined:      make(chan struct{}),
		failed:      make(chan error, 1),
	}
	if err := client.keys.Load().install(c.keyring); err != nil {
		return nil, fmt.Errorf("set the gossip keys: %w", err)
	}
	c.tasks = task.NewGroup()
	c.faults = logonce.New(c.log, logonce.UntilCleared)
	c.sessions.conns = map[*tls.Conn]struct{}{}
	c.pulls.next = map[string]*pull{}
	c.settled.Store(-1)
	c.bind, client.local = bindAddr(self.Addr)
	client.own = self.Addr
	c.link = link.NewClient(min(runtime.GOMAXPROCS(0), link.MaxConnections), c.dialLink)
	c.view.Store(newView(nil))
	c.SetJoin(opts.Join)
	c.handleOwnMethods()
	if err := c.outnumber(c.recall(), nil); err != nil {
		return nil, err
	}
	c.saveMembers() // now, so that a start that fails does not look like a lost file to the next
	return c, nil
}

// bindAddr returns where a member at addr listens, and where it reaches itself.
func bindAddr(addr netip.Addr) (bind, local netip.Addr) {
	if addr.IsLoopback() {
		return addr, addr
	}
	return netip.IPv4Unspecified(), netip.AddrFrom4([4]byte{127, 0, 0, 1}) // Go binds both families
}

func (c *Cluster) handleOwnMethods() {
	hello.Handle(c, c.answerHello)
	hearAbsences.Handle(c, func(_ context.Context, a absences) (None, error) {
		c.roster.hear(a)
		return None{}, nil
	})
	sees.Handle(c, c.awaitSight)
	pushPurge.Handle(c, c.acceptPurge)
	relayPurge.Handle(c, c.relayPurge)
	pullPurges.Handle(c, c.supplyPurges)
}

// Self returns this member.
func (c *Cluster) Self() Member { return c.roster.me() }

// Members returns all members by name, with this one and those that are down.
func (c *Cluster) Members() []Member { return c.roster.members() }

// Member returns the member of that name.
func (c *Cluster) Member(name string) (Member, bool) { return c.roster.member(name) }

// Client returns the client with which this member calls others, and itself.
func (c *Cluster) Client() *Client { return c.client }

// SetJoin replaces [Options.Join].
func (c *Cluster) SetJoin(hosts []string) { c.join.Store(&hosts) }

func (c *Cluster) joinHosts() []string { return slices.Clone(*c.join.Load()) }

// Fetch sends a request to an edge over the peer link.
func (c *Cluster) Fetch(ctx context.Context, member string, req *message.Request, resp *message.Response) error {
	return c.link.Fetch(ctx, member, req, resp)
}

// LinkRefusals is [link.Client.Refusals].
func (c *Cluster) LinkRefusals() uint64 { return c.link.Refusals() }

func (c *Cluster) dialLink(ctx context.Context, name string) (net.Conn, error) {
	m, err := c.find(name)
	if err != nil {
		return nil, err
	}
	return c.client.dial(ctx, m.Addr, linkProtocol)
}

func (c *Cluster) find(name string) (Member, error) {
	m, ok := c.Member(name)
	if !ok {
		return m, fmt.Errorf("no member is named %q", name)
	}
	return m, nil
}

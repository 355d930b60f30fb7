// Package certs gives every edge the same certificates and session-ticket keys.
//
// Certificates come from files, or from a CA by ACME. One member, the orderer,
// talks to the CA. What it gets, and a record of each attempt, is merged into
// every member's state and saved there. Any member can therefore take over,
// and neither that nor a restart repeats an order or cuts a back-off short.
package certs

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Options are what a [Manager] needs of its member.
type Options struct {
	Name    string // this member's
	Dir     string // where the state is saved
	Cluster Cluster
	Log     *slog.Logger
}

// timing holds the intervals that tests shorten.
type timing struct {
	tick    time.Duration // between looks at the members and the calendar
	settle  time.Duration // members must be unchanged for this long before an order
	resync  time.Duration // between comparisons of states that seem equal
	advice  time.Duration // between requests for the CA's renewal advice
	tickets time.Duration // between new ticket keys
	contact backoff       // for failures that no rate limit counts
	order   backoff
}

func defaultTiming() timing {
	return timing{
		tick:    250 * time.Millisecond,
		settle:  2 * time.Second,
		resync:  30 * time.Second,
		advice:  6 * time.Hour,
		tickets: 6 * time.Hour,
		contact: backoff{first: time.Second, most: 10 * time.Minute},
		// Let's Encrypt allows a name five failed proofs, then five an hour,
		// and an attempt may make two.
		order: backoff{first: 3 * time.Minute, most: 6 * time.Hour},
	}
}

// Manager holds a member's certificates. Front ends have one too, for the
// challenges that they answer and as a further copy of the state.
type Manager struct {
	options    Options
	timing     timing
	table      atomic.Pointer[table]
	tickets    tls.Config // only seals and opens session tickets
	challenges challenges
	asked      chan struct{} // closed once the state has been compared with the others'

	mu       sync.Mutex
	config   Config
	subjects []string // of config
	state    state
	digest   string    // of state
	reloaded time.Time // when the config was last replaced
	saveErr  error
	blocked  error // why this member, as the orderer, cannot order now

	saving sync.Mutex // taken before mu
	saved  []byte     // the file's content

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New opens the saved state. Nothing is sent until [Manager.Start].
func New(options Options, config Config) (*Manager, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	m := &Manager{options: options, timing: defaultTiming(), asked: make(chan struct{})}
	if err := m.load(); err != nil {
		return nil, err
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.use(config)
	return m, nil
}

// Start begins sharing and ordering. Call it after the first attempt to join,
// so that a new member asks the others before it asks the CA.
func (m *Manager) Start() {
	sharer := sharer{Manager: m}
	orderer := orderer{Manager: m, advice: map[string]advice{}}
	asked := sync.OnceFunc(func() { close(m.asked) })
	m.repeat(func(config Config) {
		sharer.step(config)
		asked()
	})
	m.repeat(orderer.step)
}

func (m *Manager) repeat(step func(Config)) {
	m.running.Go(func() {
		ticker := time.NewTicker(m.timing.tick)
		defer ticker.Stop()
		for m.ctx.Err() == nil {
			m.mu.Lock()
			config := m.config
			m.mu.Unlock()
			if config.enabled() {
				step(config)
			}
			select {
			case <-ticker.C:
			case <-m.ctx.Done():
			}
		}
	})
}

// Configure replaces the config, unless the new one fails its Check. A reload
// suggests that a fault was mended, so it also shortens long back-offs.
func (m *Manager) Configure(config Config) error {
	if err := config.Check(); err != nil {
		return err
	}
	m.use(config)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reloaded = time.Now()
	return nil
}

func (m *Manager) use(config Config) {
	if config.ACME == nil && config.enabled() && !config.filesCover(config.wildcard()) {
		m.options.Log.Warn("hashed names will not work over HTTPS", "missing_certificate", config.wildcard())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.config, m.subjects = config, config.subjects()
	m.publish()
}

// Close abandons any order, and waits for the manager's goroutines.
func (m *Manager) Close() {
	m.cancel()
	m.running.Wait()
}

// TLSConfig returns a config for the public listeners, without NextProtos. It
// follows later changes, and so do its clones.
func (m *Manager) TLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: m.certificate,
		WrapSession:    m.tickets.EncryptTicket,
		UnwrapSession:  m.tickets.DecryptTicket,
	}
}

// certificate holds a handshake until the others have been asked: a new edge
// is in DNS a moment before it has their certificates.
func (m *Manager) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair, err := m.table.Load().choose(hello); err == nil {
		return pair, nil
	}
	select {
	case <-m.asked:
	case <-m.ctx.Done():
	case <-time.After(exchangeTimeout):
	}
	return m.table.Load().choose(hello)
}

// merge adds news to the state, and puts the result to use and on disk.
func (m *Manager) merge(news state) {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	for _, added := range m.state.merge(news, time.Now(), m.timing.tickets) {
		m.options.Log.Info("new certificate", "name", added.Subject, "expires", moment(added.pair.Leaf.NotAfter))
	}
	m.publish()
	current := m.state
	m.mu.Unlock()
	m.save(current)
}

// publish derives all that depends on the config and the state. It needs mu.
func (m *Manager) publish() {
	m.digest = m.state.digest()
	m.table.Store(newTable(m.config, m.subjects, m.state))
	if keys := m.state.ticketKeys(); len(keys) > 0 {
		m.tickets.SetSessionTicketKeys(keys)
	}
}

// snapshot returns the state, whose slices are never changed in place.
func (m *Manager) snapshot() (current state, digest string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state, m.digest
}

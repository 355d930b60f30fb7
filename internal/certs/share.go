package certs

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	exchangeTimeout = 5 * time.Second
	maxExchanges    = 16 // at once
)

// Cluster is how a [Manager] reaches the others.
type Cluster interface {
	// Members lists the live members, this one included.
	Members() []Member
	// Exchange calls [Manager.Handle] on a member. Messages hold private
	// keys, and go as JSON over the peer link.
	Exchange(ctx context.Context, member string, msg Message) (Message, error)
}

// Member is a live member and its roles.
type Member struct {
	Name      string
	Edge, DNS bool
}

// Message is either half of an exchange.
type Message struct {
	Digest     string      `json:"digest"`          // of the sender's state
	State      *state      `json:"state,omitempty"` // only if the receiver's differs
	Challenges []challenge `json:"challenges,omitempty"`
	Saved      bool        `json:"saved"` // the sender's state is on its disk
}

// Handle takes in another member's message, and answers it.
func (m *Manager) Handle(msg Message) (Message, error) {
	if err := m.receive(msg); err != nil {
		return Message{}, err
	}
	return m.message(msg.Digest), nil
}

func (m *Manager) receive(msg Message) error {
	m.challenges.add(msg.Challenges, time.Now())
	if msg.State == nil {
		return nil
	}
	if err := msg.State.parse(); err != nil {
		return fmt.Errorf("another member's certificates: %w", err)
	}
	m.merge(*msg.State)
	return nil
}

// message is for a member whose state has that digest; "" if that is unknown.
func (m *Manager) message(theirs string) Message {
	m.mu.Lock()
	defer m.mu.Unlock()
	msg := Message{Digest: m.digest, Challenges: m.challenges.ours(), Saved: m.saveErr == nil}
	if theirs != "" && theirs != m.digest {
		msg.State = new(m.state)
	}
	return msg
}

// outcome is the result of bringing this member and another up to date.
type outcome struct {
	Member
	digest string // ours, when it was last sent
	saved  bool
	at     time.Time
	err    error
}

// sync costs one small exchange if the states are equal, and at most two.
func (m *Manager) sync(member Member) outcome {
	ctx, cancel := context.WithTimeout(m.ctx, exchangeTimeout)
	defer cancel()
	o := outcome{Member: member}
	theirs := ""
	for range 2 {
		msg := m.message(theirs)
		if theirs == msg.Digest {
			o.digest = theirs
			break
		}
		reply, err := m.options.Cluster.Exchange(ctx, member.Name, msg)
		if err == nil {
			err = m.receive(reply)
		}
		if err != nil {
			o.err = fmt.Errorf("member %s: %w", member.Name, err)
			break
		}
		o.digest, o.saved, theirs = msg.Digest, reply.Saved, reply.Digest
	}
	o.at = time.Now()
	return o
}

// syncAll syncs with each of members but this one.
func (m *Manager) syncAll(members []Member) []outcome {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		outcomes []outcome
	)
	group.SetLimit(maxExchanges)
	for _, member := range members {
		if member.Name != m.options.Name {
			group.Go(func() error {
				o := m.sync(member)
				mu.Lock()
				defer mu.Unlock()
				outcomes = append(outcomes, o)
				return nil
			})
		}
	}
	_ = group.Wait() // errors are in the outcomes
	return outcomes
}

// members returns the live members, the orderer first: the edge whose name
// sorts first. Two that disagree on this see each other's attempts in time.
func (m *Manager) members() []Member {
	rank := func(member Member) int {
		if member.Edge {
			return 0
		}
		return 1
	}
	return slices.SortedFunc(slices.Values(m.options.Cluster.Members()), func(a, b Member) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name))
	})
}

func (m *Manager) leads(members []Member) bool {
	return len(members) > 0 && members[0].Name == m.options.Name
}

// sharer keeps states equal: the orderer's with all others, and theirs with it.
type sharer struct {
	*Manager
	last map[string]outcome
}

func (s *sharer) step(Config) {
	members := s.members()
	leads := s.leads(members)
	if !leads {
		members = members[:min(1, len(members))]
	}
	_, digest := s.snapshot()
	last := make(map[string]outcome, len(members))
	var stale []Member
	for _, member := range members {
		o := s.last[member.Name]
		age := time.Since(o.at)
		if o.err == nil && o.digest != digest || o.err != nil && age > s.timing.settle || age > s.timing.resync {
			stale = append(stale, member)
		}
		last[member.Name] = o
	}
	for _, o := range s.syncAll(stale) {
		last[o.Name] = o
	}
	if s.last = last; leads {
		s.rotateTickets()
	}
}

// rotateTickets makes keys at random and not from the cluster's secret, so
// that one that has been dropped cannot be made again.
func (s *sharer) rotateTickets() {
	current, _ := s.snapshot()
	if len(current.Tickets) > 0 && time.Since(current.Tickets[0].Created) < s.timing.tickets {
		return
	}
	fresh := ticketKey{Created: time.Now().UTC(), Secret: make([]byte, ticketKeySize)}
	_, _ = rand.Read(fresh.Secret) // it never fails
	s.merge(state{Tickets: []ticketKey{fresh}})
}

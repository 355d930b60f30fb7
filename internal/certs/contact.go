package certs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

// contact is how far this member has got with telling a CA an e-mail address.
type contact struct {
	directory, email string
	told             bool
	failures         int
	next             time.Time
	refusal          string // the CA's objection to the address
}

// updateContact tells the CA the config's e-mail address, since registering
// again leaves an account as it is (RFC 8555 §7.3.1). It runs apart from
// orders, so that an address that the CA refuses holds up no renewal.
func (m *Manager) updateContact(config Config) {
	m.mu.Lock()
	c, current := m.contact, m.state
	m.mu.Unlock()
	switch {
	case config.ACME == nil || config.ACME.Email == "" || !m.leads(m.members()):
		c = contact{}
	case c.directory != config.ACME.Directory || c.email != config.ACME.Email:
		c = contact{directory: config.ACME.Directory, email: config.ACME.Email}
	case !c.told && time.Now().After(c.next) && current.registered(c.directory):
		if _, held := current.heldUntil(key{Directory: c.directory}, time.Now()); !held {
			c = m.sendContact(c, config.ACME, current.Account.Key)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.contact = c
}

func (m *Manager) sendContact(c contact, config *ACME, accountKey string) contact {
	ctx, cancel := context.WithTimeout(m.tasks.Context(), requestTimeout)
	defer cancel()
	ca := newCA(config)
	defer ca.close()
	err := ca.setContact(ctx, accountKey)
	c.told, c.failures, c.refusal = err == nil, c.failures+1, ""
	wait := m.timing.contact.after(c.failures)
	if problem, ok := errors.AsType[acme.Problem](err); ok && problem.Status == http.StatusBadRequest && problem.Type != acme.ProblemTypeAccountDoesNotExist {
		c.refusal = oneLine(fmt.Errorf("the CA refuses the address %q: %s; change tls.acme.email", c.email, problem.Detail))
		wait = m.timing.order.most
	}
	asked, _ := ca.transport.retryAfter()
	c.next = time.Now().Add(max(wait, asked))
	return c
}

// registered reports whether the cluster has an account with a CA.
func (s state) registered(directory string) bool {
	return s.Account != nil && (slices.ContainsFunc(s.Certificates, func(c certificate) bool { return c.Directory == directory }) ||
		slices.ContainsFunc(s.Attempts, func(a attempt) bool { return a.Directory == directory && a.Subject != "" }))
}

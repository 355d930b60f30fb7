package certs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
)

// Orderer returns the name of the member that places orders.
func (m *Manager) Orderer() string {
	if members := m.members(); len(members) > 0 {
		return members[0].Name
	}
	return m.options.Name
}

// Renew is the orderer's end of [api.RenewQuery]. It waits for no order. Before it
// reports a new certificate, it gives that to every member that answers.
func (m *Manager) Renew(q api.RenewQuery) ([]api.Renewal, error) {
	members := m.members()
	renewals, err := m.renewals(q, members)
	if slices.ContainsFunc(renewals, func(r api.Renewal) bool { return !r.Expires.IsZero() }) {
		m.merge(state{}) // waits for the merge that brought the certificate, which a sync could overtake
		m.syncAll(members)
	}
	return renewals, err
}

func (m *Manager) renewals(q api.RenewQuery, members []Member) ([]api.Renewal, error) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.config.ACME == nil {
		return nil, errors.New("the config has no tls.acme, so no certificate is ordered")
	}
	directory := m.config.ACME.Directory
	var renewals []api.Renewal
	for _, r := range q.Order {
		renewals = append(renewals, m.pursue(r, key{directory, r.Name}, members, now))
	}
	if len(q.Order) > 0 {
		return renewals, nil
	}
	subjects, err := m.config.subjectsFor(q.Name)
	for _, subject := range subjects {
		renewals = append(renewals, api.Renewal{
			Name:      subject,
			LastOrder: m.state.attempt(key{directory, subject}).Serial, LastContact: m.state.attempt(key{Directory: directory}).Serial,
		})
	}
	return renewals, err
}

// pursue fills in r's outcome, or has the orderer go on with it. The caller holds m.mu.
func (m *Manager) pursue(r api.Renewal, k key, members []Member, now time.Time) api.Renewal {
	c, last, contact := m.state.certificate(k), m.state.attempt(k), m.state.attempt(key{Directory: k.Directory})
	until, held := m.state.heldUntil(k, now)
	_, begun := m.wanted[k]
	delete(m.wanted, k)
	switch tried := last.Serial > r.LastOrder; {
	case !slices.Contains(m.subjects, k.Subject):
		r.Error = "the config has changed, and does not need it"
	case tried && last.Failures == 0 && c != nil:
		r.Expires = c.pair.Leaf.NotAfter
	case tried && last.Error != "":
		r.Error = last.explain()
	case tried: // under way
	case contact.Serial > r.LastContact && contact.Error != "":
		r.Error = contact.Error
	case held:
		r.Error = "the CA has asked for no order before " + moment(until)
	case len(m.config.proofs(k.Subject, c, members)) == 0:
		r.Error = noFrontEnd
	case begun && m.blocked != nil:
		r.Error = oneLine(m.blocked)
	default:
		m.wanted[k] = r
	}
	return r
}

// demanded reports whether an operator waits for an order of k. One attempt
// meets the demand, whatever comes of it. The caller holds m.mu.
func (m *Manager) demanded(k key) bool {
	r, wanted := m.wanted[k]
	contact := m.state.attempt(key{Directory: k.Directory})
	return wanted && m.state.attempt(k).Serial == r.LastOrder && (contact.Serial == r.LastContact || contact.Error == "")
}

// subjectsFor lists the certificates that are ordered for a host or a site, or all for "".
func (c Config) subjectsFor(name string) ([]string, error) {
	all := c.subjects()
	if len(all) == 0 {
		return nil, errors.New("every name has a file in tls.certificates, so no certificate is ordered")
	}
	if name == "" {
		return all, nil
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	hosts := []string{name}
	if i := slices.IndexFunc(c.Sites, func(s Site) bool { return s.Name == name }); i >= 0 {
		hosts = append([]string{name + "." + c.Zone}, c.Sites[i].Hosts...)
	}
	var found []string
	for _, host := range hosts {
		switch {
		case slices.Contains(all, host):
			found = append(found, host)
		case c.filesCover(host):
		case c.zoneCovers(host):
			found = append(found, c.wildcard())
		case slices.Contains(all, wildcardOf(host)):
			found = append(found, wildcardOf(host))
		}
	}
	slices.Sort(found)
	switch {
	case len(found) > 0:
		return slices.Compact(found), nil
	case c.filesCover(hosts[0]):
		return nil, fmt.Errorf("the certificate for %q is in tls.certificates; replace its files", name)
	}
	return nil, fmt.Errorf("no certificate is ordered for %q; there are %s", name, api.Few(all))
}

package cluster

import (
	"crypto/tls"
	"fmt"
	"sync"

	"github.com/ringcdn/ringcdn/internal/task"
)

// SetSecrets replaces the secrets: the first sends, and all are accepted.
// Transfers under way go on.
func (c *Cluster) SetSecrets(secrets []string) error {
	k, err := deriveKeys(secrets)
	if err != nil {
		return err
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	if k.equal(c.client.keys.Load()) {
		return nil
	}
	if err := k.install(c.keyring); err != nil {
		return fmt.Errorf("change the gossip keys: %w", err)
	}
	c.client.keys.Store(k)

	// Move to new connections at each step of a rotation, so that by the last
	// no member depends on one made under the old secret.
	c.client.Close()
	for _, m := range c.Members() {
		c.link.Drop(m.Name)
	}
	c.tasks.Go(func() {
		if task.Pause(c.tasks.Context(), c.timing.secretGrace) {
			c.sessions.revoke(c.client.keys.Load())
		}
	})
	return nil
}

// sessions are the peer port's connections that have proved a secret.
type sessions struct {
	mu    sync.Mutex
	conns map[*tls.Conn]struct{}
}

func (s *sessions) add(conn *tls.Conn) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[conn] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	}
}

// revoke closes the connections whose secret is not among k.
func (s *sessions) revoke(k *keys) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		if k.verify(conn.ConnectionState()) != nil {
			_ = conn.NetConn().Close() // its goroutine cleans up
		}
	}
}

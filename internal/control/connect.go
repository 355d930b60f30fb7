package control

import (
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
)

// Connect reads the secret, and returns a client of the cluster that c
// describes. It needs none of the other files that c names.
func Connect(c *config.Config) (*remote.Client, error) {
	secrets, err := c.ReadSecrets()
	if err != nil {
		return nil, err
	}
	return remote.NewClient(c.Join, c.Ports.Peer, secrets)
}

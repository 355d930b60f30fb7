package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/origin"
)

const (
	defaultOriginAddr = "127.0.0.1:8000"

	originHeaderTimeout = 10 * time.Second
	originIdleTimeout   = 2 * time.Minute
	originStopTimeout   = 5 * time.Second
)

func (p *program) originCommand() *cli.Command {
	return &cli.Command{
		Name:      "origin",
		Usage:     "serve a folder's files, and log each request",
		UsageText: "ringcdn origin --dir PATH [--http HOST:PORT]",
		Description: `Files may be cached for an hour. A folder is served by its index.html, and
names that start with a dot are hidden.

Examples:
  ringcdn origin --dir ./public
  ringcdn origin --dir /srv/www --http :8000`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "serve the files under `PATH`"},
			&cli.StringFlag{Name: "http", Usage: "listen on `HOST:PORT` (default " + defaultOriginAddr + ")"},
		},
		Action: p.runOrigin,
	}
}

func (p *program) runOrigin(c *cli.Context) error {
	if c.String("dir") == "" {
		return usagef("origin needs --dir PATH")
	}
	addr, err := parseFlag(c, "http", parseHostPort)
	if err != nil {
		return err
	}
	log := p.logger()
	files, err := origin.FileServer(c.String("dir"), log)
	if err != nil {
		return fmt.Errorf("origin: %w", err)
	}
	signals := p.signals(syscall.SIGINT, syscall.SIGTERM)
	server, err := startOrigin(cmp.Or(addr, defaultOriginAddr), files)
	if err != nil {
		return err
	}
	defer server.stop()
	log.Info("serving files", "dir", c.String("dir"), "url", server.url)
	select {
	case err := <-server.failed:
		return err
	case <-signals:
	case <-c.Done():
	}
	return nil
}

// originServer is the HTTP server of ringcdn origin, and of the testbed's own origin.
type originServer struct {
	server *http.Server
	url    string
	failed chan error
}

func startOrigin(addr string, handler http.Handler) (*originServer, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("origin: %w", err)
	}
	s := &originServer{
		server: &http.Server{Handler: handler, ReadHeaderTimeout: originHeaderTimeout, IdleTimeout: originIdleTimeout},
		url:    "http://" + listener.Addr().String(),
		failed: make(chan error, 1),
	}
	go func() { s.failed <- fmt.Errorf("origin: %w", s.server.Serve(listener)) }()
	return s, nil
}

// stop gives transfers a moment to finish.
func (s *originServer) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), originStopTimeout)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close()
	}
}

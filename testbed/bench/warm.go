package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const maxWarmPasses = 4

// warm fills a server's cache, and sees that it then answers as it should.
func (a *arena) warm(s server, w workload) error {
	if slices.Contains(w.header, "Connection: close") {
		w.header = nil // warming reuses its connections
	}
	whole := w
	if w.status != 0 && !w.refused {
		whole.status, whole.header = 0, nil
	}
	err := a.fetchAll(s, whole)
	// An edge skips the writes that its disk cannot keep up with, so it may take another pass.
	for pass, fetched := 0, true; err == nil && w.outcome == hit && fetched && pass < maxWarmPasses; pass++ {
		time.Sleep(w.settle)
		before := a.origin.requests.Load()
		err = a.fetchAll(s, w)
		fetched = a.origin.requests.Load() > before
	}
	if err != nil {
		return fmt.Errorf("warm %s: %w", s.name, err)
	}
	return nil
}

// fetchAll asks for each object once, and checks each response.
func (a *arena) fetchAll(s server, w workload) error {
	// Large objects go one at a time, so that a disk can keep up.
	connections := min(w.count(), max(1, (256<<10)/w.size), 32)
	var group errgroup.Group
	for first := range connections {
		group.Go(func() error {
			conn, err := a.dial(s, w.tls)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }() // all was read
			in := bufio.NewReader(conn)
			for i := first; i < w.count() && err == nil; i += connections {
				_, err = io.WriteString(conn, w.request(i))
				if err = cmp.Or(err, a.ctx.Err(), conn.SetDeadline(time.Now().Add(startTimeout))); err == nil {
					err = w.check(http.ReadResponse(in, nil))
				}
				time.Sleep(w.gap)
			}
			return err
		})
	}
	return group.Wait()
}

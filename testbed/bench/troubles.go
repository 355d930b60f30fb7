package main

import (
	"context"
	"fmt"
	"math"
	"net/http"

	"time"
)

// A trouble builds up for its onset, and then lasts for its hold.
const (
	onset = 8 * time.Second
	hold  = 5 * time.Second
)

// trouble is something that goes wrong for one site.
type trouble struct {
	name, about string
	protocol    protocol

	// begin returns at the end of the onset, and leaves its clients at work.
	begin func(context.Context, *crowd) error
}

func troubles() []trouble {
	all := []trouble{
		{"hung", "a hung origin: 6,000 requests, of which two in three leave after 1 s", plainProtocol, hungOrigin},
		{"trickle", "an origin that sends 3,000 downloads 100 bytes a second each", plainProtocol, tricklingOrigin},
		{"downloads", "3,000 cold downloads of 32 MiB, half read at 16 KiB a second and half not at all", plainProtocol, slowDownloads},
	}
	for _, p := range []protocol{plainProtocol, tlsProtocol, http2Protocol, http3Protocol} {
		all = append(all,
			trouble{"stalled-" + p.name, "10,000 unread downloads of a cached 4 MiB file, over " + p.title, p, stalledDownloads(1)},
			trouble{"idle-" + p.name, "10,000 connections that are idle after one hit, over " + p.title, p, idleConnections})
	}
	for _, p := range []protocol{http2Protocol, http3Protocol} {
		all = append(all, trouble{"streams-" + p.name, "10,000 unread downloads on 100 connections, over " + p.title, p, stalledDownloads(p.streams)})
	}
	return append(all,
		trouble{"writes", "1,000 POSTs and 1,000 PURGEs a second; nginx passes both to the origin", plainProtocol, floodOfWrites},
		trouble{"compress", "250 misses a second of pages to compress, of 100 KiB and a few of 4 MiB", plainProtocol, floodOfPages},
		trouble{"recompress", "five new pages of 500 KiB a second, each hit often enough for the best level", plainProtocol, popularPages},
		trouble{"oversized", "a file of three times the cache, read over and over at 100 MiB a second", plainProtocol, oversizedFile})
}

func hungOrigin(ctx context.Context, c *crowd) error {
	return c.arrive(ctx, 6000, func(i int, conn connection) {
		ctx := ctx
		if i%3 != 0 {
			var leave context.CancelFunc
			ctx, leave = context.WithTimeout(ctx, time.Second)
			defer leave()
		}
		c.get(ctx, conn, fmt.Sprint("/hung/", i), readAll)
	})
}

func tricklingOrigin(ctx context.Context, c *crowd) error {
	return c.arrive(ctx, 3000, func(i int, conn connection) {
		c.get(ctx, conn, fmt.Sprint("/trickle/", i), readAll)
	})
}

const coldDownload = 32 * mebibyte

func slowDownloads(ctx context.Context, c *crowd) error {
	return c.arrive(ctx, 3000, func(i int, conn connection) {
		read := readNothing
		if i%2 == 0 {
			read = readAt(16 << 10)
		}
		c.get(ctx, conn, troubledFile(coldDownload, i), read)
	})
}

// stalledDownloads has each connection begin so many downloads.
func stalledDownloads(streams int) func(context.Context, *crowd) error {
	return func(ctx context.Context, c *crowd) error { return stall(ctx, c, streams) }
}

func stall(ctx context.Context, c *crowd, streams int) error {
	const downloads = 10_000
	target := troubledFile(large, 0)
	if err := c.warm(ctx, target); err != nil {
		return err
	}
	return c.arrive(ctx, downloads/streams, func(_ int, conn connection) {
		// One connection has begun all its streams when the next arrives.
		for range ticks(ctx, streams, onset/downloads) {
			go c.get(ctx, conn, target, readNothing)
		}
	})
}

func idleConnections(ctx context.Context, c *crowd) error {
	target := troubledFile(small, 0)
	if err := c.warm(ctx, target); err != nil {
		return err
	}
	return c.arrive(ctx, 10_000, func(_ int, conn connection) {
		if c.get(ctx, conn, target, readAll) {
			c.keepIdle(conn)
		}
	})
}

// floodOfWrites has each of its clients take turns at a POST and a PURGE, all of different URLs.
func floodOfWrites(ctx context.Context, c *crowd) error {
	const clients, perSecond = 400, 2000
	body := make([]byte, small)
	return c.arrive(ctx, clients, func(client int, conn connection) {
		for i := range ticks(ctx, math.MaxInt, clients*time.Second/perSecond) {
			target := troubledFile(small, i*clients+client)
			if i%2 == 0 {
				c.send(ctx, conn, http.MethodPost, target, body, readAll)
			} else {
				c.send(ctx, conn, "PURGE", target, nil, readAll)
			}
		}
	})
}

func oversizedFile(ctx context.Context, c *crowd) error {
	return c.arrive(ctx, 1, func(_ int, conn connection) {
		for c.get(ctx, conn, troubledFile(3*sharedCache, 0), readAt(100*mebibyte)) {
		}
	})
}

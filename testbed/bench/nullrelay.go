package main

import (
	"net"

	"github.com/ringcdn/ringcdn/internal/socket"
)

// relayNull gives each client a connection to the origin, and copies bytes both ways
// without looking at them. What it costs is the kernel's and Go's scheduler's.
func relayNull(addr, origin string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		upstream, err := net.Dial("tcp", origin)
		if err != nil {
			return err
		}
		a, b := socket.Wrap(client).(*socket.Conn), socket.Wrap(upstream).(*socket.Conn)
		go copyBlindly(a, b)
		go copyBlindly(b, a)
	}
}

// copyBlindly makes one read and one write for each message.
func copyBlindly(to, from *socket.Conn) {
	defer func() { _ = to.Close() }() // which ends the other direction
	buf := make([]byte, 2*modest)
	_ = from.Poll(func() (done bool) { // the load generator notices a failure
		for {
			n, err := from.Read(buf)
			if err == nil {
				_, err = to.Write(buf[:n])
			}
			if err != nil {
				return err != socket.ErrDrained
			}
		}
	})
}

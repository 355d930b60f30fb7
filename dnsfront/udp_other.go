//go:build !linux

package dnsfront

import "net"

// prepareUDP returns a function that waits for a query and answers it. The
// system picks the reply's source, so on a host with several addresses,
// listen on each.
func (f *Front) prepareUDP(conn *net.UDPConn) (serve func() error, err error) {
	responder := responder{front: f}
	query, buffer := make([]byte, maxQuery), make([]byte, maxUDP)
	return func() error {
		size, source, err := conn.ReadFromUDPAddrPort(query)
		if err != nil {
			return err
		}
		if reply := responder.respond(buffer, query[:size], source.Addr()); reply != nil {
			_, _ = conn.WriteToUDPAddrPort(reply, source) // the client will ask again
		}
		return nil
	}, nil
}

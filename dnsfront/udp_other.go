//go:build !linux

package dnsfront

import "net"

// udpSocket answers one query at a time. The system picks each reply's
// source, so on a host with several addresses, listen on each.
type udpSocket struct {
	conn      *net.UDPConn
	responder responder
	query     [maxQuery]byte
	reply     [maxUDP]byte
}

func newUDPSocket(f *Front, conn *net.UDPConn) (*udpSocket, error) {
	return &udpSocket{conn: conn, responder: responder{front: f}}, nil
}

// serve waits for a query and answers it.
func (s *udpSocket) serve() error {
	size, source, err := s.conn.ReadFromUDPAddrPort(s.query[:])
	if err != nil {
		return err
	}
	if reply := s.responder.respond(s.reply[:], s.query[:size], source.Addr()); reply != nil {
		_, _ = s.conn.WriteToUDPAddrPort(reply, source) // the client will ask again
	}
	return nil
}

func (s *udpSocket) close() { _ = s.conn.Close() }

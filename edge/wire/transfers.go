package wire

// Transfers returns how many connections have a request or a response under way.
// It looks at every connection, so it is too slow for a request's path.
func (s *Server) Transfers() (busy int) {
	s.roster.mu.Lock()
	defer s.roster.mu.Unlock()
	for _, tier := range s.roster.tiers {
		for h := tier.Front(); h != nil; h = h.Next() {
			for place := h.Value.(*holder).seats.Front(); place != nil; place = place.Next() {
				if isAnswering(place.Value.(*seat).occupant) {
					busy++
				}
			}
		}
	}
	return busy
}

func isAnswering(o occupant) bool {
	if c, overTCP := o.(*conn); overTCP {
		// Its activity would not tell a stalled download from a client that has sent nothing.
		return c.phase().hasRequest() || c.socket.Waits()%2 == 1
	}
	return o.activity() == working
}

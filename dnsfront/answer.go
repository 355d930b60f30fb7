package dnsfront

import "net/netip"

// responder answers the queries of one goroutine, in three steps: parse the
// query, choose the records, write the reply. It reuses its space for each.
type responder struct {
	front   *Front
	overTCP bool

	view       *view
	source     netip.Addr
	query      query
	choice     choice
	reply      reply
	name       [maxName]byte
	candidates []*rrset // of a hot slot
}

// respond writes the reply to msg in buffer, which grows if it must. It
// returns nil if there is to be none.
func (r *responder) respond(buffer, msg []byte, source netip.Addr) []byte {
	counts := &r.front.counts
	// To answer a response could set two servers talking for ever.
	if len(msg) < headerSize || uint16At(msg, 2)&flagQR != 0 {
		counts.dropped.Add(1)
		return nil
	}
	r.view, r.source = r.front.view.Load(), source.Unmap()
	wellFormed := r.query.parse(msg, &r.name)
	r.choose(wellFormed)
	wire := r.reply.write(buffer, &r.query, &r.choice, r.view.zone, r.overTCP)

	counts.replies[r.choice.rcode].Add(1)
	if r.reply.flags&flagTC != 0 {
		counts.truncated.Add(1)
	}
	return wire
}

package origin

// assuredFiles is how many descriptors are kept for each gate, whatever the others hold.
const assuredFiles = 4

// share returns how many more of something may be taken by one who holds
// held, while free are left. Nobody gets over three times what they leave, so
// there is some for a newcomer, and those who compete end up with equal parts.
func share(held, free int) int {
	return max(0, (3*free-held)/4)
}

// budget divides the descriptors that all origins together may have open.
// Pool.mu guards it.
type budget struct {
	size        int
	used        int
	assured     int // assuredFiles for each gate
	assuredUsed int
}

// account is the descriptors of one gate's requests, or of one site's streams.
type account struct {
	held    int
	assured int
}

// spare returns how many more descriptors a may take.
func (b *budget) spare(a *account) int {
	free := b.size - b.used
	kept := min(max(0, b.assured-b.assuredUsed), b.size/2)
	return max(share(a.held, free-kept), min(a.assured-a.held, free))
}

// charge adds n descriptors to a; n is negative when they are closed.
func (b *budget) charge(a *account, n int) {
	b.assuredUsed += min(a.held+n, a.assured) - min(a.held, a.assured)
	b.used += n
	a.held += n
}

package edge

import "github.com/ringcdn/ringcdn/ring"

// holdersOf returns the edges that may have a copy from a slot and be asked for
// it, today or when they return. In each region those are the owner, the edges
// that could stand in for it or hand over to it, and any between them that are
// leaving or down.
func (v *View) holdersOf(slot ring.Slot) []string {
	var holders []string
	for _, region := range v.Known {
		up := 0
		for name := range region.Preference(slot) {
			holders = append(holders, name)
			if v.States[name] == Up {
				up++
			}
			if up == max(maxTries, 1+maxHolders) {
				break
			}
		}
	}
	return append(holders, v.Unplaced...)
}

// listing reports how the cluster lists an edge.
func (e *Edge) listing(name string) (live, known bool) {
	state, known := e.view.Load().States[name]
	return known && state != Down, known
}

package testbed

import "bytes"

// faultLimit is how much of a log is kept from its first fault on.
const faultLimit = 8 << 10

// faultSigns mark a bug in a log: a panic, whether or not it was recovered, a
// fatal error or a data race. Code that recovers must log the word "panic".
var faultSigns = []string{"panic ", "panic:", "panic(", `panic"`, "panicked", "fatal error: ", "WARNING: DATA RACE"}

// FindFault returns where log first shows a panic, a fatal error or a data
// race, or -1.
func FindFault(log []byte) int {
	first := -1
	for _, sign := range faultSigns {
		if i := bytes.Index(log, []byte(sign)); i >= 0 && (first < 0 || i < first) {
			first = i
		}
	}
	return first
}

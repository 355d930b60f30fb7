//go:build race

package socket

// raceDetector makes reads and writes use the calls that the detector knows,
// from which it learns that a response follows its request.
const raceDetector = true

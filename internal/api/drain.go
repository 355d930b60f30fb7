package api

// DrainProgress is how far a drain has come.
type DrainProgress struct {
	Done  int `json:"done"` // objects
	Total int `json:"total"`

	// Serving is true once the hand-over has ended, while the edge waits out
	// the DNS TTL and finishes its transfers.
	Serving bool `json:"serving"`

	TimedOut bool `json:"timed_out,omitempty"` // the hand-over was cut short
}

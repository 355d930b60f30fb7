package api

// Unreachable is a pair of live members of which one cannot call the other.
type Unreachable struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Cause string `json:"cause"`
}

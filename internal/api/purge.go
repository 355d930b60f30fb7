package api

import (
	"fmt"
	"strings"
)

// PurgeReport says how far a purge has got. Each list is by name.
type PurgeReport struct {
	Acknowledged []string       `json:"acknowledged"`
	Failed       []PurgeFailure `json:"failed,omitempty"` // live, and may still serve the old objects
	Down         []string       `json:"down,omitempty"`   // they catch up when they return
}

// PurgeFailure is a live member that has not acknowledged a purge.
type PurgeFailure struct {
	Member string `json:"member"`
	Cause  string `json:"cause"`
}

// Err names the live members that have not acknowledged, if there are any.
func (r PurgeReport) Err() error {
	if len(r.Failed) == 0 {
		return nil
	}
	list := make([]string, len(r.Failed))
	for i, f := range r.Failed {
		list[i] = fmt.Sprintf("%s (%s)", f.Member, f.Cause)
	}
	return fmt.Errorf("not acknowledged by %s", strings.Join(list, ", "))
}

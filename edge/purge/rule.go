package purge

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	// MaxRules is the most rules in one purge.
	MaxRules = 10_000

	// MaxValue is the longest target, prefix or tag, in bytes.
	MaxValue = 64 << 10

	// MaxBytes bounds the values of one purge, taken together.
	MaxBytes = 2 << 20
)

// Kind says how a [Rule] selects objects. The values are stored and sent
// between members, so they never change.
type Kind string

const (
	URL    Kind = "url"    // the objects with this spelling
	Prefix Kind = "prefix" // those whose spelling starts with this
	Tag    Kind = "tag"    // those that the origin gave this tag
	All    Kind = "all"    // the whole site

	// Edge is the whole site, on the edge with this name alone. Members that
	// do not know the kind take it for All.
	Edge Kind = "edge"
)

// Rule selects objects of one site, over both schemes and all variants.
type Rule struct {
	Site  string `json:"site"`
	Kind  Kind   `json:"kind"`
	Value string `json:"value,omitempty"` // the ring.Spelling of a target or prefix, a tag, or an edge's name
	Soft  bool   `json:"soft,omitempty"`  // revalidate rather than remove
}

// Validate reports why rules cannot be started as one purge.
func Validate(rules []Rule) error {
	if len(rules) == 0 {
		return errors.New("nothing to purge")
	}
	size := 0
	for _, r := range rules {
		if err := r.validate(); err != nil {
			return err
		}
		size += len(r.Value)
	}
	if len(rules) > MaxRules || size > MaxBytes {
		return fmt.Errorf("%d URLs or tags in %d bytes, but one purge takes at most %d in %d; split it, or purge by prefix",
			len(rules), size, MaxRules, MaxBytes)
	}
	return nil
}

func (r Rule) validate() error {
	switch {
	case r.Site == "":
		return errors.New("a purge needs a site")
	case r.Kind != URL && r.Kind != Prefix && r.Kind != Tag && r.Kind != All && r.Kind != Edge:
		return fmt.Errorf("unknown kind of purge %q", r.Kind)
	case r.Value == "" && r.Kind != All:
		return fmt.Errorf("empty %s", r.Kind)
	case len(r.Value) > MaxValue:
		return fmt.Errorf("%s of %d bytes, the limit is %d", r.Kind, len(r.Value), MaxValue)
	case !utf8.ValidString(r.Value): // JSON would change it on the way
		return fmt.Errorf("%s %q is not UTF-8", r.Kind, r.Value)
	}
	return nil
}

// Verdict is what the log has against an object.
type Verdict uint8

const (
	Keep   Verdict = iota // nothing
	Unsure                // it was saved before this start, and purges may have been missed since
	Soft                  // it must be revalidated, and may cover for a failing origin
	Hard                  // it must never be served
)

func (v Verdict) String() string {
	return [...]string{"keep", "unsure", "soft", "hard"}[v]
}

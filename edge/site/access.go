package site

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"github.com/ringcdn/ringcdn/edge/match"
)

// MaxGuards is the most guards that a site's access list may have.
const MaxGuards = 1024

// access is a site's access list made ready to apply.
type access struct {
	checks []check    // in the order in which they are asked
	list   match.List // of checks
	byPath bool       // some check has a path

	byTarget *access // the same checks, matching by path and query alone
	regional *access // only those that deny a country, likewise; nil if there are none

	linkKeys       LinkKeys // of all entries
	passwordLimits checkSet // the limits of the entries that have a password_file
}

// check is one guard of one entry.
type check struct {
	matcher match.Matcher // all but the methods
	methods []string      // kept out of matcher, since a request can override its method
	guard   Guard
	kind    Kind
	entry   int
}

// checkSet holds positions in a site's checks, one bit each.
type checkSet [MaxGuards / 64]uint64

func (m *checkSet) has(i int) bool { return m[i/64]&(1<<(i%64)) != 0 }
func (m *checkSet) add(i int)      { m[i/64] |= 1 << (i % 64) }
func (m *checkSet) remove(i int)   { m[i/64] &^= 1 << (i % 64) }

// each yields the positions in a set of a's checks, in order.
func (a *access) each(m *checkSet) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at, word := range m[:(len(a.checks)+63)/64] {
			for ; word != 0; word &= word - 1 {
				if !yield(at*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (s *Site) compileAccess() error {
	a := &s.access
	a.linkKeys = s.allLinkKeys()
	for i, e := range s.Access {
		m := e.Matcher
		a.byPath = a.byPath || len(m.Paths) > 0
		m.Paths, m.Methods = s.GuardedPatterns(e.Paths), nil
		for _, g := range e.Guards {
			a.checks = append(a.checks, check{m, e.Methods, g, g.Kind(), i})
		}
	}
	if len(a.checks) > MaxGuards {
		return fmt.Errorf("access has %d guards, and %d is the most; one entry can list any number of paths and networks, so merge those that do the same", len(a.checks), MaxGuards)
	}
	slices.SortStableFunc(a.checks, func(x, y check) int { return int(x.kind) - int(y.kind) })
	for i, c := range a.checks {
		if c.kind == Limit && slices.ContainsFunc(s.Access[c.entry].Guards, func(g Guard) bool { return g.Kind() == Password }) {
			a.passwordLimits.add(i)
		}
	}
	a.list = match.NewList(a.checks, func(c *check) *match.Matcher { return &c.matcher })
	a.byTarget = a.matchingTargets(a.checks)
	if regional := slices.DeleteFunc(slices.Clone(a.checks), func(c check) bool { return !c.deniesCountry() }); len(regional) > 0 {
		a.regional = a.matchingTargets(regional)
	}
	return nil
}

// matchingTargets returns some of a's checks, matching by path and query alone.
func (a *access) matchingTargets(checks []check) *access {
	return &access{checks: checks, byPath: a.byPath, list: match.NewList(checks, func(c *check) *match.Matcher {
		return &match.Matcher{Paths: c.matcher.Paths, Queries: c.matcher.Queries}
	})}
}

// Screen asks the guards of kind from and later. Unlike [Set.Admit], it charges no
// limit and applies no redirect. It is for a fallback, and for a request that was [Pending].
func (s *Site) Screen(v Visit, from Kind) Ruling {
	if ruling := s.RuleOnPath(v.Request.Target); ruling != Admitted || len(s.access.checks) == 0 {
		return ruling
	}
	var matched checkSet
	s.matchChecks(v.Request, &matched)
	return s.ask(v, &matched, from, kinds)
}

// ask asks the matched guards from one kind up to another, until one does not admit.
func (s *Site) ask(v Visit, matched *checkSet, from, before Kind) Ruling {
	if !v.Request.Client.IsValid() {
		return GuardFailed // a deny by client would miss it
	}
	v.Site = s
	hasPassword := false
	for i := range s.access.each(matched) {
		c := &s.access.checks[i]
		if c.kind < from || c.kind >= before {
			continue
		}
		ruling := c.guard.Check(v)
		if ruling == Pending && (v.Context != nil || c.kind < Referers) {
			ruling = GuardFailed
		}
		if ruling == Admitted && c.kind == Signed && !s.access.linkServesMethod(v.Request, matched) {
			ruling = LinkMethod
		}
		if v.Observe != nil {
			v.Observe(c.entry, c.guard, ruling)
		}
		if ruling != Admitted {
			return ruling
		}
		v.Request.Admission.Private = v.Request.Admission.Private || c.kind.isPrivate()
		hasPassword = hasPassword || c.kind == Password
	}
	if from == Deny && s.isDeniedToACountry(v.Request) {
		v.Request.Admission.Private = true
	}
	switch {
	case hasPassword:
		withholdPassword(v)
	case before > Password:
		return withholdStrayPassword(v)
	}
	return Admitted
}

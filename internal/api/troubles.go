package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Troubles lists what an operator should look into, each with what to do.
func (s Status) Troubles() []string {
	lines := []string{}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	// each adds one line for each value, which names all the members that have it.
	each := func(format string, of func(MemberStatus) string) {
		groups := s.groupBy(of)
		for _, text := range slices.Sorted(maps.Keys(groups)) {
			add(format, groups[text], text)
		}
	}
	differ := func(what, remedy string, of func(MemberStatus) string) {
		if groups := s.groupBy(of); len(groups) > 1 {
			add("%s differ: %s; %s", what, listGroups(groups), remedy)
		}
	}

	if !slices.ContainsFunc(s.Members, func(m MemberStatus) bool { return m.Has(Edge) && m.State == Up }) {
		add("no edge is up; start one with ringcdn edge")
	}
	if s.Zone != "" && !slices.ContainsFunc(s.Members, func(m MemberStatus) bool { return m.Has(FrontEnd) && m.State != Down }) {
		add("no member answers DNS; start one with ringcdn dns, or ringcdn edge --dns")
	}
	for _, m := range s.Members {
		switch {
		case m.State == Down:
			add("%s is down; start it, or if it is gone for good, run ringcdn forget %[1]s", m.Name)
		case m.Error != "":
			add("%s does not answer: %s", m.Name, m.Error)
		}
	}
	each("%s cannot reach the HTTP port of %s, and DNS avoids such edges; open ports.http between them",
		func(m MemberStatus) string { return strings.Join(s.answering(m.FailedProbes), ", ") })
	differ("rings", "if this lasts, run ringcdn check --live", func(m MemberStatus) string { return m.Ring })
	differ("configs", "copy one file to every host, and reload", func(m MemberStatus) string { return m.Config })
	differ("versions", "finish the upgrade", func(m MemberStatus) string { return m.Version })
	each("%s refused a reload, and kept the old config: %s", func(m MemberStatus) string { return m.ReloadError })
	each("%s must be restarted to apply %s", func(m MemberStatus) string { return strings.Join(m.RestartFor, " and ") })
	each("certificates on %s: %s", func(m MemberStatus) string { return m.CertError })
	return lines
}

// answering returns those of names that are up and gave their figures. The
// others have a line of their own.
func (s Status) answering(names []string) (list []string) {
	for _, m := range s.Members {
		if m.State == Up && m.Error == "" && slices.Contains(names, m.Name) {
			list = append(list, m.Name)
		}
	}
	return list
}

// groupBy returns the names of the live members that have each value but "".
func (s Status) groupBy(of func(MemberStatus) string) map[string]string {
	groups := map[string]string{}
	for _, m := range s.Members {
		if value := of(m); value != "" && m.State != Down {
			groups[value] = strings.TrimPrefix(groups[value]+", "+m.Name, ", ")
		}
	}
	return groups
}

func listGroups(groups map[string]string) string {
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(groups)) {
		parts = append(parts, fmt.Sprintf("%s (%s)", value, groups[value]))
	}
	return strings.Join(parts, " and ")
}

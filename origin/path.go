package origin

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// climbs reports whether some origin could resolve target to a place above
// the root. Origins differ on escaped slashes, backslashes, empty segments
// and path parameters, so a segment counts as one step down only if all agree.
func climbs(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	if !strings.Contains(path, "..") && !strings.Contains(path, "%") {
		return false
	}
	var room [256]byte
	depth := 0
	for segment := range strings.SplitSeq(path, "/") {
		if depth += descent(decodeFully(room[:0], segment)); depth < 0 {
			return true
		}
	}
	return false
}

// descent is the least that a decoded segment adds to a path's depth.
func descent(segment []byte) int {
	ups, named := 0, false
	for len(segment) > 0 {
		end := bytes.IndexAny(segment, `/\`)
		if end < 0 {
			end = len(segment)
		}
		name := segment[:end]
		if cut := bytes.IndexAny(name, ";?#\x00"); cut >= 0 {
			name = name[:cut]
		}
		switch string(bytes.TrimRight(name, " \t")) {
		case "..":
			ups++
		case "", ".":
		default:
			named = true
		}
		segment = segment[min(end+1, len(segment)):]
	}
	if ups == 0 && named {
		return 1
	}
	return -ups
}

// decodeFully appends s with its escapes undone, however deeply they nest.
func decodeFully(dst []byte, s string) []byte {
	for i := range len(s) {
		dst = append(dst, s[i])
		for at := len(dst) - 3; at >= 0 && dst[at] == '%'; at = len(dst) - 3 {
			var c [1]byte
			if _, err := hex.Decode(c[:], dst[at+1:]); err != nil {
				break
			}
			dst = append(dst[:at], c[0])
		}
	}
	return dst
}

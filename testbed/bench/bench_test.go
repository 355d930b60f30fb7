package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestRowsAreChosenByPattern(t *testing.T) {
	rows := func() []row { return []row{{name: "hit-1k"}, {name: "pass"}, {name: "hit-4m"}, {name: "dns"}} }
	chosen, err := choose(rows(), "dns,hit-*")
	if err != nil || len(chosen) != 3 || chosen[1].name != "hit-4m" {
		t.Errorf("chose %v, %v; want hit-1k, hit-4m and dns", chosen, err)
	}
	if _, err := choose(rows(), "dns,typo"); err == nil || !strings.Contains(err.Error(), `"typo"`) {
		t.Errorf("a pattern that matches nothing gave %v", err)
	}
}

// A server that answered with errors, or with too little, would look fast.
func TestWrongResponsesAreNotCounted(t *testing.T) {
	w := workload{size: 1000}
	for bytes, right := range map[int64]bool{120_000: true, 99_999: false, 200_000: false} {
		if err := checkBytes(w, 100, bytes, 300, 4); (err == nil) != right {
			t.Errorf("100 responses in %d bytes: %v", bytes, err)
		}
	}
	for _, status := range []int{http.StatusOK, http.StatusBadGateway} {
		if w.check(&http.Response{StatusCode: status, Body: http.NoBody}, nil) == nil {
			t.Errorf("an empty %d passed for the object", status)
		}
	}
}

package mux

import "testing"

func TestWindowsComeToEqualSharesAndLeaveSomeFree(t *testing.T) {
	const pool, streams = 24 << 20, 10
	var budget Budget
	var windows [streams]int
	for i := range windows {
		windows[i] = budget.Resize(MinWindow, 0, pool, pool)
	}
	for range 50 {
		for i, window := range windows {
			windows[i] = budget.Resize(window, 0, pool, pool)
		}
	}
	for _, window := range windows {
		if got, want := window-MinWindow, pool/(streams+2); got < want*9/10 || got > want*11/10 {
			t.Errorf("a share = %d, want about %d", got, want)
		}
	}
	if got := budget.Resize(windows[0], windows[0], MinWindow, 0); got != windows[0] {
		t.Errorf("a window of which all was promised fell from %d to %d", windows[0], got)
	}
	for _, window := range windows {
		budget.Release(window)
	}
	if got := budget.Taken(); got != 0 {
		t.Errorf("%d bytes are still taken", got)
	}
}

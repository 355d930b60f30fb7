package cluster

import (
	"log/slog"
	"sync"
)

// maxFaults bounds the faults that are open at once. More go unsaid.
const maxFaults = 256

// faults logs a recurring fault once, and again only after it has cleared.
type faults struct {
	log *slog.Logger

	mu   sync.Mutex
	open map[string]bool
}

func (f *faults) report(key, message string, attrs ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.open[key] && len(f.open) < maxFaults {
		f.open[key] = true
		f.log.Warn(message, attrs...)
	}
}

func (f *faults) clear(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, key)
}

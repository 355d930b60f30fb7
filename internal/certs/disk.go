package certs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ringcdn/ringcdn/internal/durable"
)

const fileName = "certificates.json"

func (m *Manager) path() string {
	return filepath.Join(m.options.Dir, fileName)
}

// load refuses a newer format, which it would otherwise overwrite. Damage is
// not fatal, since the other members or the CA can make up for it.
func (m *Manager) load() error {
	var saved state
	text, err := os.ReadFile(m.path())
	if err == nil {
		// A newer format may fail to decode, but for its version.
		if err = json.Unmarshal(text, &saved); saved.Version > formatVersion {
			return fmt.Errorf("read %s: %w; upgrade ringcdn, or move the file away", m.path(), saved.parse())
		}
	}
	if err == nil {
		err = saved.parse()
	}
	if err != nil {
		saved = state{}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.options.Log.Warn("saved certificates are unreadable; starting without them", "file", m.path(), "error", err)
		_ = os.Rename(m.path(), m.path()+".damaged") // kept, if possible, for whoever wants its keys
	}
	m.state.merge(saved, time.Now(), m.timing.tickets)
	m.saved = m.state.stored()
	return nil
}

func (s state) stored() []byte {
	s.Tickets = nil
	return s.encode()
}

// save writes current if it differs from the file. It needs m.saving.
func (m *Manager) save(current state) {
	var err error
	if text := current.stored(); !bytes.Equal(text, m.saved) {
		if err = durable.WriteFile(m.path(), text); err == nil {
			m.saved = text
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && m.saveErr == nil {
		m.options.Log.Error("certificates are not being saved", "error", err)
	}
	m.saveErr = err
}

package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/ringcdn/ringcdn/internal/durable"
)

const memoryFormat = 1

// memory is what a member keeps of the cluster between runs, so that it can
// find the others again, and knows whom it may have missed purges from.
type memory struct {
	Format    int              `json:"format"`
	Members   []Member         `json:"members"`
	Forgotten map[string]int64 `json:"forgotten,omitempty"`
	Returned  map[string]int64 `json:"returned,omitempty"`
}

const memoryFile = "members.json"

func (c *Cluster) memoryPath() string { return filepath.Join(c.opts.Dir, memoryFile) }

// Remembered returns the members that the one with this data folder last knew,
// itself among them, or none if that cannot be read. Of very many it returns a sample.
func Remembered(dir string) []Member {
	const most = 64
	saved, _ := readMemory(filepath.Join(dir, memoryFile))
	return sample(saved.Members, most)
}

// recall loads the members of the last run, as down until gossip says otherwise.
func (c *Cluster) recall() []Member {
	if c.opts.Dir == "" {
		return nil
	}
	saved, err := readMemory(c.memoryPath())
	switch {
	case err == nil:
		c.roster.recall(saved)
		return saved.Members
	case c.opts.Purges.Behind():
		c.opts.Purges.Distrust(fmt.Sprintf("no telling which members may have purged it: %v", err))
		_ = c.opts.Purges.Save() // before a new list is written, or the next start would trust the cache; a failure is logged
	case !errors.Is(err, fs.ErrNotExist):
		c.log.Warn("cannot read the list of known members", "error", err)
	}
	return nil
}

func (r *roster) recall(saved memory) {
	r.hear(absences{saved.Members, saved.Forgotten})
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(r.returned, saved.Returned)
}

func (r *roster) memory() memory {
	members := r.members()
	r.mu.RLock()
	defer r.mu.RUnlock()
	return memory{memoryFormat, members, maps.Clone(r.forgotten), maps.Clone(r.returned)}
}

func readMemory(path string) (memory, error) {
	var saved memory
	data, err := os.ReadFile(path)
	if err != nil {
		return saved, err
	}
	if err := json.Unmarshal(data, &saved); err != nil {
		return saved, fmt.Errorf("read %s: %w", path, err)
	}
	if saved.Format != memoryFormat {
		return saved, fmt.Errorf("read %s: format %d, but this version of ringcdn reads format %d", path, saved.Format, memoryFormat)
	}
	return saved, nil
}

func (c *Cluster) saveMembers() {
	if c.opts.Dir == "" {
		return
	}
	data, err := json.Marshal(c.roster.memory())
	if err == nil {
		err = durable.WriteFile(c.memoryPath(), data)
	}
	if err != nil {
		_ = durable.Remove(c.memoryPath()) // an outdated list would be trusted
		c.faults.Warn("remember", "cannot save the list of known members", "error", err)
		return
	}
	c.faults.Clear("remember")
}

// keepMemory saves the members after each change. It has a goroutine to
// itself, so that a slow disk never delays a new ring.
func (c *Cluster) keepMemory() {
	for c.await(c.unsaved, nil) {
		c.saveMembers()
	}
}

package node

import (
	"cmp"
	"fmt"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/ringcdn/ringcdn/internal/config"
)

const (
	defaultCacheMemory = 512 << 20

	// An edge needs 1.25 times its cache and baseMemory, besides its connections.
	baseMemory = 64 << 20
)

// memoryLimit is the most memory that the process can use.
type memoryLimit struct {
	bytes  int64 // 0 if unknown
	source string
}

// findMemoryLimit returns the cgroup's limit, or the host's memory if that is less.
func findMemoryLimit() memoryLimit {
	var limit memoryLimit
	if size, err := memlimit.FromSystem(); err == nil {
		limit = memoryLimit{int64(min(size, math.MaxInt64)), "the host's memory"}
	}
	if size, err := memlimit.FromCgroup(); err == nil && size < uint64(cmp.Or(limit.bytes, math.MaxInt64)) {
		limit = memoryLimit{int64(size), "the cgroup's limit"}
	}
	return limit
}

func (l memoryLimit) String() string { return l.source + " of " + sizeText(l.bytes) }

// holds reports whether an edge with a cache of that size can stay within l.
func (l memoryLimit) holds(cache int64) bool {
	return l.bytes == 0 || neededWith(cache) <= l.bytes
}

func neededWith(cache int64) int64 { return cache + cache/4 + baseMemory }

// forClients returns the most heap that connections may take beside a cache of
// that size. A tenth of l is left to the kernel. A cache that is too large for l
// may never fill, so it does not leave connections with nothing.
func (l memoryLimit) forClients(cache int64) int64 {
	if l.bytes == 0 {
		return math.MaxInt64
	}
	return max(l.bytes/10*9-neededWith(cache), l.bytes/8)
}

// comfortableCache returns the largest cache that leaves a quarter of l for connections.
func (l memoryLimit) comfortableCache() int64 {
	return wholeMiB((l.bytes/4*3 - baseMemory) / 5 * 4)
}

// cacheSize makes a size of a setting, and says why it is that.
func (l memoryLimit) cacheSize(setting config.Memory) (size int64, why string) {
	switch {
	case setting.Bytes > 0:
		return setting.Bytes, "as set"
	case l.bytes == 0:
		return defaultCacheMemory, "the default, since the host's memory is unknown"
	case setting.Percent > 0:
		return wholeMiB(int64(float64(l.bytes) * setting.Percent / 100)), fmt.Sprintf("%g%% of %s", setting.Percent, l)
	case l.comfortableCache() < defaultCacheMemory:
		return l.comfortableCache(), fmt.Sprintf("the default, shrunk to fit %s", l)
	}
	return defaultCacheMemory, "the default"
}

func wholeMiB(size int64) int64 { return max(size>>20<<20, config.MinCache) }

func sizeText(size int64) string { return humanize.IBytes(uint64(size)) }

// cacheMemory returns the size of the cache in memory, and why. A flag overrides the config.
func (o *Options) cacheMemory(c *config.Config) (size int64, why string) {
	flag := config.Memory{Percent: o.CachePercent}
	if o.CacheMemory != nil {
		flag.Bytes = *o.CacheMemory
	}
	return o.memoryLimit.cacheSize(cmp.Or(flag, c.Cache.Memory))
}

// logCacheMemory says what size an edge chose, and warns if it cannot fit.
func (o *Options) logCacheMemory(c *config.Config) {
	if !o.Edge {
		return
	}
	size, why := o.cacheMemory(c)
	o.Log.Info("cache memory", "size", sizeText(size), "why", why)
	if !o.memoryLimit.holds(size) {
		o.Log.Warn("the edge may be killed for lack of memory as its cache fills; lower cache.memory or --cache-memory, or allow more",
			"cache", sizeText(size), "limit", o.memoryLimit.String(), "fits", sizeText(o.memoryLimit.comfortableCache()))
	}
}

const (
	// baseMemory has room for the settings and figures of freeSites sites, and for the
	// answers that list them. Each further site takes perSite from the cache.
	freeSites = 1000
	perSite   = 4 << 10
)

// storeMemory returns what the sites leave of cache.memory, which is at least half.
func (o *Options) storeMemory(c *config.Config) int64 {
	memory := o.cache(c).Memory
	return max(memory-int64(max(len(c.Sites)-freeSites, 0))*perSite, memory/2)
}

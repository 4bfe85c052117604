// Package recent is a bounded cache in shards, so that readers of different keys seldom share a lock.
package recent

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/internal/sharded"
)

// Cache drops an entry that has long been unused, once it is full. It keeps no exact order, so a read moves nothing.
type Cache[K comparable, V any] struct {
	size    int64
	entries sharded.Map[K, *entry[V]]
	// adds is the clock by which entries are compared.
	adds, held atomic.Int64
}

type entry[V any] struct {
	value V
	used  int64
}

// New returns a cache of at most size entries.
func New[K comparable, V any](size int) *Cache[K, V] { return &Cache[K, V]{size: int64(size)} }

// Get counts as a use.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	s := c.entries.Lock(key)
	defer s.Unlock()
	e, found := s.Entries[key]
	if found {
		value, e.used = e.value, c.adds.Load()
	}
	return value, found
}

// Add replaces any earlier value.
func (c *Cache[K, V]) Add(key K, value V) {
	s := c.entries.Lock(key)
	full := s.Entries[key] == nil && c.held.Add(1) > c.size
	s.Entries[key] = &entry[V]{value, c.adds.Add(1)}
	s.Unlock()
	for full {
		full = !c.dropOld() && c.held.Load() > c.size
	}
}

// dropOld drops the oldest of one random entry from each shard. It reports false if another caller has dropped that first.
func (c *Cache[K, V]) dropOld() bool {
	var oldest K
	since := int64(math.MaxInt64)
	c.entries.Each(func(entries map[K]*entry[V]) {
		for key, e := range entries {
			if e.used < since {
				oldest, since = key, e.used
			}
			break
		}
	})
	return c.Remove(oldest)
}

// Remove reports whether the cache had the key.
func (c *Cache[K, V]) Remove(key K) (had bool) {
	s := c.entries.Lock(key)
	defer s.Unlock()
	if _, had = s.Entries[key]; had {
		delete(s.Entries, key)
		c.held.Add(-1)
	}
	return had
}

// Keys returns them in no order.
func (c *Cache[K, V]) Keys() (keys []K) {
	c.entries.Each(func(entries map[K]*entry[V]) { keys = slices.AppendSeq(keys, maps.Keys(entries)) })
	return keys
}

// Package recent is a bounded cache in shards, so that readers of different keys seldom share a lock.
package recent

import (
	"math"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluice/sluice/internal/sharded"
)

// Cache spreads its keys over shards. Once it is full, it drops the entry that was used longest ago.
type Cache[K comparable, V any] struct {
	size int64
	// adds is the clock by which the oldest entries of the shards are compared.
	adds, held atomic.Int64
	// This keeps the first shard's lock out of the counters' cache line.
	_ [48]byte
	// shards have no Entries until their first is added.
	shards sharded.Set[K, *simplelru.LRU[K, *entry[V]]]
}

type entry[V any] struct {
	value V
	used  int64
}

// New returns a cache of at most size entries.
func New[K comparable, V any](size int) *Cache[K, V] { return &Cache[K, V]{size: int64(size)} }

// Get counts as a use.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	s := c.shards.Lock(key)
	defer s.Unlock()
	if s.Entries == nil {
		return value, false
	}
	e, found := s.Entries.Get(key)
	if found {
		value, e.used = e.value, c.adds.Load()
	}
	return value, found
}

// Add replaces any earlier value.
func (c *Cache[K, V]) Add(key K, value V) {
	s := c.shards.Lock(key)
	if s.Entries == nil {
		s.Entries, _ = simplelru.NewLRU[K, *entry[V]](math.MaxInt, nil) // the size is positive
	}
	full := !s.Entries.Contains(key) && c.held.Add(1) > c.size
	s.Entries.Add(key, &entry[V]{value, c.adds.Add(1)})
	s.Unlock()
	for full {
		full = !c.dropOldest() && c.held.Load() > c.size
	}
}

// dropOldest reports false if another caller has dropped that entry first.
func (c *Cache[K, V]) dropOldest() bool {
	var oldest K
	since := int64(math.MaxInt64)
	c.eachShard(func(entries *simplelru.LRU[K, *entry[V]]) {
		if key, e, found := entries.GetOldest(); found && e.used < since {
			oldest, since = key, e.used
		}
	})
	return c.Remove(oldest)
}

// Remove reports whether the cache had the key.
func (c *Cache[K, V]) Remove(key K) (had bool) {
	s := c.shards.Lock(key)
	defer s.Unlock()
	if had = s.Entries != nil && s.Entries.Remove(key); had {
		c.held.Add(-1)
	}
	return had
}

// Keys returns them in no order.
func (c *Cache[K, V]) Keys() (keys []K) {
	c.eachShard(func(entries *simplelru.LRU[K, *entry[V]]) { keys = append(keys, entries.Keys()...) })
	return keys
}

func (c *Cache[K, V]) eachShard(visit func(*simplelru.LRU[K, *entry[V]])) {
	c.shards.Each(func(entries *simplelru.LRU[K, *entry[V]]) {
		if entries != nil {
			visit(entries)
		}
	})
}

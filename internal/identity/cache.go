package identity

import lru "github.com/hashicorp/golang-lru/v2"

// newCache returns a bounded cache. Requests read it with Peek, which takes only a shared lock. So a full
// cache drops the entry that was written longest ago.
func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // the size is positive
	return cache
}

// Package sharded spreads keys over shards, so that they seldom share a lock.
package sharded

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

const shardCount = 16

var seed = maphash.MakeSeed()

// Guarded is some entries, and the lock that guards them and whatever they point to.
type Guarded[T any] struct {
	sync.Mutex
	Entries T
	// This keeps a shard's lock out of its neighbour's cache line.
	_ [48]byte
}

// Set is shards that each keep their entries in a T.
type Set[K comparable, T any] [shardCount]Guarded[T]

func indexOf[K comparable](key K) uint64 { return maphash.Comparable(seed, key) % shardCount }

// Lock returns a key's shard, for the caller to unlock.
func (set *Set[K, T]) Lock(key K) *Guarded[T] {
	s := &set[indexOf(key)]
	s.Lock()
	return s
}

// Each visits the entries of each shard, under its lock.
func (set *Set[K, T]) Each(visit func(entries T)) {
	for i := range set {
		set[i].Lock()
		visit(set[i].Entries)
		set[i].Unlock()
	}
}

// Map is a Set of maps. The zero Map is ready to use, and takes one word until then.
type Map[K comparable, V any] struct {
	shards atomic.Pointer[Set[K, map[K]V]]
}

// Shard is one of a Map's.
type Shard[K comparable, V any] = Guarded[map[K]V]

func (m *Map[K, V]) all() *Set[K, map[K]V] {
	if m.shards.Load() == nil {
		shards := new(Set[K, map[K]V])
		for i := range shards {
			shards[i].Entries = map[K]V{}
		}
		m.shards.CompareAndSwap(nil, shards)
	}
	return m.shards.Load()
}

// Of returns a key's shard, which it does not lock.
func (m *Map[K, V]) Of(key K) *Shard[K, V] {
	return &m.all()[indexOf(key)]
}

// Lock returns a key's shard, for the caller to unlock.
func (m *Map[K, V]) Lock(key K) *Shard[K, V] { return m.all().Lock(key) }

// LockAll locks every shard, until unlock is called.
func (m *Map[K, V]) LockAll() (unlock func()) {
	shards := m.all()
	for i := range shards {
		shards[i].Lock()
	}
	return func() {
		for i := range shards {
			shards[i].Unlock()
		}
	}
}

// Each visits the entries of each shard, under its lock.
func (m *Map[K, V]) Each(visit func(entries map[K]V)) { m.all().Each(visit) }

// Add changes a key's count, which must be locked, and returns the new one. A count of 0 takes no room.
func Add[K comparable](s *Shard[K, int64], key K, n int64) int64 {
	if n += s.Entries[key]; n == 0 {
		delete(s.Entries, key)
	} else {
		s.Entries[key] = n
	}
	return n
}

package memory

import (
	"math/rand/v2"
	"strings"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/meter"
)

const (
	// Each new key checks more than one old one, so expiry outruns growth.
	sweepPerInsert = 2
	// Every sweepEvery calls on a shard, sweepBatch entries of some shard are
	// checked, so that memory shrinks even when no new keys come.
	sweepEvery = 64
	sweepBatch = 8

	evictionSample = 8
)

// rank orders buckets for eviction, the lowest first.
type rank uint8

const (
	rankFull rank = iota
	rankNeverRefused
	rankRefused
	rankCredit
)

type candidate struct {
	index int
	rank  rank
	// share is the part of the capacity that is left. It only orders candidates.
	share float64
}

func (c candidate) before(other candidate) bool {
	return c.rank < other.rank || c.rank == other.rank && c.share > other.share
}

// makeRoom accounts for one more key in a locked shard, evicting one if need be.
func (s *Store) makeRoom(sh *shard, now meter.Instant) {
	s.sweep(sh, sweepPerInsert, now)
	for {
		keys := s.keys.Load()
		if keys >= s.maxKeys && sh.count > 0 {
			break
		}
		if s.keys.CompareAndSwap(keys, keys+1) {
			return
		}
	}
	victim := sh.victim(now)
	if victim.rank != rankFull {
		s.evictions.Add(1)
	}
	sh.remove(victim.index)
}

func (sh *shard) victim(now meter.Instant) candidate {
	best := candidate{rank: rankCredit + 1}
	for i := range min(sh.count, evictionSample) {
		if sh.count > evictionSample {
			i = rand.IntN(sh.count)
		}
		if c := sh.weigh(i, now); c.before(best) {
			best = c
		}
	}
	// In a flood the newest entry is one of the flood's, however many of the
	// others are throttled.
	if best.rank >= rankRefused {
		if newest := sh.weigh(sh.count-1, now); newest.before(best) {
			return newest
		}
	}
	return best
}

func (sh *shard) weigh(i int, now meter.Instant) candidate {
	e := sh.at(i)
	var b meter.Bucket
	e.load(&b)
	if b.Expired(now) {
		return candidate{index: i, rank: rankFull, share: 2}
	}
	b.Refill(now)
	c := candidate{index: i, rank: rankNeverRefused, share: 1}
	full := true
	for j, l := range b.Policy.Limits {
		c.share = min(c.share, float64(b.Balances[j].Tokens)/float64(l.Capacity))
		full = full && b.Balances[j].Tokens >= l.Capacity
	}
	switch {
	case b.HoldsCredit(), !full && strings.HasSuffix(e.profile.Name, driver.GrantSuffix):
		c.rank = rankCredit
	case b.Pause > 0, !full && e.refused:
		c.rank = rankRefused
	case full:
		c.rank = rankFull
	}
	return c
}

// sweepInTurn sweeps the next shard in rotation, unless it is busy.
func (s *Store) sweepInTurn(held *shard, now meter.Instant) {
	sh := &s.shards[int(s.sweepTurn.Add(1))&(len(s.shards)-1)]
	if sh == held {
		s.sweep(sh, sweepBatch, now)
	} else if sh.mu.TryLock() {
		s.sweep(sh, sweepBatch, now)
		sh.mu.Unlock()
	}
}

// sweep frees the expired among the next n entries of a locked shard.
func (s *Store) sweep(sh *shard, n int, now meter.Instant) {
	for range min(n, sh.count) {
		if sh.cursor >= sh.count {
			sh.cursor = 0
		}
		if sh.at(sh.cursor).expired(now) {
			sh.remove(sh.cursor)
			s.keys.Add(-1)
		} else {
			sh.cursor++
		}
	}
}

func (e *entry) expired(now meter.Instant) bool {
	if now.Micros-e.at < e.profile.Policy.Keep {
		return false
	}
	var b meter.Bucket
	e.load(&b)
	return b.Expired(now)
}

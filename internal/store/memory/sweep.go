package memory

import "github.com/sluice/sluice/internal/meter"

const (
	// Each new key sweeps a group, so expiry outruns growth. So does every
	// sweepEvery'th call on a shard, so that memory shrinks when no new keys come.
	sweepEvery = 32
	// A sweep leaps by this prime, which is more than any table has groups. In
	// order, it would leave the slots ahead of it so crowded that probes grew long.
	sweepStride = 2_654_435_761
)

// sweepNext sweeps the next shard in rotation, unless it is busy.
func (s *Store) sweepNext(held *shard, now meter.Instant) {
	sh := &s.shards[int(s.sweeps.Add(1))&(len(s.shards)-1)]
	if sh == held {
		s.sweep(sh, now)
	} else if sh.mu.TryLock() {
		s.sweep(sh, now)
		sh.mu.Unlock()
	}
}

// sweep frees the expired entries in one group of a locked shard.
func (s *Store) sweep(sh *shard, now meter.Instant) {
	if sh.count == 0 {
		return
	}
	sh.cursor = int((int64(sh.cursor) + sweepStride) % int64(len(sh.slots)/groupSlots))
	// A removal can move another entry into the slot, or shrink the table.
	for i := sh.cursor * groupSlots; i < min((sh.cursor+1)*groupSlots, len(sh.slots)); {
		if e := &sh.slots[i]; !e.empty() && e.expired(now) {
			s.release(sh, i)
		} else {
			i++
		}
	}
}

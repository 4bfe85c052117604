package memory

import (
	"math/rand/v2"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

const (
	evictionSample = 8
	// A limiter with this many times the buckets of another gives way to it, even
	// with buckets that have refused. A flood can then not leave other rules without room.
	hogFactor = 16
)

// holding is what one limiter has in a shard.
type holding struct {
	count int
	// newest is the bucket that it added last.
	newest identity
}

// hold adds an entry to a locked shard, and evicts one if need be.
func (s *Store) hold(p *place, profile *claim.Profile, now meter.Instant) *entry {
	sh, id := p.shard, &p.identity
	s.makeRoom(sh, profile, now)
	h := sh.limiters[profile.NameHash]
	if h == nil {
		h = &holding{}
		sh.limiters[profile.NameHash] = h
	}
	h.count++
	h.newest = *id
	e := sh.add(id, profile)
	if s.pins(profile) {
		e.marks |= pinned
		sh.pinned++
		s.pinned.Add(1)
	}
	return e
}

// release removes an entry from a locked shard.
func (s *Store) release(sh *shard, i int) {
	s.keys.Add(-1)
	s.vacate(sh, i)
}

// vacate is release for an entry whose room is taken at once.
func (s *Store) vacate(sh *shard, i int) {
	if sh.slots[i].is(pinned) {
		sh.pinned--
		s.pinned.Add(-1)
	}
	name := sh.slots[i].profile().NameHash
	h := sh.limiters[name]
	if h.count--; h.count == 0 {
		delete(sh.limiters, name)
	}
	sh.remove(i)
}

// standing orders buckets for eviction by whose they are, the lowest first.
type standing uint8

const (
	// standingFree is a bucket that is full or archived, and so loses nothing.
	standingFree standing = iota
	standingHog
	// standingUsual is a bucket of the newcomer's own limiter, or one of a larger limiter that has never refused.
	standingUsual
	standingProtected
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
	index    int
	standing standing
	rank     rank
	// share is the part of the capacity that is left. It only orders candidates.
	share float64
}

func (c candidate) before(other candidate) bool {
	if c.standing != other.standing {
		return c.standing < other.standing
	}
	return c.rank < other.rank || c.rank == other.rank && c.share > other.share
}

// makeRoom accounts for one more key in a locked shard, evicting one if need be.
func (s *Store) makeRoom(sh *shard, newcomer *claim.Profile, now meter.Instant) {
	s.sweep(sh, now)
	for {
		keys := s.keys.Load()
		if keys >= s.maxKeys && sh.count > sh.pinned && keys-s.pinned.Load() >= s.reserve() {
			break
		}
		if s.keys.CompareAndSwap(keys, keys+1) {
			return
		}
	}
	victim := sh.victim(newcomer, now)
	if victim.rank != rankFull {
		s.evictions.Add(1)
	}
	s.vacate(sh, victim.index)
}

func (sh *shard) victim(newcomer *claim.Profile, now meter.Instant) candidate {
	own := sh.limiters[newcomer.NameHash]
	best := candidate{standing: standingProtected + 1}
	consider := func(i int) {
		c := sh.weigh(i, now)
		c.standing = sh.standingOf(c, own)
		if c.before(best) {
			best = c
		}
	}
	sh.sample(0, sh.count-sh.pinned, consider)
	// In a flood the limiter's newest bucket is one of the flood's, however many of
	// the others are throttled.
	if own != nil && (best.rank >= rankRefused || best.standing == standingProtected) {
		if i := sh.find(&own.newest, newcomer); i >= 0 && !sh.slots[i].is(pinned) {
			consider(i)
		}
	}
	return best
}

// sample visits a few of the entries that are pinned, or of those that are not. The shard has count of them.
func (sh *shard) sample(pin marks, count int, visit func(i int)) {
	for i, left := 0, min(count, evictionSample); left > 0; i++ {
		if count > evictionSample {
			// The neighbours of one random slot would spare long runs, which would then grow.
			i = rand.IntN(len(sh.slots))
		}
		if e := &sh.slots[i]; !e.empty() && e.marks&pinned == pin {
			left--
			visit(i)
		}
	}
}

// standingOf takes the newcomer's holding, which is nil if it has no bucket yet.
func (sh *shard) standingOf(c candidate, own *holding) standing {
	holder, owned := sh.limiters[sh.slots[c.index].profile().NameHash], 0
	if own != nil {
		owned = own.count
	}
	switch {
	case c.rank == rankFull:
		return standingFree
	case c.rank == rankCredit:
		return standingProtected
	case holder.count > hogFactor*max(owned, 1) && 2*holder.count > sh.count:
		return standingHog
	case holder == own, holder.count > owned && c.rank == rankNeverRefused:
		return standingUsual
	default:
		return standingProtected
	}
}

func (sh *shard) weigh(i int, now meter.Instant) candidate {
	e := &sh.slots[i]
	var b meter.Bucket
	e.load(&b)
	if b.Expired(now) {
		return candidate{index: i, rank: rankFull, share: 2}
	}
	if e.is(archived) {
		return candidate{index: i, rank: rankFull}
	}
	b.Refill(now)
	c := candidate{index: i, rank: rankNeverRefused, share: 1}
	for j := range b.Policy.Limits {
		c.share = min(c.share, float64(b.Left(j))/float64(b.Policy.Limits[j].Capacity))
	}
	switch full := b.Unused(now); {
	case b.HoldsCredit(), !full && b.Policy.Kind().Has(meter.Irreplaceable):
		c.rank = rankCredit
	case b.Pause > 0, !full && e.is(refused):
		c.rank = rankRefused
	case full:
		c.rank = rankFull
	}
	return c
}

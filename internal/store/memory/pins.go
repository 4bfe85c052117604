package memory

import (
	"errors"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// reserveShare sets the room, past its bound, that a store which is full of one rule's pinned buckets has for
// unpinned ones. It has as much again for the pinned buckets of other rules.
const reserveShare = 8

// ErrFull is the error of a new key whose record the store could not keep.
var ErrFull = errors.New("it has no room for another key's quota")

// TurnedAway returns how many claims have met ErrFull.
func (s *Store) TurnedAway() int64 { return s.turnedAway.Load() }

func (s *Store) reserve() int64 { return max(1, s.maxKeys/reserveShare) }

// pins leaves out shadow rules, which must not take the room of those that are enforced.
func (s *Store) pins(p *claim.Profile) bool {
	return p.Policy.Kind().Has(meter.Pinned) && !p.Spare && !s.isCache && s.archive.Load() == nil
}

// roomToPin returns ErrFull if c would create a pinned bucket for which a locked shard has no room. It
// reports whether it has removed a blank one.
func (s *Store) roomToPin(c *claim.Claim, sh *shard) (moved bool, _ error) {
	if !c.Op.Verb.Has(meter.Creates) || !s.pins(c.Profile) || s.pinned.Load() < s.maxKeys {
		return false, nil
	}
	blank := -1
	sh.sample(pinned, sh.pinned, func(i int) {
		var b meter.Bucket
		sh.slots[i].load(&b)
		if b.Refill(c.Now); b.Blank(c.Now) {
			blank = i
		}
	})
	if blank >= 0 {
		s.release(sh, blank)
		return true, nil
	}
	if own := sh.limiters[c.Profile.NameHash]; (own == nil || own.count*hogFactor < sh.pinned) && s.pinned.Load() < s.maxKeys+s.reserve() {
		return false, nil
	}
	return false, ErrFull
}

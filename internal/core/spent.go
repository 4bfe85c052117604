package core

import (
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// rememberSpent notes the keys that a shared store has shown to be spent, so that its outage does not hand
// them a full Local bucket. Later answers keep a key up to date until its bucket is full again.
func (s *Store) rememberSpent(claims []claim.Claim) {
	for i := range claims {
		// This replica knows its own slots, and those of other replicas soon change.
		if c := &claims[i]; !c.Cached && c.Profile.Share != nil && c.Bucket.Policy != nil && !c.OnSlots() && !c.Reads() {
			s.remember(c)
		}
	}
}

func (s *Store) remember(c *claim.Claim) {
	spent := !c.Result.OK || c.Bucket.Available() <= 0 || c.Bucket.Pause > 0
	if !spent && s.spent.Len() == 0 {
		return
	}
	seen := claim.Claim{Profile: c.Profile.Share, Key: c.Key, Op: c.Op}
	if !spent && !s.spent.Has(&seen) {
		return
	}
	seen.Now, seen.Result = s.clock.Now(), c.Result
	var eased bool
	s.spent.Change(&seen, func() {
		eased = seen.Bucket.Policy != nil && (!spent || !c.Exists)
		if c.Exists && (spent || seen.Bucket.Policy != nil) {
			seen.Bucket = c.Bucket.Share(seen.Profile.Policy, seen.Now)
		} else {
			seen.Bucket = meter.Bucket{}
		}
	})
	if eased && s.memory.Len() > 0 {
		// An earlier outage may have lowered the Local bucket. The next one starts from this answer.
		s.memory.Change(&seen, func() { seen.Bucket = meter.Bucket{} })
	}
}

// recallIfSpent lowers the Local bucket of a claim to the balance that was remembered, if there is one.
func (s *Store) recallIfSpent(local *claim.Claim) {
	c := claim.Claim{Profile: local.Profile, Key: local.Key}
	c.Now, c.Result.OK = s.clock.Now(), true
	var seen meter.Bucket
	s.spent.Change(&c, func() { seen = c.Bucket })
	if seen.Policy != c.Profile.Policy {
		return
	}
	s.memory.Change(&c, func() {
		if c.Bucket.Policy == nil {
			c.Bucket = seen
		} else {
			c.Bucket.LowerTo(&seen)
		}
	})
}

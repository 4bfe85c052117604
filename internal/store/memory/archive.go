package memory

import (
	"errors"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// Archive has the records that must outlast their place in memory. A Store calls it under the lock of the
// claim's key. Claims go by value, or every caller's would move to the heap.
type Archive interface {
	// Recall returns c's bucket, which does not exist if the archive lacks it.
	Recall(c claim.Claim) (meter.Bucket, error)
	// Keep replaces the archive's copy with c.Bucket, or removes it if that does not exist. While it has no room,
	// it takes only those that it must, and reports false for the rest.
	Keep(c claim.Claim, must bool) bool
}

// SetArchive puts an archive behind the store. Each bucket reaches it when it is next written.
func (s *Store) SetArchive(archive Archive) { s.archive.Store(&archive) }

// Archive returns nil if the store has none.
func (s *Store) Archive() Archive {
	if archive := s.archive.Load(); archive != nil {
		return *archive
	}
	return nil
}

// miss readies a claim whose bucket has no entry, and reports whether other entries may have moved.
func (s *Store) miss(c *claim.Claim, p *place) (moved bool, err error) {
	if archive := s.Archive(); archive == nil {
		moved, err = s.roomToPin(c, p.shard)
	} else if !c.OnSlots() && c.Op.Verb != meter.Delete {
		if c.Bucket, err = archive.Recall(*c); err == nil && c.Bucket.Policy != nil {
			e := s.hold(p, profileOf(c), c.Now)
			e.store(&c.Bucket, e.profile())
			e.marks |= archived
			moved, p.index, p.marks = true, p.find(c), archived
		}
	}
	if err != nil && errors.Is(err, ErrFull) {
		s.turnedAway.Add(1)
	}
	return moved, err
}

// profileOf returns a profile that has the policy of c's bucket. Only rates can differ from their caller's.
func profileOf(c *claim.Claim) *claim.Profile {
	if c.Bucket.Policy == c.Profile.Policy {
		return c.Profile
	}
	return claim.NewProfile(c.Profile.Name, c.Bucket.Policy)
}

// keep tells the archive of a write. Once it has a bucket it gets every later state, since an earlier one
// could hold credit that has been spent.
func (s *Store) keep(c *claim.Claim, e *entry) {
	if archive := s.archive.Load(); archive != nil {
		keepIn(*archive, c, e)
	}
}

func keepIn(archive Archive, c *claim.Claim, e *entry) {
	// A client whom another rule refuses must not fill the archive with full buckets.
	untouched := c.Op.TurnsAway() && c.Result.Taken == 0 && c.Bucket.Unused(c.Now)
	if (e.is(archived) || !untouched && c.Bucket.Lasts(c.Now)) && archive.Keep(*c, e.is(archived) || c.Is(meter.Pinned) || c.Bucket.HoldsCredit()) {
		e.marks |= archived
	}
}

func (s *Store) forget(c *claim.Claim) {
	if archive := s.Archive(); archive != nil && !c.OnSlots() {
		archive.Keep(*c, true)
	}
}

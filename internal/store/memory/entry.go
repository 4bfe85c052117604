package memory

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

const hashedKey = 0xff

// fixedKey holds a short key with its length in the last byte, or 128 bits of
// hash for a longer one. No client can make an entry grow.
type fixedKey [27]byte

// keySeeds never leave the process, so a client cannot search for a key that shares another's bucket.
var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (k *fixedKey) set(key string) {
	const last = len(k) - 1
	if len(key) > last {
		binary.LittleEndian.PutUint64(k[:], maphash.String(keySeeds[0], key))
		binary.LittleEndian.PutUint64(k[8:], maphash.String(keySeeds[1], key))
		k[last] = hashedKey
		return
	}
	copy(k[:], key)
	k[last] = byte(len(key))
}

// identity tells a bucket from the others of its limiter.
type identity struct {
	hash uint32
	key  fixedKey
}

// entry is a stored bucket in one cache line, as a miss costs more than all the
// rest of a decision. The zero entry is an empty slot.
type entry struct {
	hash  uint32
	key   fixedKey
	marks marks
	at    int64
	first [2]int64
	extra *overflow
}

// marks are what an entry notes beside its bucket.
type marks uint8

const (
	// refused is set from a refusal until the bucket is next seen full.
	refused marks = 1 << iota
	// pinned is set if the store must not evict the bucket.
	pinned
	// archived is set once the Archive has the bucket.
	archived
)

func (e *entry) is(mark marks) bool { return e.marks&mark != 0 }

// overflow is the part of a bucket that its entry has no room for.
type overflow struct {
	profile *claim.Profile
	// shared marks the one overflow of all the profile's buckets that need none.
	shared  bool
	pause   int64
	numbers [meter.InlineNumbers - 2]int64
	rest    *meter.Rest
}

func sharedOverflow(profile *claim.Profile) *overflow {
	return claim.Attached(profile, func(p *claim.Profile) *overflow { return &overflow{profile: p, shared: true} })
}

func (e *entry) empty() bool { return e.extra == nil }

func (e *entry) profile() *claim.Profile { return e.extra.profile }

func (e *entry) load(b *meter.Bucket) {
	extra := e.extra
	b.Policy, b.At, b.Pause, b.Rest = extra.profile.Policy, e.at, extra.pause, extra.rest
	*(*[2]int64)(b.Numbers[:]), *later(b) = e.first, extra.numbers
}

// later returns the numbers of b that an entry has no room for.
func later(b *meter.Bucket) *[meter.InlineNumbers - 2]int64 {
	return (*[meter.InlineNumbers - 2]int64)(b.Numbers[2:])
}

func (e *entry) store(b *meter.Bucket, profile *claim.Profile) {
	n := &b.Numbers
	e.at, e.first[0], e.first[1] = b.At, n[0], n[1]
	if b.Pause|n[2]|n[3]|n[4]|n[5]|n[6]|n[7] == 0 && b.Rest == nil {
		if !e.extra.shared || e.extra.profile != profile {
			e.extra = sharedOverflow(profile)
		}
		return
	}
	if e.extra.shared {
		e.extra = &overflow{}
	}
	extra := e.extra
	extra.profile, extra.pause, extra.numbers, extra.rest = profile, b.Pause, *later(b), b.Rest
}

func (e *entry) update(c *claim.Claim) {
	profile := e.profile()
	if c.Bucket.Policy != profile.Policy {
		profile = c.Profile
	}
	e.store(&c.Bucket, profile)
	e.noteRefusal(c)
}

func (e *entry) noteRefusal(c *claim.Claim) {
	if !c.Result.OK && c.Op.TurnsAway() {
		e.marks |= refused
	} else if e.is(refused) && wasFull(&c.Bucket, c.Result.Taken) {
		e.marks &^= refused
	}
}

// wasFull reports whether b was full before it spent some tokens. A bucket that
// is empty again stays suspect, or a capacity of 1 would never be protected.
func wasFull(b *meter.Bucket, spent int64) bool {
	for i := range b.Policy.Limits {
		if b.Left(i)+spent < b.Policy.Limits[i].Capacity {
			return false
		}
	}
	return b.Available() > 0
}

func (e *entry) expired(now meter.Instant) bool {
	if now.Micros-e.at < e.profile().Policy.Keep {
		return false
	}
	var b meter.Bucket
	e.load(&b)
	return b.Expired(now)
}

package memory

import (
	"crypto/sha256"
	"unsafe"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/meter"
)

const (
	inlineBalances = 2
	// A page of 78 entries fills the allocator's 8 KiB size class.
	pageEntries = 78
	minSlots    = 8
	hashedKey   = 0xff
)

// fixedKey holds a short key with its length in the last byte, or most of the
// SHA-256 of a longer one. No client can make an entry grow.
type fixedKey [32]byte

func newFixedKey(key string) (k fixedKey) {
	const last = len(k) - 1
	if len(key) > last {
		// A conversion would allocate, and the hash only reads.
		k = sha256.Sum256(unsafe.Slice(unsafe.StringData(key), len(key)))
		k[last] = hashedKey
		return k
	}
	copy(k[:], key)
	k[last] = byte(len(key))
	return k
}

// entry is a stored bucket, in 104 bytes.
type entry struct {
	key       fixedKey
	profile   *driver.Profile
	at, pause int64
	first     [inlineBalances]meter.Balance
	rest      *[meter.MaxLimits - inlineBalances]meter.Balance
	hash      uint32
	// refused is set from a refusal until the bucket is next seen full.
	refused bool
}

func (e *entry) load(b *meter.Bucket) {
	b.Policy, b.At, b.Pause = e.profile.Policy, e.at, e.pause
	*(*[inlineBalances]meter.Balance)(b.Balances[:]) = e.first
	if e.rest != nil {
		copy(b.Balances[inlineBalances:], e.rest[:])
	}
}

func (e *entry) store(b *meter.Bucket) {
	e.at, e.pause, e.first = b.At, b.Pause, [inlineBalances]meter.Balance(b.Balances[:])
	if len(b.Policy.Limits) > inlineBalances {
		if e.rest == nil {
			e.rest = new([meter.MaxLimits - inlineBalances]meter.Balance)
		}
		copy(e.rest[:], b.Balances[inlineBalances:])
	}
}

// slot points from the index to an entry. Position counts from 1; 0 is empty.
type slot struct{ hash, position uint32 }

// table is a hash table with linear probing over densely packed entries. Unlike
// a Go map it can be sampled at random and swept a few entries at a time, and it
// gives memory back as it empties.
type table struct {
	slots []slot
	pages []*[pageEntries]entry
	count int
}

func (t *table) at(i int) *entry { return &t.pages[i/pageEntries][i%pageEntries] }

// find returns the index of a bucket's entry, or -1.
func (t *table) find(hash uint32, profile *driver.Profile, key *fixedKey) int {
	if t.count == 0 {
		return -1
	}
	mask := uint32(len(t.slots) - 1)
	for i := hash & mask; t.slots[i].position != 0; i = (i + 1) & mask {
		if s := t.slots[i]; s.hash == hash {
			e := t.at(int(s.position - 1))
			if e.key == *key && (e.profile == profile || e.profile.Name == profile.Name) {
				return int(s.position - 1)
			}
		}
	}
	return -1
}

// add appends an entry for a bucket that the table does not hold.
func (t *table) add(hash uint32, profile *driver.Profile, key *fixedKey) *entry {
	if (t.count+1)*4 > len(t.slots)*3 {
		t.resize(max(minSlots, 2*len(t.slots)))
	}
	if t.count == len(t.pages)*pageEntries {
		t.pages = append(t.pages, new([pageEntries]entry))
	}
	e := t.at(t.count)
	*e = entry{key: *key, profile: profile, hash: hash}
	t.count++
	t.link(slot{hash: hash, position: uint32(t.count)})
	return e
}

// remove drops the i'th entry, and moves the last one into its place.
func (t *table) remove(i int) {
	t.unlink(t.slotOf(i))
	last := t.count - 1
	if i != last {
		t.slots[t.slotOf(last)].position = uint32(i + 1)
		*t.at(i) = *t.at(last)
	}
	*t.at(last) = entry{}
	t.count = last

	// One spare page stays, so that a table at a page's edge does not thrash.
	if spare := len(t.pages) - 1; t.count <= (spare-1)*pageEntries {
		t.pages[spare] = nil
		t.pages = t.pages[:spare]
	}
	if len(t.slots) > minSlots && t.count*8 < len(t.slots) {
		t.resize(len(t.slots) / 2)
	}
}

func (t *table) slotOf(i int) uint32 {
	mask := uint32(len(t.slots) - 1)
	s := t.at(i).hash & mask
	for t.slots[s].position != uint32(i+1) {
		s = (s + 1) & mask
	}
	return s
}

func (t *table) link(s slot) {
	mask := uint32(len(t.slots) - 1)
	i := s.hash & mask
	for t.slots[i].position != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = s
}

// unlink empties a slot, and pulls back each later one that had probed past it.
func (t *table) unlink(hole uint32) {
	mask := uint32(len(t.slots) - 1)
	for i := (hole + 1) & mask; t.slots[i].position != 0; i = (i + 1) & mask {
		if (i-t.slots[i].hash)&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot{}
}

func (t *table) resize(size int) {
	old := t.slots
	t.slots = make([]slot, size)
	for _, s := range old {
		if s.position != 0 {
			t.link(s)
		}
	}
}

package memory

import (
	"runtime"

	"github.com/sluice/sluice/internal/store/claim"
)

// groupSlots is what one step of a sweep checks. A table is whole groups.
const groupSlots = 8

// table is a hash table with linear probing, whose slots are the entries. Unlike
// a Go map it can be sampled at random and swept a few entries at a time, and it
// gives memory back as it empties. As it grows it stays over half full.
type table struct {
	slots []entry
	count int
}

func (t *table) home(hash uint32) int { return int(uint64(hash) * uint64(len(t.slots)) >> 32) }

func (t *table) next(i int) int {
	i++
	if i == len(t.slots) {
		return 0
	}
	return i
}

// find returns the index of a bucket's entry, or -1.
func (t *table) find(id *identity, profile *claim.Profile) int {
	if t.count == 0 {
		return -1
	}
	home := t.home(id.hash)
	// A search often goes on to the next slots. Reading them now has their cache misses overlap.
	second := t.next(home)
	runtime.KeepAlive(t.slots[second].hash + t.slots[t.next(second)].hash)
	for i := home; !t.slots[i].empty(); i = t.next(i) {
		if e := &t.slots[i]; e.hash == id.hash && e.key == id.key && (e.profile() == profile || e.profile().Name == profile.Name) {
			return i
		}
	}
	return -1
}

// add makes an entry for a bucket that the table does not hold.
func (t *table) add(id *identity, profile *claim.Profile) *entry {
	t.count++
	if t.count*4 > len(t.slots)*3 {
		t.resize(len(t.slots)*7/5 + 1)
	}
	e := t.vacancy(id.hash)
	e.hash, e.key, e.extra = id.hash, id.key, sharedOverflow(profile)
	return e
}

func (t *table) vacancy(hash uint32) *entry {
	i := t.home(hash)
	for !t.slots[i].empty() {
		i = t.next(i)
	}
	return &t.slots[i]
}

// remove empties a slot, and pulls back each later entry that had probed past it.
func (t *table) remove(hole int) {
	size := len(t.slots)
	for i := t.next(hole); !t.slots[i].empty(); i = t.next(i) {
		if (i-t.home(t.slots[i].hash)+size)%size >= (i-hole+size)%size {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = entry{}
	t.count--
	if size > groupSlots && t.count*8 < size {
		t.resize(size / 4)
	}
}

func (t *table) resize(least int) {
	old := t.slots
	t.slots = make([]entry, (least+groupSlots-1)/groupSlots*groupSlots)
	for i := range old {
		if !old[i].empty() {
			*t.vacancy(old[i].hash) = old[i]
		}
	}
}

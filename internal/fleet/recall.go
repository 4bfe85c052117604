package fleet

import (
	"slices"

	"github.com/sluice/sluice/internal/store/claim"
)

// A replica keeps the overrides on its own disk, for a start while the store is down. What it recalls is never
// written to the store, since it may be so old that the store has forgotten an override's removal.

// Snapshot returns what Recall takes. It is as the record of a shard that has all the overrides.
func (o *Overrides) Snapshot(secret claim.Secret) []byte {
	o.mu.Lock()
	all := slices.Concat(o.shards[:]...)
	o.mu.Unlock()
	if secret == nil {
		return encode(all)
	}
	return encrypt(cipherOf(secret), encode(all))
}

// Recall puts a Snapshot in place of the store's overrides, until those are Known.
func (o *Overrides) Recall(snapshot []byte, secret claim.Secret) error {
	if secret != nil {
		snapshot = decrypt(cipherOf(secret), snapshot)
	}
	all, err := decode[shard](snapshot)
	if err != nil || len(snapshot) == 0 {
		return errUnreadable
	}
	slices.SortFunc(all, compareNames)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recalled = new([shardCount]shard)
	for i := range all {
		n := all[i].shard()
		o.recalled[n] = append(o.recalled[n], all[i])
	}
	o.version++
	return nil
}

// inUse returns the shards whose overrides are in force. The caller holds the lock.
func (o *Overrides) inUse() *[shardCount]shard {
	if o.recalled != nil {
		return o.recalled
	}
	return &o.shards
}

func (o *Overrides) becomeKnown() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.known.Store(true); o.recalled != nil {
		o.recalled = nil
		o.version++
	}
}

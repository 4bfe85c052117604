package core

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/remote"
)

// twinMicros is how far apart the two buckets of one request may have been written, on Redis Cluster.
const twinMicros = 1_000_000

// inheritedSuffix names a copy of the old bucket as it was inherited, which lasts as long as that bucket.
// The plan's bucket cannot show that it has inherited: after a reset it is full, and is soon forgotten.
const inheritedSuffix = "~inherited"

// notInherited is a bit of a stored policy's Keep. A rule with plans sets it in its own bucket, which from
// format 4 on holds only the balance of callers who have no plan.
const notInherited = 1

// Inherit migrates the balance of a key that has an override in the file, and a plan. Stores of formats 1
// to 3 have it in the rule's own bucket: alone, or as the twin of the plan's, where the emptier decided.
// It now belongs in the plan's bucket, which is b's. Running Inherit again changes nothing.
func (b *Budget) Inherit(ctx context.Context, rule *Budget, key string) error {
	s := b.Settings.Store
	if s.remote == nil || b.profiles == nil || !b.profiles[0].Policy.Kind().Has(meter.Rate) {
		return nil
	} else if s.remote.Stats.Outages.Load() > 0 {
		return &remote.Failure{Cause: errors.New("it is down")}
	}
	ctx, cancel := context.WithTimeout(ctx, remote.TimeoutsPerWait*s.remote.CurrentTimeout())
	defer cancel()
	if err := b.inherit(ctx, rule, key); err != nil {
		s.Suspect()
		return &remote.Failure{Cause: err}
	}
	return nil
}

func (b *Budget) inherit(ctx context.Context, rule *Budget, key string) error {
	backend := b.Settings.Store.backend
	named := func(name string) string { return b.newProfile(name, b.profiles[0].Policy).StoredKey(key) }
	get := func(name string) (value []byte, _ error) {
		err := backend.Edit(ctx, name, func(stored []byte) ([]byte, time.Duration) {
			value = bytes.Clone(stored)
			return nil, 0
		})
		return value, err
	}
	read := func(stored []byte) (bucket meter.Bucket) {
		if bucket.Decode(stored, nil) != nil {
			return meter.Bucket{}
		}
		return bucket
	}
	oldBytes, err := get(named(rule.Settings.Name))
	old := read(oldBytes)
	// A bucket under the rule's own limits has not been used under the override, unless the two are the same.
	if err != nil || old.Policy == nil || old.Policy.Keep&notInherited != 0 || rule.hasRates(old.Policy) && !b.hasRates(old.Policy) {
		return err
	}
	note := named(b.Settings.Name + inheritedSuffix)
	if inherited, err := get(note); err != nil || bytes.Equal(inherited, oldBytes) {
		return err
	}
	err = backend.Edit(ctx, b.profiles[0].StoredKey(key), func(stored []byte) ([]byte, time.Duration) { return heir(read(stored), old) })
	if err != nil {
		return err
	}
	return backend.Edit(ctx, note, func([]byte) ([]byte, time.Duration) {
		return oldBytes, Duration(old.TTL(meter.Instant{Micros: old.At}))
	})
}

func (b *Budget) hasRates(p *meter.Policy) bool {
	return b.profiles != nil && p.SameLimits(b.profiles[0].Policy)
}

// heir returns what the plan's bucket becomes, or nil if it has been used since the old one was.
func heir(own, old meter.Bucket) (_ []byte, ttl time.Duration) {
	switch twins := own.Policy != nil && own.Policy.SameLimits(old.Policy); {
	case twins && own.At <= old.At+twinMicros:
		later := meter.Instant{Micros: max(own.At, old.At)}
		own.Refill(later)
		old.Refill(later)
		own.LowerTo(&old)
	case own.Policy == nil || own.At <= old.At:
		own = old
	default:
		return nil, 0
	}
	return own.Encode(), Duration(own.TTL(meter.Instant{Micros: own.At}))
}

package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
)

const (
	// MaxOverrides bounds those that are in force.
	MaxOverrides = 10_000
	// PollInterval is how often a replica asks the store for changes.
	PollInterval = 700 * time.Millisecond

	// The index has a digest of each shard, so that one small read tells whether anything has changed.
	indexKey      = keyPrefix + "overrides"
	shardsPerCall = 8
	recordTTL     = 366 * 24 * time.Hour
	// maxPerShard is far above a shard's share of MaxOverrides.
	maxPerShard = 1000
)

// The errors of a change that was not made.
var (
	ErrTooMany    = errors.New("there are 10,000 overrides already; remove some, or put lasting ones in the file")
	ErrNoOverride = errors.New("the key has no override that was set at run time")
)

type index [shardCount]string

// Overrides is one replica's copy of the fleet's overrides. Each exchange with the store
// merges the two copies, so a store that has lost its records gets them back.
type Overrides struct {
	records sluice.Backend

	mu     sync.Mutex
	shards [shardCount]shard
	// recalled stands for shards until those are known. It may be nil.
	recalled *[shardCount]shard
	digests  index
	version  uint64
	// renewed is the shard that was renewed last.
	renewed int
	known   atomic.Bool
}

// NewOverrides returns a copy that is empty until the first Sync.
func NewOverrides(records sluice.Backend) *Overrides {
	return &Overrides{records: records, renewed: rand.IntN(shardCount)}
}

// Version changes whenever All does.
func (o *Overrides) Version() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.version
}

// All returns the overrides by rule and key, those that have lately ended too.
func (o *Overrides) All() []Override {
	o.mu.Lock()
	all := slices.Concat(o.inUse()[:]...)
	o.mu.Unlock()
	for i := range all {
		all[i] = all[i].migrated()
	}
	slices.SortFunc(all, compareNames)
	return all
}

// Find returns a key's override, which may have ended.
func (o *Overrides) Find(rule, key string) (Override, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	override, found := o.inUse()[(&Override{Rule: rule, Key: key}).shard()].find(rule, key)
	return override.migrated(), found
}

// Known reports whether a Sync has read all that can be read.
func (o *Overrides) Known() bool { return o.known.Load() }

// Sync makes one call to the store, and more only if the two copies differ.
func (o *Overrides) Sync(ctx context.Context) (err error) {
	defer func() {
		if err == nil || errors.Is(err, errUnreadable) {
			o.becomeKnown()
		}
	}()
	var theirs index
	err = update(ctx, o.records, []string{indexKey}, func(records []sluice.Record) (err error) {
		theirs, err = decode[index](records[0].Value)
		return err
	})
	if err != nil {
		return err
	}
	var differing []int
	o.mu.Lock()
	for i := range theirs {
		if theirs[i] != o.digests[i] {
			differing = append(differing, i)
		}
	}
	o.mu.Unlock()
	for some := range slices.Chunk(differing, shardsPerCall) {
		failure := o.exchange(ctx, some, nil)
		if failure != nil && !errors.Is(failure, errUnreadable) {
			return failure
		}
		err = errors.Join(err, failure)
	}
	return err
}

// Renew writes the next shard that has overrides again, so that no record expires or stays evicted.
func (o *Overrides) Renew(ctx context.Context) error {
	o.mu.Lock()
	for range shardCount {
		if o.renewed = (o.renewed + 1) % shardCount; len(o.shards[o.renewed]) > 0 {
			break
		}
	}
	next, empty := o.renewed, len(o.shards[o.renewed]) == 0
	o.mu.Unlock()
	if empty {
		return nil
	}
	return o.exchange(ctx, []int{next}, func(s shard) (shard, error) { return s, nil })
}

// Rewrite writes every shard again, as its records now would. It returns the number of overrides in force.
func (o *Overrides) Rewrite(ctx context.Context, now time.Time) (int, error) {
	for n := range shardCount {
		if err := o.exchange(ctx, []int{n}, func(s shard) (shard, error) { return s, nil }); err != nil {
			return 0, err
		}
	}
	return o.inForceBeside(-1, now), nil
}

// Put stores an override or, if it has no Limits, removes one. It sets the Revision.
func (o *Overrides) Put(ctx context.Context, change Override, now time.Time) (Override, error) {
	if err := o.Sync(ctx); err != nil && !errors.Is(err, errUnreadable) {
		return change, err
	}
	others := o.inForceBeside(change.shard(), now)
	err := o.exchange(ctx, []int{change.shard()}, func(s shard) (shard, error) {
		earlier, found := s.find(change.Rule, change.Key)
		isNew := !found || earlier.Ended(now)
		switch here := s.inForce(now); {
		case isNew && change.Limits == nil:
			return nil, ErrNoOverride
		case isNew && (others+here >= MaxOverrides || here >= maxPerShard):
			return nil, ErrTooMany
		case change.Limits == nil:
			change.Until = now.UnixMilli()
		}
		change.Revision = max(now.UnixMilli(), earlier.Revision+1)
		return merge(s, shard{change}), nil
	})
	return change, err
}

func (o *Overrides) inForceBeside(skipped int, now time.Time) (count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, s := range o.shards {
		if i != skipped {
			count += s.inForce(now)
		}
	}
	return count
}

func (s shard) inForce(now time.Time) (count int) {
	for i := range s {
		if !s[i].Ended(now) {
			count++
		}
	}
	return count
}

// exchange merges some shards with the store's, in one step with the index. With an edit, it always writes them.
func (o *Overrides) exchange(ctx context.Context, numbers []int, edit func(shard) (shard, error)) error {
	keys := []string{indexKey}
	for _, n := range numbers {
		keys = append(keys, fmt.Sprintf("%s/%02d", indexKey, n))
	}
	o.mu.Lock()
	ours := o.shards
	o.mu.Unlock()
	merged := make([]shard, len(numbers))
	var damaged error
	err := update(ctx, o.records, keys, func(records []sluice.Record) error {
		digests, err := decode[index](records[0].Value)
		if err != nil {
			return err
		}
		for i, n := range numbers {
			theirs, err := decode[shard](records[i+1].Value)
			if merged[i] = merge(ours[n], theirs); err != nil {
				// It is left as it is, and fails alone.
				damaged = fmt.Errorf("%s: %w", keys[i+1], err)
				continue
			}
			if edit != nil {
				if merged[i], err = edit(merged[i]); err != nil {
					return err
				}
			}
			digest := merged[i].digest()
			if edit != nil || digest != theirs.digest() {
				write(&records[i+1], encode(merged[i]), recordTTL)
			}
			if edit != nil || digest != digests[n] {
				digests[n] = digest
				write(&records[0], encode(digests), recordTTL)
			}
		}
		return nil
	})
	if err == nil {
		o.adopt(numbers, merged)
	}
	return cmp.Or(err, damaged)
}

// adopt merges again, since another exchange may have ended meanwhile.
func (o *Overrides) adopt(numbers []int, shards []shard) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, n := range numbers {
		o.shards[n] = merge(o.shards[n], shards[i])
		if digest := o.shards[n].digest(); digest != o.digests[n] {
			o.digests[n] = digest
			o.version++
		}
	}
}

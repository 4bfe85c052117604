// Package fleet keeps what the replicas on one store share beside their buckets: the
// overrides that operators set at run time, the terms of looked-up clients, and each replica's report.
package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
)

const (
	// keyPrefix is one that no bucket has. Its braces keep all the records in one slot of Redis Cluster.
	keyPrefix = "{fleet}"
	// format is the number of this stored format. Formats 1 and 2 are those of buckets.
	format = 3
	// callTimeout bounds one call to the store.
	callTimeout = 5 * time.Second
	// renewAfter leaves a record of the longTTL more than a year, the longest quota, after its last use.
	longTTL    = 400 * 24 * time.Hour
	renewAfter = 30 * 24 * time.Hour
)

var errUnreadable = errors.New("a record of the fleet is damaged, or is from a later release")

// RecordsOf returns where a store keeps the fleet's records. For a memory store, that is its file or, until it
// has one, this process.
func RecordsOf(store *sluice.Store) sluice.Backend {
	if shared, ok := (*core.Store)(store).Backend().(sluice.Backend); ok {
		return shared
	}
	return &ownRecords{store: store, values: map[string][]byte{}}
}

// fileOf returns nil unless a memory store has a file.
func fileOf(store *sluice.Store) sluice.Backend {
	file, _ := (*core.Store)(store).Memory().Archive().(sluice.Backend)
	return file
}

// ownRecords never expire, as one process writes only a fixed set of them.
type ownRecords struct {
	store *sluice.Store

	mu     sync.Mutex
	values map[string][]byte
}

func (o *ownRecords) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	if file := fileOf(o.store); file != nil {
		return file.Update(ctx, keys, fn)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	records := make([]sluice.Record, len(keys))
	for i, key := range keys {
		records[i].Value = o.values[key]
	}
	if err := fn(time.Now(), records); err != nil {
		return err
	}
	for i, key := range keys {
		o.values[key] = records[i].Value
	}
	return nil
}

// update runs fn on some records, whose keys are sorted. It may run it several times.
func update(ctx context.Context, backend sluice.Backend, keys []string, fn func([]sluice.Record) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return backend.Update(ctx, keys, func(_ time.Time, records []sluice.Record) error {
		for i := range records {
			if records[i].Err != nil {
				return records[i].Err
			}
		}
		err := fn(records)
		if errors.Is(err, errUnreadable) {
			return fmt.Errorf("%s: %w", keys[0], err)
		}
		return err
	})
}

// stored is a record's JSON. These are the keys after keyPrefix, and their values:
//
//	overrides/00 to /63  a list of Override, with times in Unix milliseconds. One with no limits has been
//	                     removed. Its list is the CRC-32 of its rule, a zero byte and its key, modulo 64.
//	overrides            a digest of each of those lists
//	client:HASH          a termsRecord
//	quotas               the names under which rules have kept quotas. In format 11, a tab comes before one that was refused.
//	lineageTABLE         a Lineage, in format 11
//	secret               a fingerprint of the key secret, if there is one. Overrides and reports are then Encrypted.
//	replicas             each replica's id, and the Unix time at which it last listed itself
//	replicas/ID          that replica's report: this envelope, a line feed, and its body. The whole record is gzipped.
//
// A mark has the same envelope, under markPrefix and a number.
type stored[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// decode returns the zero value for a record that does not exist.
func decode[T any](data []byte) (T, error) {
	var record stored[T]
	if len(data) > 0 && (json.Unmarshal(data, &record) != nil || record.Format != format) {
		return *new(T), errUnreadable
	}
	return record.Value, nil
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(stored[T]{format, value}) // the records hold nothing that cannot be encoded
	return data
}

func write(record *sluice.Record, data []byte, ttl time.Duration) {
	record.Value, record.Changed, record.TTL = data, true, ttl
}

// Read returns what a store has under a key, which may be nothing.
func Read(ctx context.Context, records sluice.Backend, key string) (value []byte, _ error) {
	err := update(ctx, records, []string{key}, func(records []sluice.Record) error {
		value = bytes.Clone(records[0].Value)
		return nil
	})
	return value, err
}

package sluice

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
)

const (
	defaultMaxKeys = 1_000_000
	mostMaxKeys    = 1_000_000_000
	defaultTimeout = 250 * time.Millisecond

	defaultSlotTTL  = 15 * time.Second
	shortestSlotTTL = 100 * time.Millisecond
	longestSlotTTL  = 24 * time.Hour
)

// ErrClosed is the error of any operation on a closed Store.
var ErrClosed = remote.ErrClosed

// StoreConfig holds the settings that all stores share. The zero value is ready to use.
type StoreConfig struct {
	_ [0]func()

	// MaxKeys bounds the buckets held in memory, which for a shared store are
	// those of the Local fallback. The default is 1,000,000.
	MaxKeys int
	// Clock replaces the store's clock: the process's for memory, the server's
	// otherwise. It is for tests, and for servers that will not tell the time.
	Clock func() time.Time

	// KeySecret, of 32 bytes or more, stores hashed keys under an HMAC, so that whoever reads a shared
	// store cannot test guesses against them. All who share the store need the same one.
	KeySecret []byte

	// The rest is for shared stores only.
	// Timeout is how long the store may leave a call unanswered. Delays in this
	// process do not count, but no call waits for over four timeouts in all. The
	// default is 250 ms, or 1.5 s for a Redis or a PostgreSQL that is far away.
	Timeout time.Duration
	// Replicas divides the policy of the Local fallback. The default is 1.
	Replicas int
	// SlotTTL, from 100 ms to a day, is how long the slots of an in-flight limit stay
	// held after their replica has died. A live one renews them. The default is 15 s.
	SlotTTL time.Duration
	// DisableRefusalCache sends every call to the store. Otherwise a replica
	// itself refuses, for 100 ms, whatever a bucket that has just refused would.
	DisableRefusalCache bool
	// Logger gets a line when the store goes down, one when it returns, and at
	// most one a minute about lesser failures. The default is slog.Default().
	Logger *slog.Logger
}

func (cfg StoreConfig) check() error {
	switch {
	case cfg.MaxKeys < 0 || cfg.MaxKeys > mostMaxKeys:
		return fmt.Errorf("sluice: MaxKeys must be from 1 to 10^9, not %d", cfg.MaxKeys)
	case cfg.Timeout < 0:
		return fmt.Errorf("sluice: Timeout cannot be negative, as %s is", cfg.Timeout)
	case cfg.SlotTTL != 0 && (cfg.SlotTTL < shortestSlotTTL || cfg.SlotTTL > longestSlotTTL):
		return fmt.Errorf("sluice: SlotTTL must be from 100ms to 1d, not %s", cfg.SlotTTL)
	case cfg.KeySecret != nil && len(cfg.KeySecret) < claim.MinSecretBytes:
		return fmt.Errorf("sluice: KeySecret needs %d bytes or more, not %d", claim.MinSecretBytes, len(cfg.KeySecret))
	case cfg.Replicas < 0:
		return fmt.Errorf("sluice: Replicas cannot be negative, as %d is", cfg.Replicas)
	}
	return nil
}

// Store holds the buckets of any number of limiters. It comes from [NewMemoryStore], [NewStore], or the
// packages redisstore, pgstore, hazelcaststore and ignitestore.
type Store core.Store

func (s *Store) core() *core.Store { return (*core.Store)(s) }

// NewMemoryStore returns a store in this process's memory. It runs no goroutine.
// When it is full it evicts buckets that never refused, fullest first, then
// those that did, and last those that hold credit or slots. It never evicts what a key has spent of a
// quota or a grant. Once it has MaxKeys of those, it refuses a new one as [Decision.Unavailable].
func NewMemoryStore(cfg StoreConfig) (*Store, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return cfg.finish(core.NewMemoryStore(cmp.Or(cfg.MaxKeys, defaultMaxKeys), cfg.Clock)), nil
}

func (cfg StoreConfig) finish(s *core.Store) *Store {
	s.SetSecret(bytes.Clone(cfg.KeySecret))
	return (*Store)(s)
}

// NewStore returns a shared store on a Backend, and adds batching, a timeout, a
// breaker, the refusal cache and the Local fallback. It does no I/O.
func NewStore(backend Backend, cfg StoreConfig) (*Store, error) {
	if backend == nil {
		return nil, errors.New("sluice: a store needs a Backend")
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	// Sluice's own Redis backend does the arithmetic on its server.
	executor, onServer := backend.(remote.Executor)
	if !onServer {
		executor = adapter{backend}
	}
	return cfg.finish(core.NewSharedStore(executor, adapter{backend}, remote.Config{
		Timeout: cmp.Or(cfg.Timeout, defaultTimeout), SlotTTL: cmp.Or(cfg.SlotTTL, defaultSlotTTL), Clock: cfg.Clock,
		Logger: cmp.Or(cfg.Logger, slog.Default()), RefusalCache: !cfg.DisableRefusalCache,
	}, cmp.Or(cfg.MaxKeys, defaultMaxKeys), cmp.Or(cfg.Replicas, 1))), nil
}

// Close finishes the calls that are under way and returns leased tokens and slots, or
// gives up when ctx ends. It leaves open the client or pool that the store was
// made from.
func (s *Store) Close(ctx context.Context) error { return s.core().Close(ctx) }

// Stats is a reading of a store's gauges and counters.
type Stats struct {
	_ [0]func()

	// Shared is false for a memory store.
	Shared bool
	// Up is false while a breaker is open.
	Up bool
	// Errors counts the calls that a shared store failed.
	Errors int64
	// Batches counts the round trips to a shared store, and Calls what they carried.
	Batches, Calls int64
	// BatchesUpTo counts, for each power of two, the batches of at most that many calls.
	BatchesUpTo map[int]int64
	// MemoryBuckets is the number of buckets in this process's memory.
	MemoryBuckets int64
	// MemoryEvictions counts the buckets evicted before they were full.
	MemoryEvictions int64
}

// Stats reads the store's gauges and counters. It does no I/O.
func (s *Store) Stats() Stats {
	stats := Stats{Up: true, MemoryBuckets: s.core().Memory().Len(), MemoryEvictions: s.core().Memory().Evictions()}
	if s.core().Remote() == nil {
		return stats
	}
	counts := &s.core().Remote().Stats
	stats.Shared, stats.Up = true, counts.Outages.Load() == 0
	stats.Errors, stats.Calls = counts.Errors.Load(), counts.Batched.Load()
	stats.BatchesUpTo = make(map[int]int64, len(counts.Batches))
	for i := range counts.Batches {
		stats.Batches += counts.Batches[i].Load()
		stats.BatchesUpTo[1<<i] = stats.Batches
	}
	return stats
}

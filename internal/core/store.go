package core

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/store/remote"
)

// maxSpentKeys bounds the keys whose balance is remembered for an outage.
const maxSpentKeys = 100_000

// Store is where records live: in memory, on a shared store with memory as its fallback, or in a Single.
type Store struct {
	_ [0]func()

	memory *memory.Store
	single *memory.Single
	remote *remote.Remote
	clock  *claim.Clock
	closed atomic.Bool

	backend  Backend
	replicas int64
	// spent holds this replica's share of each balance that the shared store was last seen to have spent.
	spent *memory.Store

	// holder is this replica's id among those that hold slots, which last for slotTTL microseconds.
	holder, slotTTL int64
	scheduler       scheduler
	stopwatch       stopwatch
}

// Backend is what a shared store has beside its Executor.
type Backend interface {
	// Edit replaces the bytes under a stored key as one step, unless change returns nil.
	Edit(ctx context.Context, key string, change func(stored []byte) (_ []byte, ttl time.Duration)) error
	Close(context.Context) error
}

// NewMemoryStore returns a store in this process. Its clock may be nil.
func NewMemoryStore(maxKeys int, clock func() time.Time) *Store {
	s := &Store{clock: claim.NewClock(clock), holder: claim.NewHolderID(), slotTTL: meter.MaxWait}
	s.memory = memory.New(maxKeys, s.clock)
	return s
}

// NewSingleStore returns a store whose claims all have one key.
func NewSingleStore(records *memory.Single, clock *claim.Clock) *Store {
	return &Store{single: records, clock: clock}
}

// NewSharedStore returns a store on an executor. In an outage, each replica gets a share of every limit.
func NewSharedStore(executor remote.Executor, backend Backend, cfg remote.Config, maxKeys, replicas int) *Store {
	s := NewMemoryStore(maxKeys, cfg.Clock)
	cfg.Local = s.clock
	s.remote, s.backend, s.replicas, s.slotTTL = remote.New(executor, cfg), backend, int64(replicas), MicrosUp(cfg.SlotTTL)
	s.spent = memory.New(min(maxKeys, maxSpentKeys), s.clock)
	return s
}

// Valid reports whether s came from a constructor.
func (s *Store) Valid() bool { return s.clock != nil }

// Backend returns nil unless replicas can share the store.
func (s *Store) Backend() Backend { return s.backend }

// Suspect tells a shared store's breaker that a call to its Backend has failed.
func (s *Store) Suspect() { s.remote.Suspect() }

// Counts returns the number of buckets in memory and of evictions, and a shared store's own figures or nil.
func (s *Store) Counts() (buckets, evictions int64, shared *remote.Stats) {
	if s.remote != nil {
		shared = &s.remote.Stats
	}
	return s.memory.Len(), s.memory.Evictions(), shared
}

// Close finishes the calls that are under way, and returns leased tokens and slots.
func (s *Store) Close(ctx context.Context) error {
	if s.closed.Swap(true) || s.remote == nil {
		return nil
	}
	return errors.Join(s.remote.Close(ctx), s.backend.Close(ctx))
}

func (s *Store) usable(ctx context.Context) error {
	if s.closed.Load() {
		return remote.ErrClosed
	}
	return ctx.Err()
}

// run decides claims on distinct records as one step. homes, if it is set, has the store of each, since
// memory stores can be mixed.
func (s *Store) run(ctx context.Context, claims []claim.Claim, homes []*Store, uptime time.Duration) (err error) {
	if len(claims) == 0 {
		return nil
	}
	if uptime == 0 {
		uptime = s.clock.Uptime()
	}
	now, releases := s.clock.At(uptime), claims[0].Op.Verb.Has(meter.Returns) && claims[0].OnSlots()
	if s.remote != nil && claims[0].Profile.Whole == nil {
		if err = s.remote.Do(ctx, claims, now); err == nil {
			s.rememberSpent(claims)
		}
	} else {
		s.runInMemory(claims, homes, now)
	}
	for i := 0; releases && i < len(claims); i++ {
		home(s, homes, i).scheduler.wake(queueID{claims[i].Profile.Name, claims[i].Key})
	}
	return err
}

func home(first *Store, homes []*Store, i int) *Store {
	if homes == nil {
		return first
	}
	return homes[i]
}

func (s *Store) runInMemory(claims []claim.Claim, homes []*Store, now meter.Instant) {
	for i := range claims {
		if claims[i].Now = now; home(s, homes, i) != s {
			claims[i].Now = homes[i].clock.Now()
		}
	}
	switch {
	case s.single != nil:
		s.single.DoAll(claims)
	case s.remote != nil && slices.ContainsFunc(claims, func(c claim.Claim) bool { return c.OnSlots() }):
		// In an outage slots are counted in the replica's own holdings, which the store gets when it comes back.
		s.remote.DecideLocally(claims, func() {
			memory.DoAll(claims, func(i int) *memory.Store {
				if claims[i].OnSlots() {
					return nil
				}
				return s.memory
			})
		})
	case len(claims) == 1:
		home(s, homes, 0).memory.Do(&claims[0])
	default:
		memory.DoAll(claims, func(i int) *memory.Store { return home(s, homes, i).memory })
	}
}

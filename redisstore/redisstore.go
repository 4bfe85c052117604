// Package redisstore keeps Sluice's buckets in Redis or Valkey, so that any
// number of replicas share one limit.
//
// The calls that arrive while one round trip is in flight leave together, as
// one script call that does all their arithmetic. Contention causes no retries,
// and a call that may have run is never sent again.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/store/remote"
)

const defaultPrefix = "sluice:"

// Config holds a store's settings. The zero value is ready to use.
type Config struct {
	_ [0]func()

	sluice.StoreConfig
	// Prefix begins every Redis key. The default is "sluice:". On Cluster, one
	// with a hash tag, such as "{sluice}:", puts all buckets in one slot.
	Prefix string
}

// New returns a store on a [*redis.Client], which may follow Sentinel, or on a
// [*redis.ClusterClient]. It does no I/O. Closing the store leaves the client open.
//
// A store that has quotas logs an error if its Redis can evict keys, since an
// evicted quota is handed out again.
func New(client redis.UniversalClient, cfg Config) (*sluice.Store, error) {
	prefix := cmp.Or(cfg.Prefix, defaultPrefix)
	switch client := client.(type) {
	case *redis.Client:
		if client != nil {
			s := &server{client: client, prefix: prefix}
			return newStore(s, &s.evictionCheck, &s.distance, cfg)
		}
	case *redis.ClusterClient:
		if client != nil {
			c := newCluster(client, prefix)
			return newStore(c, &c.evictionCheck, &c.distance, cfg)
		}
	case nil:
	default:
		// A Ring, for one, moves a key to another shard while its own is down.
		return nil, fmt.Errorf("redisstore: a %T may send one key to different servers, which breaks its limit; "+
			"use a *redis.Client or a *redis.ClusterClient", client)
	}
	return nil, errors.New("redisstore: a store needs a client")
}

func newStore(driver sluice.Backend, check *evictionCheck, d *distance, cfg Config) (*sluice.Store, error) {
	d.near.Store(cfg.Timeout != 0)
	store, err := sluice.NewStore(driver, cfg.StoreConfig)
	if err == nil {
		check.hasQuotas, check.logger = (*core.Store)(store).HasQuotas, cmp.Or(cfg.Logger, slog.Default())
	}
	return store, err
}

// server runs batches on one Redis, which holds every key.
type server struct {
	client *redis.Client
	prefix string
	idle   idleCheck
	shards shardCheck
	evictionCheck
	distance
}

// KeepsDeadlines implements remote.DeadlineKeeper. A negative timeout sets no deadlines.
func (s *server) KeepsDeadlines() bool {
	o := s.client.Options()
	return o.ContextTimeoutEnabled && o.ReadTimeout >= 0 && o.WriteTimeout >= 0
}

// TakesLargeBatches implements remote.LargeBatcher.
func (*server) TakesLargeBatches() bool { return true }

// Execute implements remote.Executor.
func (s *server) Execute(ctx context.Context, batch remote.Batch) error {
	return s.timed(func() error { return s.execute(ctx, batch) })
}

func (s *server) execute(ctx context.Context, batch remote.Batch) error {
	now, err := readClock(batch)
	if err != nil {
		return err
	}
	s.checkEviction(s.client)
	s.idle.before(ctx, s.client, s.prefix)
	if err := s.shards.before(ctx, s.client, s.prefix); err != nil {
		for _, call := range batch.Calls {
			call.Retriable = true
		}
		return err
	}
	if s.HasHashSlots() {
		return slotwise{client: s.client, prefix: s.prefix, failed: withClusterAdvice}.run(ctx, s.inOneSlot(batch.Calls), now)
	}
	r := newRequest(batch.Calls, s.prefix, now)
	for {
		cmd := r.command(ctx)
		cmd.SetErr(s.client.Process(ctx, cmd))
		next := r.again(cmd, s.prefix)
		if next == nil {
			return withClusterAdvice(r.settle(cmd))
		}
		r = next
	}
}

package redisstore

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestTwoConnectionsAreReadiedOnlyIfThePoolHasThem(t *testing.T) {
	t.Parallel()
	addr := testserver.Redis(t).Addr
	client := closing(t, redis.NewClient(&redis.Options{Addr: addr, ClientName: "store"}))
	for range 3 {
		check(t, (&server{client: client}).ReadyTwoConnections(t.Context()))
	}
	if got := strings.Count(connect(t, addr).ClientList(t.Context()).Val(), "name=store"); got != 2 {
		t.Fatalf("the store has %d connections, want 2", got)
	}
	small := closing(t, redis.NewClient(&redis.Options{Addr: addr, PoolSize: 1, PoolTimeout: time.Millisecond}))
	if (&server{client: small}).ReadyTwoConnections(t.Context()) == nil {
		t.Fatal("a pool of one passed for two connections")
	}
	check(t, small.Ping(t.Context()).Err())
}

func TestBusyReplicasCountRatesAndSlotsExactly(t *testing.T) {
	t.Parallel()
	const keys, callers = 200, 96
	addr := testserver.Redis(t).Addr
	var admitted atomic.Int64
	var running sync.WaitGroup
	var slots limiter
	for range 2 {
		client := closing(t, redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true}))
		store := open(t, client, Config{})
		rates, held := limiterOn(t, store, tenForGood), limiterOn(t, store, "1000 in flight")
		slots = held
		for caller := range callers {
			running.Go(func() {
				for i := range 25 {
					key := strconv.Itoa((caller*25 + i) % keys)
					d, err := sluice.TakeAll(t.Context(), rates.Claim(key, 1), held.Claim(key, 1))
					if err = errors.Join(err, d.Cause()); err != nil {
						t.Error(err)
					} else if d.Release(); d.Allowed() {
						admitted.Add(1)
					}
				}
			})
		}
	}
	if running.Wait(); admitted.Load() != 10*keys {
		t.Errorf("%d calls were admitted, want %d", admitted.Load(), 10*keys)
	}
	for key := range keys {
		if d, err := slots.Inspect(t.Context(), strconv.Itoa(key)); err != nil || d.Remaining() != 1000 {
			t.Fatalf("key %d has %d free slots (%v), want all", key, d.Remaining(), err)
		}
	}
}

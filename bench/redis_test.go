package bench

import (
	"context"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/redisstore"
)

// BenchmarkRedis compares Sluice with go-redis/redis_rate, which makes one
// script call for each decision. Each has a client of its own on one server,
// with a connection for every caller.
func BenchmarkRedis(b *testing.B) {
	b.Run("client=default", func(b *testing.B) { compareOnRedis(b, false) })
	b.Run("client=ContextTimeoutEnabled", func(b *testing.B) { compareOnRedis(b, true) })
}

func compareOnRedis(b *testing.B, keepDeadlines bool) {
	server := testserver.Redis(b)
	connect := func() *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 64, ContextTimeoutEnabled: keepDeadlines})
		b.Cleanup(func() { client.Close() })
		return client
	}
	store, err := redisstore.New(connect(), redisstore.Config{StoreConfig: sluice.StoreConfig{Timeout: time.Minute}})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close(context.Background())

	peer := redis_rate.NewLimiter(connect())
	compare(b, sluiceOn(b, store), func(capacity int64) decide {
		limit := redis_rate.Limit{Burst: int(capacity), Rate: 1, Period: refillPeriod}
		return func(key string) (bool, error) {
			result, err := peer.Allow(context.Background(), key, limit)
			return err == nil && result.Allowed == 1, err
		}
	})
}

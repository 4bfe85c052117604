package redisstore

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/storetest"
)

func suiteOn(client redis.UniversalClient, prefix string, stepwise bool) storetest.Suite {
	return storetest.Suite{StepwiseTakeAll: stepwise, Open: func(cfg sluice.StoreConfig) (*sluice.Store, error) {
		return New(client, Config{StoreConfig: cfg, Prefix: prefix})
	}}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	suiteOn(connect(t, testserver.Redis(t).Addr), "", false).Run(t)
}

func TestConformanceOfOtherClients(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	addr, cluster := testserver.Redis(t).Addr, testserver.RedisCluster(t)
	t.Run("cluster", suiteOn(connectCluster(t, cluster), "", true).Run)
	t.Run("one shard behind a client for one server", suiteOn(connect(t, oneShard(t).Addr), "", true).Run)

	withDeadlines := closing(t, redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true}))
	t.Run("standalone with deadlines", suiteOn(withDeadlines, "", false).Run)
	clusterWithDeadlines := closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs, ContextTimeoutEnabled: true}))
	t.Run("cluster with deadlines and a hash tag", suiteOn(clusterWithDeadlines, "{limits}:", false).Run)
}

func TestTraces(t *testing.T) {
	t.Parallel()
	t.Run("standalone", suiteOn(connect(t, testserver.Redis(t).Addr), "", false).RunTraces)
	t.Run("cluster", suiteOn(connectCluster(t, testserver.RedisCluster(t)), "", true).RunTraces)
}

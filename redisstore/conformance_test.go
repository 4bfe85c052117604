package redisstore

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/storetest"
)

func suiteOn(client redis.UniversalClient, prefix string, stepwise bool) storetest.Suite {
	return storetest.Suite{StepwiseTakeAll: stepwise, Open: func(cfg sluice.StoreConfig) (*sluice.Store, error) {
		return New(client, Config{StoreConfig: cfg, Prefix: prefix})
	}}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	t.Run("standalone", suiteOn(connect(t, testserver.Redis(t).Addr), "", false).Run)
	cluster := connectCluster(t, testserver.RedisCluster(t))
	t.Run("cluster", suiteOn(cluster, "", true).Run)
	t.Run("cluster with a hash tag", suiteOn(cluster, "{limits}:", false).Run)
}

func TestTraces(t *testing.T) {
	t.Parallel()
	t.Run("standalone", suiteOn(connect(t, testserver.Redis(t).Addr), "", false).RunTraces)
	t.Run("cluster", suiteOn(connectCluster(t, testserver.RedisCluster(t)), "", true).RunTraces)
}

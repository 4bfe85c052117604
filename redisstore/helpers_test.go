package redisstore_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/testserver"
)

func closing[C redis.UniversalClient](t *testing.T, client C) C {
	t.Cleanup(func() { client.Close() })
	return client
}

func connect(t *testing.T, addr string) *redis.Client {
	return closing(t, redis.NewClient(&redis.Options{Addr: addr}))
}

func connectCluster(t *testing.T, cluster *testserver.Cluster) *redis.ClusterClient {
	return closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs}))
}

package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const (
	clusterSlots   = 16384
	clusterMasters = 3
)

// Cluster is a Redis Cluster. While one node is down the others serve their slots.
type Cluster struct {
	// Nodes are the masters, in the order of their slots, and Addrs pairs with them.
	Nodes []*RedisServer
	Addrs []string

	extraArgs []string
}

// RedisCluster starts three masters that share the slots evenly. The extra
// arguments go to each, and must leave the default user without a password.
func RedisCluster(tb testing.TB, extraArgs ...string) *Cluster {
	tb.Helper()
	c := &Cluster{extraArgs: extraArgs}
	for i := range clusterMasters {
		node := c.startNode(tb)
		node.command(tb, "cluster", "set-config-epoch", i+1)
		node.command(tb, "cluster", "addslotsrange", i*clusterSlots/clusterMasters, (i+1)*clusterSlots/clusterMasters-1)
		c.introduce(tb, node)
		c.Nodes, c.Addrs = append(c.Nodes, node), append(c.Addrs, node.Addr)
	}
	for _, node := range c.Nodes {
		node.await(tb, fmt.Sprint("cluster_slots_ok:", clusterSlots), "cluster", "info")
		node.await(tb, "cluster_state:ok", "cluster", "info")
	}
	return c
}

// AddReplica starts a replica of one of the Nodes, ready to take over from it.
func (c *Cluster) AddReplica(tb testing.TB, master *RedisServer) *RedisServer {
	tb.Helper()
	replica, masterID := c.startNode(tb), master.command(tb, "cluster", "myid")
	c.introduce(tb, replica)
	replica.await(tb, masterID, "cluster", "nodes")
	replica.command(tb, "cluster", "replicate", masterID)
	replica.await(tb, "master_link_status:up", "info", "replication")
	for _, node := range c.Nodes {
		node.await(tb, "slave "+masterID, "cluster", "nodes")
		replica.await(tb, node.command(tb, "cluster", "myid"), "cluster", "nodes")
	}
	return replica
}

func (c *Cluster) startNode(tb testing.TB) *RedisServer {
	tb.Helper()
	return startRedis(tb, func(port string) []string {
		return append([]string{
			"--port", port, "--cluster-enabled", "yes", "--cluster-port", portOf(FreeAddr(tb)),
			"--cluster-require-full-coverage", "no", "--repl-diskless-sync-delay", "0",
		}, c.extraArgs...)
	})
}

// introduce has a node meet every master, which is faster than gossip.
func (c *Cluster) introduce(tb testing.TB, node *RedisServer) {
	tb.Helper()
	for _, known := range c.Nodes {
		busPort := known.args[slices.Index(known.args, "--cluster-port")+1]
		node.command(tb, "cluster", "meet", "127.0.0.1", portOf(known.Addr), busPort)
	}
}

// SentinelGroup is a master and its replica, watched by one sentinel.
type SentinelGroup struct {
	Master, Replica, Sentinel *RedisServer
	MasterName                string
}

// RedisSentinel starts a group that fails over about a second after its master dies.
func RedisSentinel(tb testing.TB) *SentinelGroup {
	tb.Helper()
	g := &SentinelGroup{MasterName: "sluice", Master: Redis(tb, "--repl-diskless-sync-delay", "0")}
	g.Replica = Redis(tb, "--replicaof", "127.0.0.1", portOf(g.Master.Addr))
	g.Replica.await(tb, "master_link_status:up", "info", "replication")

	path := filepath.Join(tb.TempDir(), "sentinel.conf")
	settings := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]s 1\n"+
		"sentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n", g.MasterName, portOf(g.Master.Addr))
	if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
		tb.Fatal(err)
	}
	g.Sentinel = startRedis(tb, func(port string) []string { return []string{path, "--sentinel", "--port", port} })
	g.Sentinel.await(tb, "master-link-status ok", "sentinel", "replicas", g.MasterName)
	return g
}

// command returns a reply as text.
func (s *RedisServer) command(tb testing.TB, args ...any) string {
	tb.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, DisableIdentity: true, ReadTimeout: patience})
	defer client.Close()
	reply, err := client.Do(tb.Context(), args...).Result()
	if err != nil {
		tb.Fatalf("%v: %v", args, err)
	}
	return fmt.Sprint(reply)
}

func (s *RedisServer) await(tb testing.TB, text string, args ...any) {
	tb.Helper()
	Eventually(tb, fmt.Sprintf("%v on %s shows %s", args, s.Addr, text), func() bool {
		return strings.Contains(s.command(tb, args...), text)
	})
}

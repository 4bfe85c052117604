package chaos

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// store is running servers: the fields of a store block that name them, and what can befall them.
type store struct {
	fields string
	faults []fault
	// stepwise says that a take-all is not one atomic step.
	stepwise bool
}

var stores = map[string]func(t *testing.T, seed uint64) store{
	"Redis": standalone, "Sentinel": sentinel, "Cluster": cluster, "PostgreSQL": postgres,
}

// Redis writes this file before it replies, so a kill loses nothing even without an fsync.
var appendOnly = []string{"--appendonly", "yes", "--appendfsync", "no"}

type redisServer = testserver.RedisServer

func standalone(t *testing.T, _ uint64) store {
	server := testserver.LinkedRedis(t, appendOnly...)
	masters := []*redisServer{server}
	wipe := fault{"store loses its data", func(r *run) func() {
		defer begin(&r.losses)()
		server.Command(r, "flushall")
		return killRedis(r, server)
	}}
	return store{fields: "url: redis://" + server.PublicAddr(), faults: append(redisFaults(masters), wipe)}
}

func sentinel(t *testing.T, _ uint64) store {
	group := testserver.LinkedRedisSentinel(t, appendOnly...)
	// By default a sentinel takes up to 20 s to demote a master that comes back.
	hurry := func() {
		group.Sentinel.Command(t, "sentinel", "debug", "info-period", 300, "publish-period", 100, "tilt-period", 1000)
	}
	hurry()
	masters := []*redisServer{group.Master}
	faults := failovers(masters, group.Replica, func(r *run, replica *redisServer) {
		_, port, _ := net.SplitHostPort(replica.PublicAddr()) // it is a listener's
		testserver.Eventually(r, "the sentinel promotes the replica", func() bool {
			// It declines while it knows too little of the replica, and while it is at work.
			_, _ = group.Sentinel.Try(r.Context(), "sentinel", "failover", group.MasterName)
			return strings.Contains(group.Sentinel.Command(r, "sentinel", "master", group.MasterName), " port "+port+" ")
		})
	})
	faults = append(faults, fault{"sentinel killed", func(r *run) func() {
		// It knows the master from its file, which it rewrites at each change.
		group.Sentinel.Kill()
		return func() {
			group.Sentinel.Restart(r)
			hurry()
		}
	}})
	return store{
		fields: fmt.Sprintf("url: %s, topology: sentinel, master_name: %s", group.Sentinel.URL, group.MasterName),
		faults: append(faults, redisFaults(masters)...),
	}
}

func cluster(t *testing.T, _ uint64) store {
	servers := testserver.LinkedRedisCluster(t, append([]string{"--cluster-node-timeout", "3600000"}, appendOnly...)...)
	faults := failovers(servers.Nodes, servers.AddReplica(t, servers.Nodes[0]), func(r *run, replica *redisServer) {
		replica.Command(r, "cluster", "failover", "takeover")
	})
	return store{
		fields: fmt.Sprintf("url: redis://%s, topology: cluster, addrs: [%s]", servers.Addrs[0], strings.Join(servers.Addrs[1:], ", ")),
		faults: append(faults, redisFaults(servers.Nodes)...), stepwise: true,
	}
}

func postgres(t *testing.T, seed uint64) store {
	server := testserver.Postgres(t)
	link := testserver.PostgresProxy(t, server)
	return store{fields: fmt.Sprintf("url: %q, locking: %s", link.URL, []string{"advisory", "row"}[seed%2]), faults: []fault{
		{"store frozen", func(*run) func() {
			server.Freeze()
			return server.Thaw
		}},
		{"store killed", func(r *run) func() {
			server.Kill()
			link.Unplug()
			return func() {
				// The gateways also meet a server that is still recovering.
				link.Plug(r)
				server.Restart(r)
			}
		}},
		{"store restarted", func(r *run) func() {
			server.Restart(r)
			return func() {}
		}},
		{"replies cut", func(r *run) func() {
			// Some cuts fall before the write, and some after the commit.
			return cutReplies(r, func(_, reply []byte) bool {
				return bytes.Contains(reply, []byte("BEGIN\x00")) || bytes.Contains(reply, []byte("COMMIT\x00"))
			}, link.Link)
		}},
	}}
}

// redisFaults are those that lose no data. A failover may change the masters in place.
func redisFaults(masters []*redisServer) []fault {
	return []fault{
		{"store frozen", func(r *run) func() { return freezeRedis(r, pick(r, masters)) }},
		{"store killed", func(r *run) func() { return killRedis(r, pick(r, masters)) }},
		{"replies cut", func(r *run) func() {
			var links []*testserver.Link
			for _, master := range masters {
				links = append(links, master.Link)
			}
			return cutReplies(r, func(request, _ []byte) bool { return bytes.Contains(request, []byte("evalsha")) }, links...)
		}},
	}
}

func freezeRedis(_ *run, server *redisServer) (mend func()) {
	server.Signal(syscall.SIGSTOP)
	return func() { server.Signal(syscall.SIGCONT) }
}

func killRedis(r *run, server *redisServer) (mend func()) {
	server.Kill()
	server.Link.Unplug()
	return func() {
		server.Link.Plug(r)
		server.Restart(r)
	}
}

// failovers swap the first master with its replica. The test orders each one: on a busy
// machine the servers' own timers would start others, and lose writes at unknown times.
func failovers(masters []*redisServer, replica *redisServer, promote func(*run, *redisServer)) []fault {
	after := func(stop func(*run, *redisServer) func()) func(*run) func() {
		return func(r *run) func() {
			awaitSynced(r, replica)
			endLoss, revive := begin(&r.losses), stop(r, masters[0])
			r.load.awaitAnswers(r.T)
			promote(r, replica)
			masters[0], replica = replica, masters[0]
			r.fleet.awaitOneSharedLimit(r.T, fmt.Sprint("failover-", len(r.losses)))
			return func() {
				revive()
				// Until it is demoted, the old master takes writes that will be lost.
				awaitSynced(r, replica)
				endLoss()
			}
		}
	}
	return []fault{{"failover from a killed master", after(killRedis)}, {"failover from a frozen master", after(freezeRedis)}}
}

// awaitSynced waits until a replica has its master's data, in memory and in its file.
func awaitSynced(r *run, replica *redisServer) {
	testserver.Eventually(r, replica.Addr+" is a replica in step", func() bool {
		info := replica.Command(r, "info")
		return strings.Contains(info, "master_link_status:up") &&
			strings.Contains(info, "aof_rewrite_in_progress:0") && strings.Contains(info, "aof_rewrite_scheduled:0")
	})
}

// cutReplies ends connections partway through some of the replies that match. They are
// far enough apart that a breaker seldom opens, so a call that is sent again would show.
func cutReplies(r *run, matches func(request, reply []byte) bool, links ...*testserver.Link) (mend func()) {
	const cuts = 8
	gap, share := 5+r.random.Int64N(10), r.random.Float64()
	var seen atomic.Int64
	for _, link := range links {
		link.SetCutter(func(request, reply []byte) (int, bool) {
			if !matches(request, reply) {
				return 0, false
			}
			n := seen.Add(1)
			cut := n%gap == 0 && n <= cuts*gap
			if cut {
				r.noteCut(period{time.Now(), time.Now()})
			}
			return int(share * float64(len(reply))), cut
		})
	}
	return func() {
		testserver.Eventually(r, "the replies are cut", func() bool { return seen.Load() >= cuts*gap })
		r.report.faults["connections cut"] += cuts
	}
}

package redisstore

import (
	"context"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestLostReplyIsChargedOnce(t *testing.T) {
	t.Parallel()
	proxy := startProxy(t, testserver.Redis(t).Addr)
	l := limiterOn(t, open(t, connect(t, proxy.addr), Config{}), tenForGood)
	l.takeLeaves("alice", 9)
	proxy.loseReply.Store(true)
	l.takeFails("alice", "EOF")
	l.takeLeaves("alice", 7)
}

func TestRestart(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	first := make(chan net.Conn, 1)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		select {
		case first <- conn:
		default:
		}
		return conn, err
	}
	store := open(t, closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: dial})), Config{})
	l := limiterOn(t, store, tenForGood)
	l.takeLeaves("alice", 9)

	// No call was in flight, so the dead connection costs nothing.
	server.Restart(t)
	idle := <-first
	check(t, idle.SetDeadline(time.Time{}))
	_, _ = io.Copy(io.Discard, idle) // a busy kernel is late to tell of the end, which may come as a reset
	l.takeLeaves("alice", 9)

	server.Kill()
	for store.Stats().Up {
		l.takeFails("alice", "connection refused")
	}
	server.Restart(t)
	l.recoversWith("alice", 10)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	group := testserver.RedisSentinel(t)
	options := redis.FailoverOptions{MasterName: group.MasterName, SentinelAddrs: []string{group.Sentinel.Addr}}
	plain := limiterOn(t, open(t, closing(t, redis.NewFailoverClient(new(options))), Config{}), tenForGood)
	routed := limiterOn(t, open(t, closing(t, redis.NewFailoverClusterClient(new(options))), Config{}), tenForGood)
	plain.takeLeaves("alice", 9)
	routed.takeLeaves("alice", 8)
	awaitCopy(t, group.Master, group.Replica, redisKey("alice"))

	group.Master.Kill()
	plain.recoversWith("alice", 8)
	routed.recoversWith("alice", 8)
	plain.takeLeaves("alice", 7)
	routed.takeLeaves("alice", 6)
}

func awaitCopy(t *testing.T, master, replica *testserver.RedisServer, key string) {
	t.Helper()
	want, err := connect(t, master.Addr).Get(t.Context(), key).Result()
	check(t, err)
	reader := connect(t, replica.Addr).Conn()
	defer reader.Close()
	reader.ReadOnly(t.Context()) // only Cluster needs it, or knows it
	testserver.Eventually(t, "the replica has the bucket", func() bool { return reader.Get(t.Context(), key).Val() == want })
}

func TestFrozenServer(t *testing.T) {
	t.Parallel()
	// Left to themselves, these clients would wait for ever.
	t.Run("deadlines ignored", func(t *testing.T) { testFrozenServer(t, &redis.Options{ReadTimeout: -1}) })
	t.Run("deadlines kept", func(t *testing.T) {
		testFrozenServer(t, &redis.Options{ReadTimeout: -1, ContextTimeoutEnabled: true})
	})
	t.Run("deadlines asked for but disabled", func(t *testing.T) {
		testFrozenServer(t, &redis.Options{ReadTimeout: -2, ContextTimeoutEnabled: true})
	})
}

func testFrozenServer(t *testing.T, options *redis.Options) {
	server := testserver.Redis(t)
	options.Addr = server.Addr
	client := closing(t, redis.NewClient(options))
	limiterOn(t, open(t, client, Config{}), tenForGood).takeLeaves("alice", 9)
	store := open(t, client, Config{StoreConfig: sluice.StoreConfig{Timeout: 300 * time.Millisecond, Replicas: 2}})
	under := func(mode sluice.OnStoreError) limiter {
		return newLimiter(t, sluice.Config{Store: store, Policy: sluice.MustParsePolicy(tenForGood), OnStoreError: mode})
	}
	local, allow, deny := under(sluice.Local), under(sluice.Allow), under(sluice.Deny)
	for range 5 {
		deny.recoversWith("alice", 9) // a lone caller, who may then send its own calls
	}

	server.Signal(syscall.SIGSTOP)
	const calls, silence = 100, "no answer within 300ms"
	for i := range calls {
		if d := deny.takeFails("bob", silence); d.Allowed() || !d.Unavailable() {
			t.Fatalf("deny: call %d was not refused as unavailable", i)
		}
		if !allow.takeFails("bob", silence).Allowed() {
			t.Fatalf("allow: call %d was refused", i)
		}
		if d := local.takeFails("bob", silence); d.Allowed() != (i < 5) {
			t.Fatalf("local: call %d allowed: %t, want half of the limit", i, d.Allowed())
		}
	}
	if stats := store.Stats(); stats.Up || stats.Calls >= calls {
		t.Fatalf("up is %t and %d calls waited for Redis, want an open breaker and few", stats.Up, stats.Calls)
	}

	server.Signal(syscall.SIGCONT)
	deny.recoversWith("alice", 9)
}

func TestServerThatRefusesWritesIsDown(t *testing.T) {
	t.Parallel()
	// A master that never answers, so that its replica keeps its own keys.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	_, silentPort, err := net.SplitHostPort(silent.Addr().String())
	check(t, err)
	for cause, commands := range map[string][2][]any{
		"OOM":      {{"config", "set", "maxmemory", 1}, {"config", "set", "maxmemory", 0}},
		"READONLY": {{"replicaof", "127.0.0.1", silentPort}, {"replicaof", "no", "one"}},
	} {
		t.Run(cause, func(t *testing.T) {
			client := connect(t, testserver.Redis(t).Addr)
			store := open(t, client, Config{})
			l := limiterOn(t, store, tenForGood)
			l.takeLeaves("alice", 9)

			check(t, client.Do(t.Context(), commands[0]...).Err())
			for range 5 {
				l.takeFails("alice", cause)
			}
			if store.Stats().Up {
				t.Fatal("the breaker is still closed")
			}
			check(t, client.Do(t.Context(), commands[1]...).Err())
			l.recoversWith("alice", 9)
		})
	}
}

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// sharedStore is real servers, and the fields of a store block that name them.
type sharedStore struct {
	fields       string
	freeze, thaw func()
}

func redisStore(fields string, servers ...*testserver.RedisServer) sharedStore {
	signal := func(s syscall.Signal) func() {
		return func() {
			for _, server := range servers {
				server.Signal(s)
			}
		}
	}
	return sharedStore{fmt.Sprintf("url: %q%s", servers[0].URL, fields), signal(syscall.SIGSTOP), signal(syscall.SIGCONT)}
}

func postgresStore(t *testing.T, locking string) sharedStore {
	server := testserver.Postgres(t)
	return sharedStore{fmt.Sprintf("url: %q, locking: %s", server.URL, locking), server.Freeze, server.Thaw}
}

var sharedStores = map[string]func(*testing.T) sharedStore{
	"Redis": func(t *testing.T) sharedStore { return redisStore("", testserver.Redis(t)) },
	"Redis Cluster": func(t *testing.T) sharedStore {
		return redisStore(", topology: cluster", testserver.RedisCluster(t).Nodes...)
	},
	"PostgreSQL row":      func(t *testing.T) sharedStore { return postgresStore(t, "row") },
	"PostgreSQL advisory": func(t *testing.T) sharedStore { return postgresStore(t, "advisory") },
}

func gateway(t *testing.T, storeFields, rules string) *sluice {
	t.Helper()
	routes := ""
	for line := range strings.Lines(strings.TrimSpace(rules)) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), ":")
		routes += fmt.Sprintf("{match: /%s, upstream: UPSTREAM, rules: %[1]s}, ", name)
	}
	return start(t, "serve", "--config", configFile(t, fmt.Sprintf("store: {%s}\nroutes: [%s]\nrules:%s", storeFields, routes, rules)))
}

// limits has periods so long that no token comes back during a test.
func limits(changing string) string {
	return `
  three: {key: "header:X-API-Key", limit: 3/day}
  hundred: {key: global, limit: 100/3650d, on_store_error: deny}
  changing: {key: "header:X-API-Key", limit: ` + changing + `}`
}

func TestGatewaysOnMemoryEachAdmitTheLimit(t *testing.T) {
	a, b := gateway(t, "", limits("5/day")), gateway(t, "", limits("5/day"))
	inTurn(t, "200·2 200·2 200·1 200·1 200·0 200·0 429·0 429·0", "/three", "k", a, b)
}

func TestGatewaysShareOneLimit(t *testing.T) {
	for name, open := range sharedStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := open(t).fields + ", timeout: 1m"
			older, newer := gateway(t, store, limits("5/day")), gateway(t, store, limits("10/day"))
			reset := gateway(t, store, limits("50/h, version: 1, on_change: reset"))

			inTurn(t, "200·2 200·1 200·0 429·0 429·0", "/three", "k", older, newer)
			inTurn(t, "200·2", "/three", "another", newer)

			// Each request spends one of its own policy's tokens: 4/5 is 8/10, and 7/10 is 3.5/5.
			inTurn(t, "200·4 200·7 200·2 200·4 200·1", "/changing", "k", older, newer)
			inTurn(t, "200·49 200·48 200·47", "/changing", "k", reset, older, newer)

			var mu sync.Mutex
			var group sync.WaitGroup
			counts := map[string]int{}
			for i := range 400 {
				group.Go(func() {
					status, _, _ := strings.Cut([]*sluice{older, newer, reset}[i%3].get("/hundred", ""), "·")
					mu.Lock()
					defer mu.Unlock()
					counts[status]++
				})
			}
			if group.Wait(); !maps.Equal(counts, map[string]int{"200": 100, "429": 300}) {
				t.Errorf("400 callers in three processes got %v", counts)
			}
		})
	}
}

func TestAFrozenStore(t *testing.T) {
	const rules = `
  deny: {key: global, limit: 1000/day, on_store_error: deny}
  allow: {key: global, limit: 1000/day, on_store_error: allow}
  local: {key: global, limit: 4/day}`
	for name, open := range sharedStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := open(t)
			s := gateway(t, store.fields+", timeout: 300ms, replicas: 2", rules)
			admits := func() bool { return strings.HasPrefix(s.get("/deny", ""), "200·") }
			testserver.Eventually(t, "the store answers", admits)

			store.freeze()
			inTurn(t, "503 503 503 503", "/deny", "", s)
			inTurn(t, "200 200", "/allow", "", s)
			inTurn(t, "200·1 200·0 429·0", "/local", "", s)
			testserver.Eventually(t, "the outage is logged", func() bool { return strings.Contains(s.Output(), "store is down") })
			expectText(t, s.Output(), "store is down", "no answer within 300ms")

			store.thaw()
			testserver.Eventually(t, "shared limits return", admits)
			testserver.Eventually(t, "the return is logged", func() bool { return strings.Contains(s.Output(), "store is back") })
		})
	}
}

func TestRedisSettings(t *testing.T) {
	const rules = "\n  r: {key: global, limit: 2/day, on_store_error: deny}"
	cert, group := testserver.NewCertificate(t), testserver.RedisSentinel(t)
	secure := testserver.RedisTLS(t, cert, "--requirepass", "p@ss")
	for _, fields := range []string{
		fmt.Sprintf("url: 'rediss://:p%%40ss@%s/1', ca_file: %q, prefix: 'a:', clock: local, refusal_cache: false", secure.Addr, cert.CertFile),
		fmt.Sprintf("url: 'redis://%s', addrs: %q, topology: sentinel, master_name: %s", testserver.FreeAddr(t), group.Sentinel.Addr, group.MasterName),
	} {
		fields += ", timeout: 1m"
		inTurn(t, "200·1 200·0 429·0", "/r", "", gateway(t, fields, rules), gateway(t, fields, rules))
	}
}

func TestAStoreThatCannotBeUsedIsNamedWithoutItsPassword(t *testing.T) {
	const password = "not-the-password"
	redis, postgres := testserver.Redis(t, "--requirepass", "right"), testserver.Postgres(t)
	for url, cause := range map[string]string{
		"redis://:" + password + "@" + redis.Addr:                     "WRONGPASS",
		"redis://:" + password + "@" + testserver.FreeAddr(t):         "connection refused",
		strings.Replace(postgres.URL, postgres.Password, password, 1): "password authentication failed",
		"postgres://u:" + password + "@" + testserver.FreeAddr(t):     "connection refused",
	} {
		s := gateway(t, fmt.Sprintf("url: %q, timeout: 1m", url), "\n  r: {limit: 2/day}")
		inTurn(t, "200·1 200·0 429·0", "/r", "", s)
		if expectText(t, s.Output(), "cannot use the store", cause); strings.Contains(s.Output(), password) {
			t.Errorf("the log has the password:\n%s", s.Output())
		}
	}
}

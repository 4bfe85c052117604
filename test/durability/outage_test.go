package durability

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// sharedStore is running servers, and a way to take them all away for a while.
type sharedStore struct {
	block string
	away  func() (back func())
}

func freezing(servers ...*testserver.RedisServer) func() func() {
	signal := func(signal syscall.Signal) {
		for _, server := range servers {
			server.Signal(signal)
		}
	}
	return func() func() {
		signal(syscall.SIGSTOP)
		return func() { signal(syscall.SIGCONT) }
	}
}

var outages = map[string]func(*testing.T) sharedStore{
	"Redis frozen": func(t *testing.T) sharedStore {
		server := testserver.Redis(t)
		return sharedStore{"store: " + server.URL, freezing(server)}
	},
	"Redis unplugged": func(t *testing.T) sharedStore {
		link := testserver.NewLink(t, testserver.Redis(t).Addr)
		return sharedStore{"store: redis://" + link.Addr, func() func() {
			link.Unplug()
			return func() { link.Plug(t) }
		}}
	},
	"Cluster frozen": func(t *testing.T) sharedStore {
		cluster := testserver.RedisCluster(t)
		return sharedStore{"store: {topology: cluster, url: redis://" + cluster.Addrs[0] + "}", freezing(cluster.Nodes...)}
	},
	"PostgreSQL frozen": func(t *testing.T) sharedStore {
		server := testserver.Postgres(t)
		return sharedStore{"store: " + server.URL, func() func() {
			server.Freeze()
			return server.Thaw
		}}
	},
}

// hammer has each gateway asked for a path, again and again, until the result is called.
func hammer(path string, gateways ...*testserver.Gateway) (stop func()) {
	done := make(chan struct{})
	var callers sync.WaitGroup
	for _, g := range gateways {
		callers.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(2 * time.Millisecond):
					g.Get(path)
				}
			}
		})
	}
	return func() {
		close(done)
		callers.Wait()
	}
}

func awaitStatus(t *testing.T, path string, status int, gateways ...*testserver.Gateway) {
	t.Helper()
	for _, g := range gateways {
		testserver.Eventually(t, fmt.Sprint(path, " gets ", status), func() bool { return g.Get(path).Status == status })
	}
}

func TestAnOutageHandsOutNoQuotaAgain(t *testing.T) {
	testserver.Long(t)
	for name, open := range outages {
		t.Run(name, func(t *testing.T) {
			s, store := newService(t), open(t)
			a, b := serve(t, s.under("100/month")+store.block), serve(t, s.under("100/month")+store.block)
			expect(t, "admitted before", passed(90, "/a", a, b), 90)
			back, stop := store.away(), hammer("/a", a, b)
			awaitStatus(t, "/a", http.StatusServiceUnavailable, a, b)
			expect(t, "Retry-After", a.Get("/a").Header.Get("Retry-After"), "1")
			expect(t, "admitted by the end of the outage", s.served.Load(), 101)
			expect(t, "admitted of a key that nobody has seen", passed(10, "/unseen", a, b), 2)
			expect(t, "some keys are owed", a.Metric("sluice_quotas_owed") > 0, true)

			back()
			awaitStatus(t, "/a", http.StatusTooManyRequests, a, b)
			stop()
			expect(t, "admitted in all", s.served.Load(), 101+2)
			// The store may have refused a take that it ran late, or have never got one that timed out.
			if got := used(b, "param:a"); got < 100 || got > 101 {
				t.Errorf("the store says that %d are used", got)
			}
			expect(t, "used by the other key", used(a, "param:unseen"), 2)
		})
	}
}

func TestAGatewayThatIsStoppedInAnOutageWaitsToChargeTheStore(t *testing.T) {
	testserver.Long(t)
	s, store := newService(t), outages["Redis unplugged"](t)
	g := serve(t, s.under("1000/month")+store.block)
	back := store.away()
	awaitLog(t, g, "store is down")
	expect(t, "admitted", passed(20, "/a", g), 10)
	g.Signal(syscall.SIGTERM)
	awaitLog(t, g, "waiting for the store")
	back()
	expect(t, "the exit code", g.ExitCode(t), 0)
	g.Restart(syscall.SIGTERM)
	expect(t, "used", used(g, "param:a"), 10)
}

func TestAQueueForAHotRowIsNoOutage(t *testing.T) {
	testserver.Long(t)
	const replicas, keys, perSecond, seconds = 10, 20, 600, 6
	for _, locking := range []string{"row", "advisory"} {
		t.Run(locking, func(t *testing.T) {
			s, link := newService(t), testserver.PostgresProxy(t, testserver.Postgres(t))
			link.SetLatency(10 * time.Millisecond)
			var gateways []*testserver.Gateway
			for range replicas {
				gateways = append(gateways, serve(t, fmt.Sprintf(`
store: {url: %q, locking: %s}
rules: {all: {key: global, limit: 5000/s}, quota: {key: "param:key", limit: 100/month}}
routes: [{match: "/{key}", upstream: %q, rules: [all, quota]}]`, link.URL, locking, s.url)))
			}
			var requests sync.WaitGroup
			for i, start := 0, time.Now(); i < perSecond*seconds; i++ {
				time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / perSecond)))
				requests.Go(func() { gateways[i/keys%replicas].Get(fmt.Sprint("/", i%keys)) })
			}
			requests.Wait()
			expect(t, "admitted", s.served.Load(), keys*100)
			var degraded float64
			for _, g := range gateways {
				degraded += g.Metric("sluice_decisions_total", `degraded="true"`, `rule="quota"`)
				expect(t, "the store is up", g.Metric("sluice_store_up"), 1)
			}
			t.Logf("%v of %d decisions were made without the store", degraded, perSecond*seconds)
		})
	}
}

func TestAReplicaThatHasNotReadTheOverridesIsNotReady(t *testing.T) {
	t.Parallel()
	store := outages["Redis frozen"](t)
	g := serve(t, newService(t).under("100/min")+store.block)
	block(g, "param:rude")
	back := store.away()
	ready := func() int { return g.TryAdmin(http.MethodGet, "/readyz", nil).Status }
	expect(t, "a replica that has read them", ready(), 200)
	g.Kill()
	check(t, os.RemoveAll(spoolOf(g)))
	g.Restart(syscall.SIGKILL)
	expect(t, "a new replica", ready(), 503)
	list := g.TryAdmin(http.MethodGet, "/v1/overrides", nil)
	expect(t, "its overrides", list.Status, 503)
	expectIn(t, list.Body, "does not know the overrides")
	back()
	testserver.Eventually(t, "it has them", func() bool { return g.TryAdmin(http.MethodGet, "/v1/overrides", nil).Status == 200 })
	expect(t, "readiness", ready(), 200)
	g.Expect("403", "/rude")
}

func TestQuotasAreNotKeptOnARedisThatCanEvict(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s, server, cluster := newService(t), testserver.Redis(t), testserver.RedisCluster(t)
	for master, store := range map[*testserver.RedisServer]string{
		server: "store: {url: " + server.URL, cluster.Nodes[2]: "store: {topology: cluster, url: redis://" + cluster.Addrs[0],
	} {
		quota := s.under("100/month") + store + "}"
		master.Command(t, "config", "set", "maxmemory-policy", "volatile-lru")
		running := serve(t, quota)

		master.Command(t, "config", "set", "maxmemory", "50mb")
		expectIn(t, refusal(t, fileWith(t, quota)), "volatile-lru", "noeviction", "allow_eviction")
		daily := "\nenvoy: {listen: '" + testserver.FreeAddr(t) + "', domains: [{domain: d, descriptors: [{key: k, rate_limit: {unit: day, requests_per_unit: 5}}]}]}"
		expectIn(t, refusal(t, fileWith(t, s.under("100/min")+store+"}"+daily)), "volatile-lru", "noeviction")
		rates := serve(t, s.under("100/min")+store+"}")
		expectIn(t, rates.TryReload(quota).Body, "noeviction")
		rates.Reload(s.under("100/month") + store + ", allow_eviction: true}")

		awaitLog(t, running, "quotas are at risk")
		expect(t, "the gauge", running.Metric("sluice_store_evicts"), 1)
		expectIn(t, running.Admin(http.MethodGet, "/v1/stats", nil, nil), `"evicts":true`)
	}
	server.Command(t, "acl", "setuser", "default", "-info")
	awaitLog(t, serve(t, s.under("100/month")+"store: "+server.URL), "give its user +info")
}

func TestAStoreThatComesBackEmptyIsNoticed(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	server, cluster, postgres := testserver.Redis(t), testserver.RedisCluster(t), testserver.Postgres(t)
	empties := map[string]func(){
		server.URL:   func() { server.Restart(t) },
		postgres.URL: func() { must(connect(t, postgres.URL).Exec(t.Context(), "DROP TABLE sluice_buckets")) },
	}
	snapshots := testserver.Redis(t)
	empties[snapshots.URL] = func() {
		mark := func() string { return snapshots.Command(t, "mget", "sluice:sluice~mark:0") }
		snapshots.Command(t, "save")
		saved := mark()
		testserver.Eventually(t, "it has later writes", func() bool { return mark() != saved })
		snapshots.Restart(t)
	}
	for i, node := range cluster.Nodes {
		empties[fmt.Sprintf("{topology: cluster, prefix: 'p%d:', url: redis://%s}", i, cluster.Addrs[0])] = func() { node.Command(t, "flushall") }
	}
	for store, empty := range empties {
		g := serve(t, newService(t).under("100/month")+"store: "+store)
		expect(t, "resets at first", g.Metric("sluice_store_resets_total"), 0)
		empty()
		awaitLog(t, g, `level=ERROR msg="the store has come back empty`)
		expect(t, "resets", g.Metric("sluice_store_resets_total"), 1)
		g.Kill()
	}
}

func connect(t *testing.T, url string) *pgx.Conn {
	conn := must(pgx.Connect(t.Context(), url))
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

func TestAPublicRoleCannotReachTheTable(t *testing.T) {
	t.Parallel()
	postgres := testserver.Postgres(t)
	conn := connect(t, postgres.URL)
	run := func(sql string) int64 { return must(conn.Exec(t.Context(), sql)).RowsAffected() }
	run(`CREATE ROLE anon; CREATE ROLE app; ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, app`)
	run(string(must(testserver.Sluice("schema", "--table", "by_hand").Output())))
	for _, table := range []string{"sluice_buckets", "by_hand"} {
		g := serve(t, newService(t).under("1/month")+fmt.Sprintf("store: {url: %q, table: %s, timeout: 10s}", postgres.URL, table))
		g.Expect("200·0", "/a")
		expect(t, "rows that anon deletes", run("SET ROLE anon; DELETE FROM "+table), 0)
		run("RESET ROLE")
		g.Expect("429·0", "/a")
	}
	expect(t, "rows that a granted role has", run("SET ROLE app; SELECT FROM by_hand WHERE key LIKE 'quota%'"), 1)
}

func TestAChargeThatMeetsOneDeadMasterIsMadeOnce(t *testing.T) {
	testserver.Long(t)
	const keys = 30
	cluster, decisions := testserver.RedisCluster(t), testserver.FreeAddr(t)
	g := serve(t, fmt.Sprintf("store: {topology: cluster, url: 'redis://%s'}\ndecisions: {listen: %q}\nrules: {quota: {limit: [5000/s, 1000/month]}}", cluster.Addrs[0], decisions))
	charge := func(key, cost int) {
		body := fmt.Sprintf(`{"claims": [{"rule": "quota", "key": "user:%d", "cost": %d}]}`, key, cost)
		must(http.Post("http://"+decisions+"/v1/charge", "application/json", strings.NewReader(body))).Body.Close()
	}
	back := freezing(cluster.Nodes[1])()
	for key := range keys {
		charge(keys+key, 1) // these open the node's breaker
	}
	for key := range keys {
		charge(key, 100)
	}
	back()
	testserver.Eventually(t, "it owes nothing", func() bool { return g.Metric("sluice_quotas_owed") == 0 && g.Metric("sluice_store_up") == 1 })
	for key := range keys {
		expect(t, "used", used(g, fmt.Sprint("user:", key)), 100)
	}
}

package faults

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestAShadowRuleUsesOnlySpareRoom(t *testing.T) {
	testserver.Long(t)
	redis := testserver.LinkedRedis(t)
	redis.Link.SetLatency(20 * time.Millisecond)
	// Several shadow rules fill the queue even where the flood is slow.
	g := serve(t, `
store: {url: "redis://`+redis.PublicAddr()+`"}
rules:
  clients: {key: "header:X-Key", limit: 1/h, on_store_error: deny}
  a: &trial {key: "header:X-Key", limit: 1000000000/h, mode: shadow}
  b: *trial
  c: *trial
routes: {match: /, upstream: UPSTREAM, rules: [clients, a, b, c]}`, nil)
	g.AwaitStore()
	g.Expect("200·0", "/", "X-Key: rude")

	stop := flood(t, g.Addr, 32, func(int) string { return get("/", "X-Key: rude") })
	var others tally
	for i := range 100 {
		others.add(g.Get("/", fmt.Sprint("X-Key: ", i)).Status)
	}
	stop().only(t, "the throttled client", http.StatusTooManyRequests)
	others.only(t, "the other clients", http.StatusOK)
	expect(t, "shadow calls are counted", g.Metric("sluice_decisions_total", `rule="a"`) > 0, true)
	expect(t, "dropped ones are counted too", g.Metric("sluice_shadow_dropped_total") > 0, true)
	expect(t, "errors of the store", g.Metric("sluice_store_errors_total"), 0)
}

func TestAGrantIsNotTakenAgainWhenTheStoreFails(t *testing.T) {
	testserver.Long(t)
	redis := testserver.LinkedRedis(t)
	g := serve(t, `
store: {url: "redis://`+redis.PublicAddr()+`"}
grants: {secret: the secret that signs these grants}
rules: {clients: {limit: 10/3650d}, everyone: {key: global, limit: 100/3650d}}
routes: {match: /, upstream: UPSTREAM, rules: [clients, everyone]}`, nil)
	g.AwaitStore()
	grant := g.Grant("clients", "ip:127.0.0.1", 5)
	g.Expect("200·4", "/", grant)

	var lost atomic.Bool
	redis.Link.SetCutter(func(request, _ []byte) (int, bool) {
		return 0, bytes.Contains(request, []byte("evalsha")) && !lost.Swap(true)
	})
	expect(t, "the status, from the local fallback", g.Get("/", grant).Status, http.StatusOK)
	expect(t, "left for everyone", g.Balance("everyone", "global"), 98)
	expect(t, "left in the client's own bucket", g.Balance("clients", "ip:127.0.0.1"), 10)
	g.Expect("200·2", "/", grant)

	before := g.Metric("sluice_store_errors_total")
	redis.Signal(syscall.SIGSTOP)
	expect(t, "the status, while the store is frozen", g.Get("/", grant).Status, http.StatusOK)
	expect(t, "timeouts waited out", g.Metric("sluice_store_errors_total")-before, 1)
}

func TestSettlementsWaitOutAFrozenStore(t *testing.T) {
	testserver.Long(t)
	const requests = 50
	for name, open := range map[string]func(*testing.T) (url string, freeze, thaw func()){
		"Redis": func(t *testing.T) (string, func(), func()) {
			redis := testserver.Redis(t)
			return redis.URL, func() { redis.Signal(syscall.SIGSTOP) }, func() { redis.Signal(syscall.SIGCONT) }
		},
		"PostgreSQL": func(t *testing.T) (string, func(), func()) {
			postgres := testserver.Postgres(t)
			return postgres.URL, postgres.Freeze, postgres.Thaw
		},
	} {
		test := func(t *testing.T, granted int64) {
			url, freeze, thaw := open(t)
			arrived, finish := make(chan struct{}), make(chan struct{})
			g := serve(t, fmt.Sprintf(`
store: {url: %q}
grants: {secret: the secret that signs these grants}
rules: {tokens: {limit: 100000/3650d, settle_header: X-Cost}}
routes: {match: /, upstream: UPSTREAM, rules: tokens}`, url), func(w http.ResponseWriter, _ *http.Request) {
				arrived <- struct{}{}
				<-finish
				w.Header().Set("X-Cost", "100")
			})
			g.AwaitStore()
			var headers []string
			if granted > 0 {
				headers = append(headers, g.Grant("tokens", "ip:127.0.0.1", int(granted)))
			}
			var answers tally
			var running sync.WaitGroup
			for range requests {
				running.Go(func() { answers.add(g.Get("/", headers...).Status) })
				<-arrived
			}

			freeze()
			// The requests end one by one, so that they meet every stage of the outage.
			for range requests {
				finish <- struct{}{}
				time.Sleep(time.Second / requests)
			}
			running.Wait()
			expect(t, "some settlements are queued", g.Metric("sluice_settlements_queued") > 0, true)
			thaw()
			answers.only(t, "the requests", http.StatusOK)
			g.AwaitStore()
			testserver.Eventually(t, "the queue is empty", func() bool { return g.Metric("sluice_settlements_queued") == 0 })
			charged := func() int64 { return 100_000 - g.Balance("tokens", "ip:127.0.0.1") }
			testserver.Eventually(t, "a grant's debt has reached the bucket", func() bool { return charged() >= 100*requests-granted })
			expect(t, "the tokens charged", charged(), 100*requests-granted)
		}
		t.Run(name, func(t *testing.T) { test(t, 0) })
		t.Run(name+", past the end of a grant", func(t *testing.T) { test(t, 200) })
	}
}

func TestASpentKeyStaysSpentInAnOutage(t *testing.T) {
	testserver.Long(t)
	redis := testserver.Redis(t)
	g := serve(t, `
store: {url: "`+redis.URL+`"}
rules: {clients: {key: "header:X-Key", limit: 3/day}}
routes: {match: /, upstream: UPSTREAM, rules: clients}`, nil)
	g.AwaitStore()
	g.Expect("200·2 200·1 200·0 429·0", "/", "X-Key: refused")
	g.Expect("200·2 200·1 200·0", "/", "X-Key: emptied")
	g.Expect("200·2 200·1 200·0 429·0", "/", "X-Key: forgiven")
	g.Admin(http.MethodPost, "/v1/buckets/reset", map[string]string{"rule": "clients", "key": "header:forgiven"}, nil)

	redis.Kill()
	g.Expect("429·0 429·0", "/", "X-Key: refused")
	g.Expect("429·0", "/", "X-Key: emptied")
	g.Expect("200·2", "/", "X-Key: forgiven")
	g.Expect("200·2", "/", "X-Key: new")

	redis.Restart(t)
	g.AwaitStore()
	g.Expect("200·2", "/", "X-Key: refused")
	redis.Kill()
	g.Expect("200·1", "/", "X-Key: refused")
}

// The gateway's own delays must not pass for a failure of the store.
func TestABusyOrStoppedGatewayDoesNotBlameItsStore(t *testing.T) {
	testserver.Long(t)
	const keys = 500
	strains := []struct {
		name        string
		connections int
		strain      func(*testserver.Gateway)
	}{
		{"busy", 2000, func(*testserver.Gateway) { time.Sleep(3 * time.Second) }},
		{"very busy", 5000, func(*testserver.Gateway) { time.Sleep(3 * time.Second) }},
		{"stopped", 200, func(g *testserver.Gateway) {
			for range 6 {
				time.Sleep(200 * time.Millisecond)
				g.Signal(syscall.SIGSTOP)
				time.Sleep(300 * time.Millisecond)
				g.Signal(syscall.SIGCONT)
			}
		}},
	}
	onEachStore(t, func(t *testing.T, url string) {
		file := withUpstream(t, fmt.Sprintf(`
store: {url: %q}
rules:
  local: {key: "param:id", limit: 1/day}
  deny: {key: "param:id", limit: 1/day, on_store_error: deny}
routes: [{match: "/local/{id}", upstream: UPSTREAM, rules: local}, {match: "/deny/{id}", upstream: UPSTREAM, rules: deny}]`, url), nil)
		path := func(i int) string { return fmt.Sprint([]string{"/local/", "/deny/"}[i%2], i%keys) }
		// Another replica spends the keys, so that those under test know nothing of them.
		spender := testserver.Serve(t, testserver.Sluice(), file)
		spender.AwaitStore()
		for i := range keys {
			spender.Expect("200·0", path(i))
		}
		for _, s := range strains {
			t.Run(s.name, func(t *testing.T) {
				if s.connections > 2000 && !*full {
					t.Skip("a slow machine needs over four timeouts for so many; give -full to run it")
				}
				g := testserver.Serve(t, testserver.Sluice(), file)
				g.AwaitStore()
				stop := flood(t, g.Addr, s.connections, func(i int) string { return get(path(i)) })
				var bystanders tally
				var strained atomic.Bool
				var visiting sync.WaitGroup
				visiting.Go(func() {
					for i := 0; !strained.Load(); i++ {
						bystanders.add(g.Get(fmt.Sprint("/deny/bystander-", s.connections, "-", i)).Status)
					}
				})
				s.strain(g)
				strained.Store(true)
				visiting.Wait()
				stop().only(t, "the spent keys", http.StatusTooManyRequests)
				bystanders.only(t, "the bystanders", http.StatusOK)
			})
		}
	})
}

package customers

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	twoClients = `
trusted_proxies: [127.0.0.1]
identity:
  api_keys:
    clients:
      - {id: acme, key: acme-secret, plan: pro}
      - {id: bob, key: bob-secret, plan: pro, limits: {api: 70/day}}
      - {id: carol, key: carol-secret, limits: {api: 70/day}}
routes: [{match: /, upstream: $UPSTREAM, rules: api}]
`
	oneLimit = twoClients + "rules: {api: {key: [api_key, ip], limit: 100000/day, plans: {pro: 200000/day}}}\n"

	acme, bob, carol = "X-API-Key: acme-secret", "X-API-Key: bob-secret", "X-API-Key: carol-secret"
)

func set(g *testserver.Gateway, key, limit, ttl string) (changed admin.Changed) {
	g.Admin(http.MethodPut, "/v1/overrides", admin.OverrideRequest{Rule: "api", Key: key, Limit: limit, TTL: ttl, Note: "why"}, &changed)
	return changed
}

func remove(g *testserver.Gateway, key string) {
	g.Admin(http.MethodDelete, "/v1/overrides?rule=api&key="+key, nil, nil)
}

func listed(g *testserver.Gateway) string {
	var list admin.Overrides
	g.Admin(http.MethodGet, "/v1/overrides", nil, &list)
	var keys []string
	for _, o := range list.Overrides {
		keys = append(keys, o.Key)
	}
	return strings.Join(keys, " ")
}

func limitOf(g *testserver.Gateway, headers ...string) string {
	return g.Get("/", headers...).Header.Get("X-RateLimit-Limit")
}

func awaitLimit(t *testing.T, gateways []*testserver.Gateway, want string, headers ...string) {
	t.Helper()
	for _, g := range gateways {
		testserver.Eventually(t, "the limit is "+want, func() bool { return limitOf(g, headers...) == want })
	}
}

func awaitLog(t *testing.T, g *testserver.Gateway, want string) {
	t.Helper()
	testserver.Eventually(t, "the log says "+want, func() bool { return strings.Contains(g.Output(), want) })
}

func TestAnOverrideHoldsOnEveryReplica(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		gateways := serve(t, 3, store+oneLimit)
		began := time.Now()
		set(gateways[0], "api_key:acme", "500000/day", "")
		expect(t, "the limit where it was set", limitOf(gateways[0], acme), "500000")
		awaitLimit(t, gateways, "500000", acme)
		t.Logf("it held on all three after %s", time.Since(began))
		awaitLog(t, gateways[0], `msg="override set" rule=api key=api_key:acme limit=500000/day`)
		awaitLog(t, gateways[2], `msg="override in force" rule=api key=api_key:acme`)

		const inside = "X-Forwarded-For: 203.0.113.9"
		set(gateways[1], "ip:203.0.113.0/24", "blocked", "1h")
		for _, g := range gateways {
			testserver.Eventually(t, "the network is blocked", func() bool { return g.Get("/", inside).Status == http.StatusForbidden })
			g.Expect("403", "/", inside, acme)
		}

		ends := set(gateways[2], "api_key:carol", "90000/day", "2s").ExpiresAt
		awaitLog(t, gateways[2], `msg="override ended" rule=api key=api_key:carol`)
		expect(t, "it ended early", time.Now().Before(ends), false)
		awaitLimit(t, gateways, "70", carol)

		for _, g := range gateways {
			g.Kill()
		}
		gateways = serve(t, 3, store+oneLimit)
		awaitLimit(t, gateways, "500000", acme)
		expect(t, "the overrides after a restart", listed(gateways[1]), "api_key:acme ip:203.0.113.0/24")
		gateways[1].Reload(store + strings.ReplaceAll(oneLimit, "$UPSTREAM", "http://"+testserver.FreeAddr(t)))
		expect(t, "the limit after a reload", limitOf(gateways[1], acme), "500000")

		remove(gateways[0], "api_key:acme")
		awaitLimit(t, gateways, "200000", acme)
		awaitLog(t, gateways[0], `msg="override removed" rule=api key=api_key:acme`)
	})
}

func TestOverridesSurviveRedisRestartingEmpty(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t, asDocumented(false)...)
	link := testserver.NewLink(t, redis.Addr)
	cutOff := serve(t, 1, strings.ReplaceAll(onRedis(redis), redis.Addr, link.Addr)+oneLimit)[0]
	gateways := serve(t, 2, onRedis(redis)+oneLimit)
	set(gateways[0], "api_key:acme", "500000/day", "")
	set(gateways[0], "api_key:bob", "600000/day", "")
	testserver.Eventually(t, "the third has both", func() bool { return listed(cutOff) == "api_key:acme api_key:bob" })

	// This replica misses the removal, and then meets a store that knows nothing of it.
	link.Unplug()
	remove(gateways[1], "api_key:bob")
	redis.Restart(t)
	link.Plug(t)
	for _, g := range append(gateways, cutOff) {
		testserver.Eventually(t, "the removal holds", func() bool { return listed(g) == "api_key:acme" })
	}
	newcomer := serve(t, 1, onRedis(redis)+oneLimit)
	awaitLimit(t, newcomer, "500000", acme)
	expect(t, "what a new replica finds", listed(newcomer[0]), "api_key:acme")
}

func TestOperatorsWhoWriteAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		gateways := serve(t, 3, store+oneLimit)
		const each = 30
		var writing sync.WaitGroup
		for i, g := range gateways {
			writing.Go(func() {
				for n := range each {
					answer := g.TryAdmin(http.MethodPut, "/v1/overrides", admin.OverrideRequest{Rule: "api", Key: fmt.Sprintf("ip:10.0.%d.%d", i, n), Limit: "1/s"})
					expect(t, answer.Body, answer.Status, http.StatusOK)
				}
			})
		}
		writing.Wait()
		for _, g := range gateways {
			testserver.Eventually(t, "all are listed", func() bool { return len(strings.Fields(listed(g))) == 3*each })
		}
	})
}

func TestTheOrderOfPrecedence(t *testing.T) {
	t.Parallel()
	g := serve(t, 1, twoClients+`
rules:
  api: {key: [api_key, ip], limit: [50/day, 1000/month], plans: {pro: [60/day, 2000/month]}, overrides: {"api_key:carol": 80/day}}
`)[0]
	expect(t, "the limits", fmt.Sprintln(limitOf(g), limitOf(g, acme), limitOf(g, bob), limitOf(g, carol)), "50 60 70 80\n")
	expectIn(t, set(g, "api_key:bob", "90/day", "").Limits[""], "90 per 1d", "2000 per month")
	expect(t, "it is shared", set(g, "carol-secret", "95/day", "").Shared, false)
	expect(t, "the limits under overrides", fmt.Sprintln(limitOf(g, acme), limitOf(g, bob), limitOf(g, carol)), "60 90 95\n")
	expect(t, "the log has a secret", strings.Contains(g.Output(), "carol-secret"), false)
}

func TestSettingAndRemovingCreatesNoTokens(t *testing.T) {
	t.Parallel()
	for _, onChange := range []string{"proportional", "additive", "reset", "as_is"} {
		for _, limits := range [][2]string{{"4/30d", "1000/30d"}, {"4/30d", "1000/300d"}, {"4/30d interval", "1000/30d"}} {
			t.Run(fmt.Sprint(onChange, limits), func(t *testing.T) {
				t.Parallel()
				g := serve(t, 1, twoClients+fmt.Sprintf("rules: {api: {key: api_key, limit: 1/day, plans: {pro: %s}, on_change: %s}}", limits[0], onChange))[0]
				g.Expect("200·3 200·2 200·1 200·0", "/", acme)
				// Each time, the override goes on from what the key has spent.
				for _, served := range []string{"200·995", "200·994", "200·993"} {
					set(g, "api_key:acme", limits[1], "")
					g.Expect(served, "/", acme)
					remove(g, "api_key:acme")
					g.Expect("429·0", "/", acme)
				}
			})
		}
	}
}

func TestAnOverrideSaysWhatItDoesNotDo(t *testing.T) {
	t.Parallel()
	g := serve(t, 1, twoClients+`rules: {api: {key: [api_key, ip], limit: 1/day, ban: 1h, overrides: {"ip:203.0.113.9": blocked}}}`)[0]
	g.Admin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "api", "key": "acme", "tokens": 5000}, nil)
	expect(t, "the warnings", fmt.Sprint(set(g, "acme", "20/day", "").Warnings), "[]")
	g.Expect("200·5019", "/", acme)
	g.Expect("200·0 429·0", "/")
	expectIn(t, fmt.Sprint(set(g, "127.0.0.1", "20/day", "").Warnings), "stays banned")

	set(g, "203.0.113.0/24", "50/day", "")
	g.Expect("200·49", "/", "X-Forwarded-For: 203.0.113.8")
	g.Expect("403", "/", "X-Forwarded-For: 203.0.113.9")
	g.Expect("403", "/", "X-Forwarded-For: 203.0.113.9", bob)
	set(g, "203.0.113.9", "50/day", "")
	g.Expect("200·49", "/", "X-Forwarded-For: 203.0.113.9")
}

func TestABadOverrideIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	g := serve(t, 1, oneLimit+`
envoy:
  listen: 127.0.0.1:0
  domains: [{domain: edge, descriptors: [{key: user, rate_limit: {unit: minute, requests_per_unit: 5}}]}]
`)[0]
	for cause, o := range map[string]admin.OverrideRequest{
		`"apo"`:                  {Rule: "apo", Key: "api_key:acme", Limit: "5/s"},
		"no client has this id":  {Rule: "api", Key: "api_key:acne", Limit: "5/s"},
		"type a key with its":    {Rule: "api", Key: "nobody", Limit: "5/s"},
		"no request has this":    {Rule: "api", Key: "user:acme", Limit: "5/s"},
		"fortnight":              {Rule: "api", Key: "api_key:acme", Limit: "5/fortnight"},
		"limit must be text":     {Rule: "api", Key: "api_key:acme", Limit: 5},
		"of the other kind":      {Rule: "api", Key: "api_key:acme", Limit: "5 in flight"},
		"ttl must be":            {Rule: "api", Key: "api_key:acme", Limit: "5/s", TTL: "1ms"},
		"and its note":           {Rule: "api", Key: "api_key:acme", Limit: "5/s", Note: strings.Repeat("n", 201)},
		"which takes no overrid": {Rule: "edge.user", Key: "user:acme", Limit: "5/s"},
	} {
		answer := g.TryAdmin(http.MethodPut, "/v1/overrides", o)
		expect(t, cause, answer.Status/100, 4)
		expectIn(t, strings.ReplaceAll(answer.Body, `\"`, `"`), cause)
	}
	expect(t, "removing none", g.TryAdmin(http.MethodDelete, "/v1/overrides?rule=api&key=api_key:acme", nil).Status, http.StatusNotFound)
	expect(t, "the overrides", listed(g), "")
	expectIn(t, g.Admin(http.MethodPost, "/v1/callers", map[string]string{"query": "acme"}, nil), `"key":"api_key:acme","plan":"pro"`)
}

func TestTheAdminAPIRefusesACapitalMAlone(t *testing.T) {
	t.Parallel()
	g := serve(t, 1, "grants: {secret: "+strings.Repeat("s", 32)+"}\nrules: {api: {limit: 5/h}}\nroutes: [{match: /, upstream: $UPSTREAM, rules: api}]")[0]
	const key = "ip:192.0.2.1"
	override := func(limit, ttl string) string {
		return g.TryAdmin(http.MethodPut, "/v1/overrides", admin.OverrideRequest{Rule: "api", Key: key, Limit: limit, TTL: ttl}).Body
	}
	expectIn(t, override("9/1M", ""), `"status":400`, "month for a month, or 1m")
	expectIn(t, override("9/h", "1M"), `"status":400`, "30d for a month, or 1m")
	grant := g.TryAdmin(http.MethodPost, "/v1/grants", map[string]any{"rule": "api", "key": key, "tokens": 1, "ttl": "2 M"})
	expectIn(t, grant.Body, `"status":400`, "30d for a month, or 1m")
	expect(t, "the overrides", listed(g), "")
	expectIn(t, override("9/MIN", "1H30M"), "expires_at")
}

package customers

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestAReplicaThatHasNotSeenAClientDoesItNoHarm(t *testing.T) {
	t.Parallel()
	service, decisions := newAccounts(t), testserver.FreeAddr(t)
	file := onRedis(testserver.Redis(t, asDocumented(false)...)) + service.identity() + `
rules:
  api: {key: api_key, limit: 10/h}
  quota: {key: api_key, limit: 20/month, plans: {pro: 30/month}}
  billed: {key: api_key, limit: 20/month from billing}
routes:
  - {match: /billed, upstream: $UPSTREAM, rules: billed}
  - {match: /, upstream: $UPSTREAM, rules: [api, quota]}
`
	seen, other := serve(t, 1, file+"decisions: {listen: '"+decisions+"'}")[0], serve(t, 1, file)[0]
	key := service.issue("acme-secret", `{"id": "acme", "plan": "pro", "limits": {"api": ["100/h", "3/day"], "quota": "50/month"}}`)
	seen.Expect("200·2 200·1 200·0 429·0", "/", key)

	peek := must(http.Post("http://"+decisions+"/v1/peek", "", strings.NewReader(`{"claims": [{"rule": "api", "key": "api_key:acme"}]}`)))
	defer peek.Body.Close()
	expectIn(t, string(must(io.ReadAll(peek.Body))), `"allowed":false`)
	seen.Expect("429·0", "/", key)

	expect(t, "the warnings", fmt.Sprint(set(other, "api_key:acme", "200/h", "").Warnings), "[]")
	awaitLog(t, seen, "override in force")
	seen.Expect("429·0", "/", key)
	expect(t, "its own quota", other.Balance("quota", "api_key:acme"), 47)
	credit := other.TryAdmin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "billed", "key": "api_key:acme", "tokens": 1})
	expect(t, "a credit", credit.Status, http.StatusOK)
	expect(t, "the credited quota", seen.Balance("billed", "api_key:acme"), 21)

	service.issue("live-secret", `{"id": "live"}`)
	service.down.Store(true)
	for _, g := range []*testserver.Gateway{seen, other} {
		refused := g.TryAdmin(http.MethodPut, "/v1/overrides", admin.OverrideRequest{Rule: "api", Key: "api_key:live-secret", Limit: "1/s"})
		expectIn(t, refused.Body, "has not seen the client")
		expect(t, "the secret is repeated", strings.Contains(refused.Body+g.Output(), "live-secret"), false)
	}
	other.Admin(http.MethodPut, "/v1/overrides", admin.OverrideRequest{Rule: "api", Key: "api_key:live", Limit: "1/s", Force: true}, nil)
	expect(t, "the overrides", listed(other), "api_key:acme api_key:live")
}

func TestEveryReplicaKnowsAClientAfterItsFirstRequest(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		service := newAccounts(t)
		gateways := serve(t, 2, store+service.identity()+`
rules:
  api: {key: api_key, limit: 10/h}
  billed: {key: api_key, limit: 20/month from billing, plans: {pro: 100/month from billing}}
routes: [{match: /billed, upstream: $UPSTREAM, rules: billed}, {match: /, upstream: $UPSTREAM, rules: api}]
`)
		key := service.issue("acme-secret", `{"id": "acme", "plan": "pro", "billing_start": "2026-01-02", "limits": {"api": "3/day"}}`)
		gateways[0].Expect("200·2", "/", key)
		expect(t, "its own limit", gateways[1].Balance("api", "api_key:acme"), 2)
		expect(t, "its plan's quota, which it has not used", gateways[1].Balance("billed", "api_key:acme"), 100)
		expect(t, "the lookups", service.asked.Load(), 1)
	})
}

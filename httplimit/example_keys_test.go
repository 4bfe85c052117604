package httplimit_test

import (
	"fmt"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
)

// Each layer has its own rule, and a request spends from all of them or from none.
func ExampleTenant() {
	rule := func(name, limit string, key httplimit.Key) httplimit.Rule {
		limiter, _ := sluice.NewLimiter(sluice.Config{Name: name, Policy: sluice.MustParsePolicy(limit)})
		return httplimit.Rule{Limiter: limiter, Key: key}
	}
	limit, _ := httplimit.New(httplimit.Config{
		Identify: func(*http.Request) httplimit.Identity {
			return httplimit.Identity{APIKey: "ci", Tenant: "acme", Claims: map[string]string{"team": "web"}}
		},
		Rules: []httplimit.Rule{
			rule("per-key", "10/day", httplimit.APIKey()),
			rule("per-team", "50/day", httplimit.Claim("team")),
			rule("per-tenant", "100/day", httplimit.Tenant()),
			rule("everyone", "5000/day", httplimit.Global()),
		},
		ObserveRule: func(e httplimit.RuleEvent) { fmt.Println(e.Key, e.Decision.Remaining()) },
	})
	try(limit.Wrap(api), "/", "")
	// Output:
	// api_key:ci 9
	// claim:web 49
	// tenant:acme 99
	// global 4999
	// 200 9
}

// Use what the client writes only if a proxy before you has verified it.
func ExampleHeader() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{
		Limiter: limiter,
		Key:     httplimit.FirstOf(httplimit.Header("X-Account"), httplimit.Query("account"), httplimit.Cookie("account")),
	}}})
	try(limit.Wrap(api), "/", "", "X-Account: 7")
	try(limit.Wrap(api), "/", "", "X-Account: 7")
	try(limit.Wrap(api), "/?account=8", "")
	try(limit.Wrap(api), "/", "")
	// Output:
	// 200 99
	// 200 98
	// 200 99
	// 403
}

func ExampleHeaderCost() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter, Cost: httplimit.HeaderCost("X-Rows")}}})
	try(limit.Wrap(api), "/", "", "X-Rows: 30")
	try(limit.Wrap(api), "/", "", "X-Rows: many")
	// Output:
	// 200 70
	// 400
}

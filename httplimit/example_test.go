package httplimit_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
)

// try sends one request, and prints its status and the tokens that remain.
func try(h http.Handler, target, body string, headers ...string) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, target, strings.NewReader(body))
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Set(name, value)
	}
	h.ServeHTTP(w, r)
	fmt.Println(strings.TrimSpace(fmt.Sprint(w.Code, " ", w.Header().Get("X-RateLimit-Remaining"))))
}

var api = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

func Example() {
	limiter, err := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("2/min")})
	if err != nil {
		log.Fatal(err)
	}
	limit, err := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter}}})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/api/", limit.Wrap(api))

	for range 3 {
		try(mux, "/api/books", "")
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleProxies() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("5/h")})
	limit, _ := httplimit.New(httplimit.Config{
		Rules:   []httplimit.Rule{{Limiter: limiter, Exempt: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}}},
		Proxies: httplimit.Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}},
	})
	try(limit.Wrap(api), "/", "", "X-Forwarded-For: 203.0.113.9")
	try(limit.Wrap(api), "/", "", "X-Forwarded-For: 198.51.100.1, 203.0.113.9")
	try(limit.Wrap(api), "/", "", "X-Forwarded-For: 198.51.100.1")
	// Output:
	// 200 4
	// 200 3
	// 200
}

func ExampleIdentity() {
	sessions := map[string]httplimit.Identity{
		"s1": {User: "ann"},
		"s2": {User: "ben", Plan: "pro"},
		"s3": {User: "ops", Plan: "pro"},
	}
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/h")})
	limit, _ := httplimit.New(httplimit.Config{
		Identify: func(r *http.Request) httplimit.Identity { return sessions[r.Header.Get("Session")] },
		Rules: []httplimit.Rule{{
			Limiter:   limiter,
			Key:       httplimit.FirstOf(httplimit.User(), httplimit.ClientIP()),
			Plans:     map[string]sluice.Policy{"anonymous": sluice.MustParsePolicy("10/h"), "pro": sluice.MustParsePolicy("1000/h")},
			Overrides: map[string]sluice.Policy{"user:ops": sluice.Unlimited()},
		}},
	})
	for _, session := range []string{"invented", "s1", "s2", "s3"} {
		try(limit.Wrap(api), "/", "", "Session: "+session)
	}
	// Output:
	// 200 9
	// 200 99
	// 200 999
	// 200
}

func ExampleAllOf() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("5/h")})
	region := httplimit.KeyFunc("region", func(*http.Request) string { return "eu" })
	limit, _ := httplimit.New(httplimit.Config{
		Rules:       []httplimit.Rule{{Limiter: limiter, Key: httplimit.AllOf(region, httplimit.Route(), httplimit.Param("id"))}},
		ObserveRule: func(e httplimit.RuleEvent) { fmt.Println(e.Key) },
	})
	mux := http.NewServeMux()
	mux.Handle("/books/{id}", limit.Wrap(api))
	try(mux, "/books/42", "")
	// Output:
	// region:eu + route:/books/{id} + param:42
	// 200 4
}

func ExampleJSONArrayCost() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/h")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter, Cost: httplimit.JSONArrayCost("/rows")}}})
	try(limit.Wrap(api), "/import", `{"rows": [1, 2, 3]}`)
	try(limit.Wrap(api), "/import", `{}`)
	// Output:
	// 200 97
	// 400
}

func ExampleCostFunc() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/h")})
	perID := httplimit.CostFunc(func(r *http.Request) (int64, error) { return int64(len(r.URL.Query()["id"])), nil })
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter, Cost: perID}}})
	try(limit.Wrap(api), "/books?id=1&id=2", "")
	// Output: 200 98
}

func ExampleRule_settleHeader() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("1000/day")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{
		{Limiter: limiter, Cost: httplimit.FixedCost(400), SettleHeader: "X-Tokens-Used"},
	}})
	try(limit.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Tokens-Used", "120")
	})), "/complete", "")
	// Output: 200 880
}

func ExampleRule_refundOn() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("5/15m")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{
		{Limiter: limiter, RefundOn: func(status int) bool { return status < 300 }},
	}})
	login := limit.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if password, _ := io.ReadAll(r.Body); string(password) != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	try(login, "/login", "right")
	try(login, "/login", "wrong")
	// Output:
	// 200 5
	// 401 4
}

func ExampleRule_maxWait() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("1/10ms")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter, MaxWait: time.Second}}})
	for range 3 {
		try(limit.Wrap(api), "/", "") // held for its token, not refused
	}
	// Output:
	// 200 0
	// 200 0
	// 200 0
}

func ExampleRule_shadow() {
	trial, _ := sluice.NewLimiter(sluice.Config{Name: "trial", Policy: sluice.MustParsePolicy("1/h")})
	limit, _ := httplimit.New(httplimit.Config{
		Rules: []httplimit.Rule{{Limiter: trial, Shadow: true}},
		ObserveRule: func(e httplimit.RuleEvent) {
			if !e.Decision.Allowed() {
				fmt.Println(e.Rule, "would refuse", e.Key)
			}
		},
	})
	try(limit.Wrap(api), "/", "")
	try(limit.Wrap(api), "/", "")
	// Output:
	// 200
	// trial would refuse ip:192.0.2.1
	// 200
}

func ExampleGrants() {
	grants, _ := httplimit.NewGrants([]byte("a secret of thirty-two bytes, or more"))
	limiter, _ := sluice.NewLimiter(sluice.Config{Name: "api", Policy: sluice.MustParsePolicy("2/min")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter}}, Grants: grants})

	grant, _, _ := grants.Issue("api", "ip:192.0.2.1", 500, time.Hour)
	try(limit.Wrap(api), "/", "", httplimit.GrantHeader+": "+grant)
	try(limit.Wrap(api), "/", "")
	// Output:
	// 200 499
	// 200 1
}

func ExampleDecisionFrom() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("5/h")})
	limit, _ := httplimit.New(httplimit.Config{Rules: []httplimit.Rule{{Limiter: limiter, Headers: httplimit.NoHeaders}}})
	try(limit.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if d, ok := httplimit.DecisionFrom(r.Context()); ok {
			fmt.Println(d.Remaining(), "left")
		}
	})), "/", "")
	// Output:
	// 4 left
	// 200
}

func ExampleTransport() {
	provider := httptest.NewServer(api)
	defer provider.Close()

	quota, _ := sluice.NewLimiter(sluice.Config{Name: "provider", Policy: sluice.MustParsePolicy("1/day")})
	client := &http.Client{Transport: &httplimit.Transport{Limiter: quota}}
	for range 2 {
		response, err := client.Get(provider.URL)
		if spent, ok := errors.AsType[*httplimit.QuotaError](err); ok {
			fmt.Println("not sent; try in", spent.Wait.Round(time.Hour))
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
		fmt.Println(response.Status)
	}
	// Output:
	// 200 OK
	// not sent; try in 24h0m0s
}

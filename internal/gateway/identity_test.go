package gateway_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/testserver"
)

const (
	signingSecret = "a-signing-secret-of-at-least-32-bytes"
	aliceKey      = "X-API-Key: key-of-alice"
	bobKey        = "X-API-Key: key-of-bob"
)

var identities = fmt.Sprintf(`
identity:
  api_keys:
    clients:
      - {id: alice, key_sha256: %x, plan: Free, tenant: acme}
      - {id: bob, key: key-of-bob, plan: pro}
  jwt: {secret: %s, audience: shelf, claims: {tenant: org.id}}
grants: {secret: %[2]s}
`, sha256.Sum256([]byte("key-of-alice")), signingSecret)

func bearer(claims jwt.MapClaims) string {
	if claims["aud"] == nil {
		claims["aud"] = "shelf"
	}
	claims["exp"] = time.Now().Add(time.Hour).Unix()
	return "Authorization: Bearer " + must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(signingSecret)))
}

func grant(rule, key string, tokens int64) string {
	text, _, err := must(httplimit.NewGrants([]byte(signingSecret))).Issue(rule, key, tokens, time.Hour)
	return "Sluice-Grant: " + must(text, err)
}

func TestAnInventedKeyEarnsNoBucket(t *testing.T) {
	s := open(t, identities+oneRule(`{key: [api_key, ip], limit: 3/min}`), nil)
	for _, want := range []string{"200·2", "200·1", "200·0"} {
		s.expect(want, "/", "X-API-Key: "+rand.Text())
	}
	s.expect("429·0", "/", "X-API-Key: "+rand.Text()).says(`"scope":"ip"`)
	s.expect("200·2 200·1 200·0 429·0", "/", aliceKey).says(`"scope":"api_key"`)
}

func TestARejectedTokenGets401(t *testing.T) {
	foreign := bearer(jwt.MapClaims{"sub": "alice", "aud": "another"})
	s := open(t, identities+oneRule(`{key: user, limit: 3/min}`), nil)
	s.expect("401", "/", foreign).has(`WWW-Authenticate: Bearer error="invalid_token"`)
	s.expect("403", "/").has("WWW-Authenticate:")
	s.expect("403", "/", bearer(jwt.MapClaims{"sub": " "}))
	open(t, identities+oneRule(`{key: user, limit: 3/min, on_missing_key: 403}`), nil).expect("403", "/", foreign)
	open(t, identities+oneRule(`{key: [user, ip], limit: 1/min}`), nil).expect("200·0 429·0", "/", foreign).says(`"scope":"ip"`)
}

func TestUsersShareTheirTenantsLimit(t *testing.T) {
	s := open(t, identities+`
rules: {user: {key: [user, api_key], limit: 3/min}, tenant: {key: tenant, limit: 4/min}, team: {key: "claim:team", limit: 1/min}}
routes: [{match: /team, upstream: UPSTREAM, rules: team}, {match: /, upstream: UPSTREAM, rules: [user, tenant]}]
`, nil)
	s.expect("200·2 200·1", "/", bearer(jwt.MapClaims{"sub": "ann", "org.id": "acme"}))
	s.expect("200·1 200·0 429·0", "/", bearer(jwt.MapClaims{"sub": "ben", "org.id": "acme"})).says(`"scope":"tenant"`)
	s.expect("429·0", "/", aliceKey).says(`"scope":"tenant"`)
	s.expect("200·0 429·0", "/team", bearer(jwt.MapClaims{"team": 9007199254740993}))
	s.expect("200·0", "/team", bearer(jwt.MapClaims{"team": 9007199254740992}))
}

func TestPlansAndOverrides(t *testing.T) {
	s := open(t, identities+oneRule(`
    key: [user, api_key, "header:X-Key", ip]
    limit: 5/min
    plans: {anonymous: 1/min, free: 2/min, pro: 1000/day, internal: unlimited}
    overrides: {"api_key:bob": 7/min, "header:vip": 9/min, "user:root": unlimited}`), nil)
	s.expect("200·0 429·0", "/")
	s.expect("200·1", "/", aliceKey)
	s.expect("200·6", "/", bobKey)
	s.expect("200·8", "/", "X-Key: vip")
	s.expect("200·4", "/", bearer(jwt.MapClaims{"sub": "ann", "plan": "unlisted"}))
	s.expect("200 200", "/", bearer(jwt.MapClaims{"sub": "ann", "plan": "internal"})).has(noLimitHeaders...)
	s.expect("200 200", "/", bearer(jwt.MapClaims{"sub": "root", "plan": "free"}))

	free, pro := bearer(jwt.MapClaims{"sub": "ben", "plan": "free"}), bearer(jwt.MapClaims{"sub": "ben", "plan": "pro"})
	s.expect("200·1 200·0 429·0", "/", free)
	s.expect("200·999", "/", pro)
	s.expect("429·0", "/", free)
}

func checkPassword(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/good" {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

const failedLogins = `{limit: 5/15m, refund_on: [2xx]}`

func TestOnlyFailedLoginsCount(t *testing.T) {
	s := open(t, oneRule(failedLogins), checkPassword)
	s.expect(strings.TrimSpace(strings.Repeat("200·5 ", 100)), "/good")
	s.expect("401·4 401·3 401·2 401·1 401·0 429·0", "/bad")

	parallel := open(t, oneRule(failedLogins), checkPassword)
	statuses(50, func(int) answer { return parallel.get("/bad") })
	parallel.upstreamSaw(5)
}

func TestARefundLeavesCreditStanding(t *testing.T) {
	s := open(t, oneRule(failedLogins), checkPassword)
	bucket := must(sluice.NewLimiter(sluice.Config{Name: "r", Policy: sluice.MustParsePolicy("5/15m"), Store: s.store}))
	must(bucket.Credit(t.Context(), "ip:127.0.0.1", 500))
	s.expect("200·504", "/good")
}

func TestTheUpstreamSettlesTheRealCost(t *testing.T) {
	costs := make(chan string)
	s := open(t, oneRule(`{limit: 1000/day, cost: 400, settle_header: X-Cost}`), func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Cost", <-costs)
	})
	answers := make(chan answer)
	for range 5 {
		go func() { answers <- s.get("/") }()
	}
	for range 3 {
		(<-answers).is(429)
	}
	costs <- "100"
	(<-answers).is(200).has("X-Cost:", "X-RateLimit-Remaining: 500")
	costs <- "700"
	(<-answers).is(200).has("X-Cost:", "X-RateLimit-Remaining: 200")
	s.expect("429·200", "/")
}

func TestOnlyTheUpstreamsOwnAnswerRefunds(t *testing.T) {
	arrived := make(chan struct{}, 1)
	s := open(t, fmt.Sprintf(`
rules: {r: {limit: 1000/day, cost: 100, settle_header: X-Cost, refund_on: 5xx}}
default_rules: r
routes: [{match: /down, upstream: "http://%s"}, {match: /slow, upstream: UPSTREAM, timeout: 50ms}, {match: /, upstream: UPSTREAM}]
`, testserver.FreeAddr(t)), func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/nonsense":
			w.Header().Set("X-Cost", "-5")
		case "/hang":
			arrived <- struct{}{}
			fallthrough
		default:
			<-r.Context().Done()
		}
	})
	s.expect("502·1000", "/down")
	s.expect("500·1000", "/error")
	s.expect("200·900", "/nonsense").has("X-Cost:")

	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		<-arrived
		hangUp()
	}()
	if response, err := http.DefaultClient.Do(s.request("/hang", "").WithContext(ctx)); err == nil {
		response.Body.Close()
		t.Fatal("a request that was hung up got an answer")
	}
	s.expect("504·700", "/slow")
}

func TestCostFromTheRequest(t *testing.T) {
	s := open(t, `
rules: {r: {limit: 1000/day, cost: {json_array: /rows}}}
routes: [{match: /header, upstream: UPSTREAM, rules: {rule: r, cost: {header: X-Rows}}}, {match: /, upstream: UPSTREAM, rules: r}]
`, func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%s", must(io.ReadAll(r.Body))) })
	rows := `{"rows": [` + strings.Repeat(`{"a": [1, 2]}, `, 499) + `null]}`
	s.send("POST /", rows).is(200).has("X-RateLimit-Remaining: 500").says(rows)
	s.send("POST /", "\uFEFF"+`{"rows": []}`).is(200).has("X-RateLimit-Remaining: 499")
	s.send("POST /", `{"rows": [1], "ROWS": [1, 2, 3], "rows": []}`).is(200).has("X-RateLimit-Remaining: 496")
	for _, body := range []string{"", `{"rows": 5}`, `{"rows": [1]} x`, `[1]`, `{"rows": [1`, strings.Repeat("[", 1<<19)} {
		s.send("POST /", body).is(400)
	}
	s.send("POST /", `{"rows": [], "pad": "`+strings.Repeat("x", 1<<20)+`"}`).is(413)
	s.expect("200·490", "/header", "X-Rows: 6")
	s.expect("200·489", "/header", "X-Rows: 0")
	for _, value := range []string{"", "-1", "1.5", "many", "99999999999999999999"} {
		s.expect("400", "/header", "X-Rows: "+value)
	}
}

func TestGrantsOnOneGateway(t *testing.T) {
	s := open(t, identities+`
rules: {r: {key: api_key, limit: 4/min, cost: 2, refund_on: 401}, tight: {key: global, limit: 1/min}}
routes: [{match: /tight, upstream: UPSTREAM, rules: [r, tight]}, {match: /, upstream: UPSTREAM, rules: r}]
`, checkPassword)
	seven := grant("r", "api_key:alice", 7)
	s.expect("200·5", "/good", aliceKey, seven).has(`RateLimit-Policy: "r.grant";q=7`)
	s.expect("401·5", "/bad", aliceKey, seven)
	s.expect("401·0 429·0 429·0", "/tight", aliceKey, seven)
	// The last token of the grant does not cover the cost, so the bucket pays.
	s.expect("200·3 200·1 200·2 200·0 429·0", "/good", aliceKey, seven).has(`RateLimit-Policy: "r";q=4;w=60`)

	forged := seven[:len(seven)-8] + "AAAAAAAA"
	for _, ignored := range []string{forged, grant("tight", "api_key:alice", 9), grant("r", "api_key:bob", 9), "Sluice-Grant: sg1."} {
		s.expect("429·0", "/good", aliceKey, ignored)
	}
}

func TestAShadowRuleNeverAffectsARequest(t *testing.T) {
	var mu sync.Mutex
	var bodies []int
	s := open(t, `
rules:
  enforced: {limit: 10/min}
  tight: {limit: 2/min, mode: shadow, max_wait: 1m}
  keyless: {key: "header:X-Key", limit: 1/min, mode: shadow}
  costly: {limit: 1/min, cost: {json_array: ""}, mode: shadow}
routes: {match: /, upstream: UPSTREAM, rules: [tight, keyless, costly, enforced]}
`, func(_ http.ResponseWriter, r *http.Request) {
		size := len(must(io.ReadAll(r.Body)))
		mu.Lock()
		defer mu.Unlock()
		bodies = append(bodies, size)
	})
	s.expect("200·9 200·8 200·7 200·6 200·5", "/").has(`RateLimit-Policy: "enforced";q=10;w=60`)
	response := must(http.Post(s.url, "text/plain", io.LimitReader(rand.Reader, 3<<20)))
	response.Body.Close()
	mu.Lock()
	defer mu.Unlock()
	if response.StatusCode != http.StatusOK || bodies[5] != 3<<20 {
		t.Errorf("a large body got %d, and the upstream read %v", response.StatusCode, bodies)
	}
}

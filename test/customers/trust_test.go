package customers

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func tokenOf(issuer string, claims jwt.MapClaims) string {
	claims["iss"], claims["exp"] = issuer, time.Now().Add(time.Hour).Unix()
	return "Authorization: Bearer " + must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(keySecret)))
}

func TestTwoUsersWithOneIDHaveTwoBuckets(t *testing.T) {
	t.Parallel()
	gateways := serve(t, 2, onRedis(testserver.Redis(t, asDocumented(false)...))+strings.ReplaceAll(`
usage_path: /usage
identity:
  api_keys: {clients: [{id: ann, key: key-of-ann, tenant: "42"}]}
  jwt:
    - {secret: SECRET, issuer: own}
    - {secret: SECRET, issuer: partner, name: partner}
    - {secret: SECRET, issuer: old, shares_users: true}
rules:
  user: {key: user, limit: 5/month, overrides: {"user@partner:7": 9/month}}
  tenant: {key: tenant, limit: 5/month}
  claim: {key: ["claim:org", "claim:sub"], limit: 5/month, shares_keys: false, overrides: {"claim.sub:7": 9/month}}
  header: {key: ["header:X-Org", "header:X-User"], limit: 5/month, shares_keys: false, overrides: {"header.X-User:7": 9/month}}
  shared: {key: ["header:X-Org", "header:X-User"], limit: 5/month, shares_keys: true}
routes:
  - {match: /user, rules: user, upstream: $UPSTREAM}
  - {match: /tenant, rules: tenant, upstream: $UPSTREAM}
  - {match: /claim, rules: claim, upstream: $UPSTREAM}
  - {match: /header, rules: header, upstream: $UPSTREAM}
  - {match: /shared, rules: shared, upstream: $UPSTREAM}
`, "SECRET", keySecret))
	user := func(issuer, id string) string { return tokenOf(issuer, jwt.MapClaims{"sub": id, "tenant": id}) }
	for i, c := range [][3]string{
		{"200·4 200·3", "/user", user("own", "42")}, {"200·4", "/user", user("partner", "42")}, {"200·2", "/user", user("old", "42")},
		{"200·8", "/user", user("partner", "7")}, {"200·4", "/user", user("own", "7")},
		{"200·4", "/tenant", user("own", "42")}, {"200·4", "/tenant", user("partner", "42")}, {"200·3", "/tenant", "X-API-Key: key-of-ann"},
		{"200·4 200·3", "/claim", tokenOf("own", jwt.MapClaims{"org": "42"})}, {"200·4", "/claim", user("own", "42")},
		{"200·4", "/claim", user("partner", "42")}, {"200·8", "/claim", user("own", "7")},
		{"200·4", "/header", "X-Org: 42"}, {"200·4 200·3", "/header", "X-User: 42"}, {"200·8", "/header", "X-User: 7"},
		{"200·4", "/shared", "X-Org: 42"}, {"200·3", "/shared", "X-User: 42"},
	} {
		gateways[i%2].Expect(c[0], c[1], c[2])
	}
	g := gateways[0]
	expectIn(t, g.Get("/usage", user("partner", "42")).Body, `"rule":"user","limits":[{"name":"month","capacity":5,"used":1,`)
	for key, want := range map[string]int64{"user user:42": 2, "user user@partner:42": 4, "claim claim.sub@partner:42": 4, "header header.x-user:42": 3} {
		rule, key, _ := strings.Cut(key, " ")
		expect(t, "the balance of "+key, g.Balance(rule, key), want)
	}
	expectIn(t, g.Admin(http.MethodPost, "/v1/callers", map[string]any{"query": "42"}, nil), `"user:42"`, `"user@partner:42"`, `"claim.sub:42"`)
}

func TestTheUpstreamCanTellTwoUsersWithOneIDApart(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Sluice-User"), "|", r.Header.Get("Sluice-Tenant"))
	}))
	t.Cleanup(upstream.Close)
	g := serve(t, 1, strings.ReplaceAll(`
identity:
  forward_headers: true
  api_keys: {clients: [{id: ann, key: key-of-ann, tenant: acme}]}
  jwt:
    - {secret: SECRET, issuer: own}
    - {secret: SECRET, issuer: partner, name: partner}
    - {secret: SECRET, issuer: old, shares_users: true}
routes: [{match: /, upstream: "`+upstream.URL+`"}]`, "SECRET", keySecret))[0]
	for _, c := range []struct{ issuer, user, tenant, want string }{
		{"own", "42", "7", "42|7"},
		{"old", "42", "7", "42|7"},
		{"partner", "42", "7", "user@partner:42|tenant@partner:7"},
		{"partner", "42", "", "user@partner:42|acme"}, // the API key's tenant is no provider's
		{"own", "user@example.org", "7", "user@example.org|7"},
		{"own", "user@partner:42", "tenant@partner:7", "|"},
	} {
		token := tokenOf(c.issuer, jwt.MapClaims{"sub": c.user, "tenant": c.tenant})
		expect(t, fmt.Sprint("what the upstream is told of ", c), g.Get("/", token, "X-API-Key: key-of-ann").Body, c.want)
	}
}

func TestEnvoysAPIKeyIsAClientOrIsHashed(t *testing.T) {
	t.Parallel()
	service, envoy := newAccounts(t), testserver.FreeAddr(t)
	acme := service.issue("sk-live-acme", `{"id": "acme"}`)
	g := serve(t, 1, service.identity()+`
store: memory
envoy: {listen: '`+envoy+`', domains: [{domain: edge, descriptors: [{key: api_key, rule: api}]}]}
rules: {api: {key: api_key, limit: 9/month}}
routes: [{match: /, upstream: $UPSTREAM, rules: api}]`)[0]
	take := func(value string) int {
		var answer struct {
			Statuses []struct{ LimitRemaining int }
		}
		post(t, "http://"+envoy+"/json", fmt.Sprintf(`{"domain": "edge", "descriptors": [{"entries": [{"key": "api_key", "value": %q}]}]}`, value), &answer)
		return answer.Statuses[0].LimitRemaining
	}
	expect(t, "what is left", fmt.Sprint(take("sk-live-acme"), take("Bearer sk-live-acme"), take("acme"), take("sk-other"), take("sk-other")), "8 7 6 8 7")
	g.Expect("200·5", "/", acme)
	expectIn(t, g.Admin(http.MethodGet, "/v1/buckets?rule=api&key=api_key:sk-other", nil, nil), `"api_key:sha256-`, `"remaining":7`)
}

func TestAnUnknownIDThatCouldBeAnAPIKeyIsRefused(t *testing.T) {
	t.Parallel()
	const long, listed = "marked-0123456789", "api_keys: {clients: [{id: a-listed-and-long-id, key: marked-listed-key}]}"
	service := newAccounts(t)
	service.issue(long, `{"id": "acme"}`)
	service.down.Store(true)
	for _, c := range []struct{ identity, ruleKey, statuses string }{
		{"", "ip", "400 400 400 200 200 400 200"},
		{"identity: {" + listed + "}", "api_key", "400 400 400 200 200 200 400"},
		{service.identity(), "api_key", "503 503 503 200 200 503 200"},
		{"identity: {trust_ids: true}", "ip", "200 200 200 200 200 200 200"},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			decisions, store := testserver.FreeAddr(t), "file:"+filepath.Join(t.TempDir(), "s.db")
			g := serve(t, 1, fmt.Sprintf("%s\nstore: %q\nusage: {}\ndecisions: {listen: '%s'}\nrules: {api: {key: %s, limit: 9/month}}", c.identity, store, decisions, c.ruleKey))[0]
			var statuses []string
			var answers string
			for _, key := range []string{
				"api_key:" + long, "api_key:Bearer " + long, "api_key:acme + api_key:" + long,
				"api_key:acme", "api_key:sha256-" + strings.Repeat("0", 64), "api_key:a-listed-and-long-id", "marked-listed-key",
			} {
				answer := call("http://"+decisions+"/v1/take", fmt.Sprintf(`{"claims": [{"rule": "api", "key": %q}]}`, key))
				statuses, answers = append(statuses, answer[:3]), answers+answer
			}
			expect(t, "the statuses under "+c.identity, strings.Join(statuses, " "), c.statuses)
			if strings.Contains(c.identity, "trust_ids") {
				return
			}
			for _, key := range []string{"api_key:" + long, "api_key:" + long + " + team:7"} {
				credit := g.TryAdmin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "api", "key": key, "tokens": 1})
				override := g.TryAdmin(http.MethodPut, "/v1/overrides", map[string]any{"rule": "api", "key": key, "limit": "1/s"})
				expect(t, "the admin API's statuses", fmt.Sprint(credit.Status, override.Status), "400 400")
				answers += credit.Body + override.Body
			}
			answers += g.Admin(http.MethodGet, "/v1/usage", nil, nil)
			g.Stop(syscall.SIGTERM)
			expect(t, "the secret is kept or shown under "+c.identity, strings.Contains(answers+g.Output()+dump(t, store), long), false)
		})
	}
}

func TestUnknownTextInKeysDoesNotHoldBackTheLookupOfACredential(t *testing.T) {
	t.Parallel()
	service, decisions := newAccounts(t), testserver.FreeAddr(t)
	service.issue("a-new-key", `{"id": "acme"}`)
	serve(t, 1, fmt.Sprintf("%s\ndecisions: {listen: '%s'}\nrules: {api: {key: api_key, limit: 9/h}}", service.identity(), decisions))
	var claims string
	for i := range 31 {
		claims += fmt.Sprintf(`{"rule": "api", "key": "a-job-with-a-long-name-%d"},`, i)
	}
	expectIn(t, call("http://"+decisions+"/v1/take", `{"claims": [`+claims+`{"rule": "api", "api_key": "a-new-key"}]}`), `"key":"api_key:acme"`)
}

func TestKeysThatAreRevokedAtOnceStopWorking(t *testing.T) {
	testserver.Long(t)
	const keys, perSecond = 3000, 1500
	var revoked atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if question := must(io.ReadAll(r.Body)); !revoked.Load() {
			fmt.Fprintf(w, `{"id": "%s"}`, question[20:40])
			return
		}
		time.Sleep(100 * time.Millisecond)
		w.WriteHeader(http.StatusGone)
	}))
	defer service.Close()
	g := serve(t, 1, "store: memory\nidentity: {api_keys: {lookup: {url: "+service.URL+", cache_ttl: 1s}}}\n"+
		"rules: {api: {key: api_key, limit: 9/min}}\nroutes: [{match: /, upstream: $UPSTREAM, rules: api}]")[0]
	for key := range keys {
		g.Expect("200·8", "/", fmt.Sprint("X-API-Key: ", key))
	}
	revoked.Store(true)
	time.Sleep(time.Second)
	statuses, start := make(chan int, keys), time.Now()
	for key := range keys {
		time.Sleep(time.Until(start.Add(time.Duration(key) * time.Second / perSecond)))
		go func() { statuses <- g.Get("/", fmt.Sprint("X-API-Key: ", key)).Status }()
	}
	counts := map[int]int{}
	for range keys {
		counts[<-statuses]++
	}
	expect(t, "the statuses", fmt.Sprint(counts), fmt.Sprint(map[int]int{http.StatusForbidden: keys}))
}

func TestAWebPageCannotCallAServiceWithNoToken(t *testing.T) {
	t.Parallel()
	envoy := testserver.FreeAddr(t)
	r := startReplica(t, "envoy: {listen: '"+envoy+"', domains: [{domain: edge, descriptors: [{key: user, rule: api}]}]}\n"+
		"rules: {api: {limit: 9/h}}\nroutes: [{match: /, upstream: $UPSTREAM, rules: api}]")
	for _, origin := range []string{"https://evil.test", "null", r.decisions} {
		page := []string{"Content-Type: text/plain", "Origin: " + origin}
		expect(t, "a pause", call(r.decisions+"/v1/pause", `{"claims": [{"rule": "api", "key": "user:ann"}], "ttl": "1h"}`, page...)[:3], "403")
		expect(t, "Envoy's", call("http://"+envoy+"/json", `{"domain": "edge", "descriptors": [{"entries": [{"key": "user", "value": "ann"}]}]}`, page...)[:3], "403")
		expect(t, "a proxy's check of a page's request", call(r.decisions+"/v1/check", "", page[1], "X-Forwarded-Method: GET", "X-Forwarded-Uri: /")[:3], "200")
	}
	expect(t, "what the key has left", r.call("take", "user:ann").Remaining, 8)
}

func TestATokenThatIsMadeStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	admin, dir := testserver.FreeAddr(t), t.TempDir()
	cmd := testserver.Sluice("serve", "--upstream", "http://127.0.0.1:1", "--limit", "1/s", "--listen", testserver.FreeAddr(t), "--admin", admin)
	cmd.Env = append(cmd.Environ(), "SLUICE_STATE_DIR="+dir)
	p := testserver.Start(t, cmd)
	testserver.Eventually(t, "it listens", func() bool { return strings.Contains(p.Output(), "admin listening") })
	path := regexp.MustCompile(`made an admin token" file=(\S+)`).FindStringSubmatch(p.Output())[1]
	token := string(must(os.ReadFile(path)))
	expect(t, "the file", fmt.Sprint(filepath.Dir(path), must(os.Stat(path)).Mode()), dir+"-rw-------")
	expect(t, "a call with it", call("http://"+admin+"/v1/rules", "", "Authorization: Bearer "+token)[:3], "200")
	p.Signal(syscall.SIGTERM)
	p.ExitCode(t)
	expect(t, "the log has it", strings.Contains(p.Output(), token), false)
	_, err := os.Stat(path)
	expect(t, "the file is gone", os.IsNotExist(err), true)
}

// traced returns a gateway whose upstream answers with the traceparent that it got.
func traced(t *testing.T, settings string, variables ...string) (*testserver.Gateway, *collector) {
	spans := &collector{}
	receiver := httptest.NewServer(spans)
	t.Cleanup(receiver.Close)
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Traceparent")) }))
	t.Cleanup(echo.Close)
	cmd := testserver.Sluice()
	cmd.Env = append(cmd.Environ(), variables...)
	return testserver.Serve(t, cmd, fmt.Sprintf("routes: [{match: /, name: traced, upstream: %s}]\ntracing:\n  otlp: %s\n%s", echo.URL, receiver.URL, settings)), spans
}

func TestAnOTELVariableThatCannotBeUsedGetsAWarning(t *testing.T) {
	t.Parallel()
	g, spans := traced(t, "", "OTEL_RESOURCE_ATTRIBUTES=team=books,", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json")
	g.Expect("200", "/")
	g.Stop(syscall.SIGTERM)
	expectIn(t, g.Output(), "OTEL_RESOURCE_ATTRIBUTES", "OTEL_EXPORTER_OTLP_PROTOCOL")
	expectIn(t, spans.String(), "traced", "books")
}

func TestOnlyATrustedProxyDecidesWhatIsSampled(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings, flags string
		least, most     int
	}{
		{"  sample: 0", "01", 0, 0}, {"  sample: 1", "00", 100, 100}, {"  sample: 0.5", "01", 10, 90},
		{"  sample: 0\ntrusted_proxies: 127.0.0.1", "01", 100, 100}, {"  sample: 1\ntrusted_proxies: 127.0.0.1", "00", 0, 0},
	} {
		g, _ := traced(t, c.settings)
		// A sampler by ratio takes this id at any share above 0.
		const trace = "00-ffffffffffffffff0000000000000001-"
		sampled := 0
		for range 100 {
			passed := g.Get("/", "Traceparent: "+trace+"00f067aa0ba902b7-"+c.flags).Body
			expect(t, "the trace goes on", strings.HasPrefix(passed, trace), true)
			sampled += strings.Count(passed+"\n", "-01\n")
		}
		if sampled < c.least || sampled > c.most {
			t.Errorf("%+v: %d of 100 were sampled", c, sampled)
		}
	}
}

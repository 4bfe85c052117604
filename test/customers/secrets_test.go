package customers

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/store/remote"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/rulefile"
)

const (
	// Each secret of the test has this in it.
	mark      = "marked"
	keySecret = "marked-key-secret-of-32-bytes-or-more"
	// basic is the base64 of marked:marked.
	basic = "Basic bWFya2VkOm1hcmtlZA=="
)

// dump returns every key and value of a store.
func dump(t *testing.T, storeURL string) string {
	store := must(stores.Open(stores.Config{URL: storeURL, Timeout: time.Minute}, slog.New(slog.DiscardHandler)))
	defer store.Close(t.Context())
	var all strings.Builder
	expect(t, "the listing's error", store.List(t.Context(), func(page []remote.Listed) error {
		for _, record := range page {
			if z, err := gzip.NewReader(bytes.NewReader(record.Value)); err == nil {
				record.Value = must(io.ReadAll(z))
			}
			fmt.Fprintf(&all, "%s %s\n", record.Key, record.Value)
		}
		return nil
	}), nil)
	return all.String()
}

// collector keeps the spans or the log that it is sent.
type collector struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	must(c.Write(must(io.ReadAll(r.Body))))
}

func (c *collector) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *collector) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

const markedFile = `
log: {access: true, level: debug}
tracing: {otlp: $COLLECTOR}
usage_path: /usage
grants: {secret: marked-grant-secret-of-32-bytes-or-more}
decisions: {listen: '$DECISIONS', token: marked-decisions-token}
envoy:
  listen: '$ENVOY'
  token: marked-envoy-token
  domains:
    - domain: edge
      descriptors:
        - {key: api_key, rule: api_key}
        - {key: header, rule: header}
        - {key: authorization, rule: header}
        - {key: cookie, rule: cookie}
        - {key: x-session-token, rate_limit: {unit: day, requests_per_unit: 1}}
identity:
  forward_headers: true
  jwt: {secret: marked-signing-secret-of-32-bytes-or-more}
  api_keys:
    clients: [{id: listed, key: marked-listed-key}]
    lookup: {url: $LOOKUP, headers: {Authorization: Bearer the-accounts-token}, timeout: 10s}
rules:
  api_key: &rule {key: api_key, limit: [1/day, 1/month], ban: 1h, on_missing_key: skip}
  user: {<<: *rule, key: user}
  header: {<<: *rule, key: "header:Authorization", overrides: {"header:marked-override": 5/day}}
  query: {<<: *rule, key: "query:token"}
  cookie: {<<: *rule, key: "cookie:sid"}
  json: {<<: *rule, key: "ip + json:/password"}
  form: {<<: *rule, key: "form:password"}
routes:
  - {match: /api_key, rules: api_key, upstream: $UPSTREAM, request_headers: {Authorization: marked-upstream-key}}
  - {match: /user, rules: user, upstream: $UPSTREAM}
  - {match: /header, rules: header, upstream: $UPSTREAM}
  - {match: /query, rules: query, upstream: $UPSTREAM}
  - {match: /cookie, rules: cookie, upstream: $UPSTREAM}
  - {match: /json, rules: json, upstream: $UPSTREAM}
  - {match: /form, rules: form, upstream: $UPSTREAM}
  - {match: /, upstream: "http://127.0.0.1:1"}
`

// markedCall is one secret: as a client sends it, and as a service or Envoy names it.
type markedCall struct{ target, header, body, key string }

func (c markedCall) rule() string {
	name, _, _ := strings.Cut(c.target[1:], "?")
	return name
}

func markedCalls() []markedCall {
	token := must(jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}).
		SignedString([]byte("marked-signing-secret-of-32-bytes-or-more")))
	return []markedCall{
		{"/api_key", "X-API-Key: marked-listed-key", "", "api_key:marked-listed-key"},
		{"/api_key", "X-API-Key: marked-looked-up-key", "", "api_key:marked-looked-up-key"},
		{"/api_key", "X-API-Key: marked-unknown-key", "", ""},
		{"/api_key", "Sluice-Grant: marked-grant", "", ""},
		{"/user", "Authorization: Bearer " + token, "", ""},
		{"/user", "Authorization: Bearer marked.bad.token", "", ""},
		{"/header", "Authorization: " + basic, "", "header:" + basic},
		{"/header", "Authorization: Bearer marked-bearer", "", "header:Bearer marked-bearer"},
		{"/query?token=marked-query", "Accept: */*", "", "query:marked-query"},
		{"/cookie", "Cookie: sid=marked-cookie", "", "cookie:marked-cookie"},
		{"/json", "Content-Type: application/json", `{"password": "marked-json"}`, "ip:192.0.2.1 + body:marked-json"},
		{"/form", "Content-Type: application/x-www-form-urlencoded", "password=marked-form", "body:marked-form"},
		{"/down?token=marked-query", "Cookie: sid=marked-cookie", "", ""},
	}
}

func requestWith(address, body string, headers ...string) *http.Request {
	request := must(http.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], address, strings.NewReader(body)))
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	return request
}

// call returns the status, and then the answer with its headers.
func call(address, body string, headers ...string) string {
	response := must(http.DefaultClient.Do(requestWith(address, body, headers...)))
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", response.Header, string(must(io.ReadAll(response.Body))))
}

// This test replaces the default logger, so it runs alone.
func TestNoSecretIsKeptOrShown(t *testing.T) {
	for name, storeURL := range map[string]string{"Redis": testserver.Redis(t).URL, "PostgreSQL": testserver.Postgres(t).URL, "file": "file:" + filepath.Join(t.TempDir(), "s.db")} {
		t.Run(name, func(t *testing.T) {
			service, spans := newAccounts(t), &collector{}
			service.issue("marked-looked-up-key", `{"id": "looked-up"}`)
			receiver := httptest.NewServer(spans)
			defer receiver.Close()
			decisions, envoy := testserver.FreeAddr(t), testserver.FreeAddr(t)
			file := strings.NewReplacer("$COLLECTOR", receiver.URL, "$DECISIONS", decisions, "$ENVOY", envoy, "$LOOKUP", service.url).Replace(markedFile) +
				fmt.Sprintf("store: {url: %q, key_secret: %s%s", storeURL, keySecret, patient)
			upstream := httptest.NewServer(http.NotFoundHandler())
			defer upstream.Close()
			g := testserver.Serve(t, testserver.Sluice(), strings.ReplaceAll(file, "$UPSTREAM", upstream.URL))
			g.Admin(http.MethodPut, "/v1/overrides", map[string]any{"rule": "header", "key": "header:Bearer marked-bearer", "limit": "2/day"}, nil)
			answers := sendMarked(t, g, "http://"+decisions, "http://"+envoy)
			shown := readAdmin(g)
			logged := regexp.MustCompile(`header:hmac-\w+`).FindString(g.Output())
			expectIn(t, g.TryAdmin(http.MethodPost, "/v1/buckets/reset", map[string]any{"rule": "header", "key": logged}).Body, "a log conceals")
			g.Stop(syscall.SIGTERM)
			logs := g.Output() + sendMarkedInProcess(t, file)
			expectIn(t, answers, "429 ", `"OVER_LIMIT"`, `"allowed":false`)
			expectIn(t, shown, "api_key:listed", "api_key:looked-up", "api_key:sha256-", "header:sha256-", "cookie:sha256-")
			expectIn(t, logs, "key banned", `"status":429`)
			expectIn(t, spans.String(), "/header", "(api)", "(envoy)")
			stored := dump(t, storeURL)
			expectIn(t, stored, "api_key:listed", "header!", "json!", "{fleet}overrides/")
			secrets := regexp.MustCompile(`(?i).{0,60}(` + mark + `|bWFya2Vk|eyJhbGci|` + accountsToken + `).{0,20}`)
			for place, text := range map[string]string{"the store": stored, "the logs": logs, "the admin API": shown, "the spans": spans.String(), "the answers": answers} {
				expect(t, "the secret in "+place, secrets.FindString(text), "")
			}
			expect(t, "a plain hash in the logs", regexp.MustCompile(`.{0,80}sha256-`).FindString(logs+spans.String()), "")
			expect(t, "a plain hash in the store", regexp.MustCompile(fmt.Sprintf(`.{0,40}(sha256-|#[0-9a-f]{64}|%x)`, sha256.Sum256([]byte(basic)))).FindString(stored), "")
		})
	}
}

// sendMarked sends each secret through each listener, often enough to be refused and banned.
func sendMarked(t *testing.T, g *testserver.Gateway, decisions, envoy string) (answers string) {
	var all strings.Builder
	for range 3 {
		for _, c := range markedCalls() {
			all.WriteString(call(g.URL+c.target, c.body, c.header))
			all.WriteString(call(g.URL+"/usage", "", c.header))
			all.WriteString(call(decisions+"/v1/check", "", c.header, "Sluice-Token: marked-decisions-token", "X-Forwarded-Method: GET", "X-Forwarded-Uri: "+c.target))
			if rule := c.rule(); c.key != "" {
				answer := call(decisions+"/v1/take", fmt.Sprintf(`{"claims": [{"rule": %q, "key": %q}]}`, rule, c.key), "Authorization: Bearer marked-decisions-token")
				expect(t, "a take's status", answer[:3], "200")
				all.WriteString(answer)
			}
			_, value, _ := strings.Cut(c.header, ": ")
			for _, entry := range []string{"api_key", "header", "authorization", "cookie", "x-session-token"} {
				all.WriteString(call(envoy+"/json", fmt.Sprintf(`{"domain": "edge", "descriptors": [{"entries": [{"key": %q, "value": %q}]}]}`, entry, value),
					"Authorization: Bearer marked-envoy-token"))
			}
		}
		all.WriteString(call(decisions+"/v1/take", "{}", "Authorization: Bearer marked-wrong-token"))
	}
	return all.String()
}

func readAdmin(g *testserver.Gateway) (shown string) {
	var listed struct{ Rules []struct{ Name string } }
	parts := []string{g.Admin(http.MethodGet, "/v1/rules", nil, &listed)}
	for _, rule := range listed.Rules {
		parts = append(parts, g.Admin(http.MethodGet, "/v1/top?rule="+url.QueryEscape(rule.Name), nil, nil))
	}
	for _, c := range markedCalls() {
		if c.key != "" {
			parts = append(parts, g.Admin(http.MethodGet, "/v1/buckets?"+url.Values{"rule": {c.rule()}, "key": {c.key}}.Encode(), nil, nil))
		}
		_, value, _ := strings.Cut(c.header, ": ")
		parts = append(parts, g.Admin(http.MethodPost, "/v1/callers", map[string]any{"query": value}, nil))
	}
	for _, path := range []string{"/metrics", "/v1/stats", "/v1/overrides"} {
		parts = append(parts, g.Admin(http.MethodGet, path, nil, nil))
	}
	return strings.Join(parts, "\n")
}

// sendMarkedInProcess returns what rulefile has logged.
func sendMarkedInProcess(t *testing.T, file string) string {
	path, logs := filepath.Join(t.TempDir(), "sluice.yaml"), &collector{}
	expect(t, "the file's error", os.WriteFile(path, []byte(file), 0o600), nil)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelDebug})))
	rules := must(rulefile.Load(path))
	for _, c := range markedCalls() {
		request := requestWith("http://service.test"+c.target, c.body, c.header)
		request.RemoteAddr = "192.0.2.2:1"
		rules.Wrap(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), request)
		if rule := c.rule(); c.key != "" {
			expect(t, "a take of a key that the gateway has banned", must(rules.Take(t.Context(), rule, c.key, 1)).Allowed(), false)
		}
	}
	expect(t, "the error of closing", rules.Close(t.Context()), nil)
	return logs.String()
}

// An earlier release has left a quota under a list of sources, and a hashed key.
func TestAStoreWithOtherKeysStopsAGatewayThatCouldNotLookAtFirst(t *testing.T) {
	t.Parallel()
	const rules = `rules: {r: {key: ["header:X-New", "header:X-Old"], limit: 100/month}}
routes: {match: /, upstream: "http://127.0.0.1:1", rules: r}
`
	redis := testserver.Redis(t)
	redis.Command(t, "set", "sluice:r@month:header:sha256-00", "x")
	stops := func(store, cause string) {
		t.Helper()
		path := filepath.Join(t.TempDir(), "sluice.yaml")
		expect(t, "the file's error", os.WriteFile(path, []byte(rules+"store: "+store), 0o600), nil)
		p := testserver.Start(t, testserver.Sluice("serve", "--config", path, "--listen", testserver.FreeAddr(t)))
		if code := p.ExitCode(t); code != 1 || !strings.Contains(p.Output(), cause) {
			t.Errorf("it ended with %d, and without %q", code, cause)
		}
	}
	for range 2 {
		redis.Command(t, "client", "pause", 1500)
		stops("redis://"+redis.Addr, "shares_keys: true")
	}
	redis.Command(t, "acl", "setuser", "narrow", "on", ">word", "~*", "+@all", "-scan")
	stops("redis://narrow:word@"+redis.Addr, "+scan +pttl")
}

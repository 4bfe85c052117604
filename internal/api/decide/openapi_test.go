package decide_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/api/decide"
	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/observe/dashboard"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

type document struct {
	Paths map[string]struct {
		// Servers is set on the admin listener's paths.
		Servers    []any
		Operations map[string]operation `yaml:",inline"`
	}
	Components struct {
		Schemas       map[string]schema
		Responses     map[string]message
		RequestBodies map[string]message `yaml:"requestBodies"`
		Rest          map[string]any     `yaml:",inline"`
	}
	Rest map[string]any `yaml:",inline"`
}

type operation struct {
	Security    []any
	Parameters  []parameter
	RequestBody *message `yaml:"requestBody"`
	Responses   map[string]message
	Rest        map[string]any `yaml:",inline"`
}

type parameter struct {
	Name, In string
	Required bool
	Rest     map[string]any `yaml:",inline"`
}

// message is a request's body, or a response.
type message struct {
	Ref     string `yaml:"$ref"`
	Headers map[string]any
	Content map[string]struct {
		Schema  schema
		Example any
	}
	Rest map[string]any `yaml:",inline"`
}

func refName(ref string) string { return ref[strings.LastIndexByte(ref, '/')+1:] }

const (
	documentedFile = `
decisions: {token: the-token}
grants: {secret: a-secret-of-thirty-two-bytes-or-more}
identity: {api_keys: {clients: {id: alice, key: k}}, forward_headers: true}
rules:
  api: {key: [api_key, ip], limit: 1/min, plans: {pro: 9/min}, overrides: {"ip:192.0.2.1": unlimited}}
  trial: {limit: 1/min, mode: shadow}
  quota: {limit: 1/month from billing, ban: 1h, overrides: {"ip:198.51.100.0/24": blocked}}
  billed: {limit: 10/month with overage 10, notify: 80%}
  spend: {limit: $5/month}
  streams: {limit: 1 in flight, max_wait: 1ms, share_by: api_key}
  found: {key: global, limit: adaptive in flight}
  codes: {limit: 5 in any 10m, headroom: {when: {method: PUT}, leave: 20%}}
  work: {limit: 1/min, max_wait: 1m, settle_header: X-Cost}
  priced: {limit: $5/month, cost: $1}
  sized: {key: global, limit: 10/day, cost: {header: X-Cost}, when: {method: POST}, headroom: {when: {method: POST}, leave: 20%}}
  office: {limit: 1/day, when: {ip: 10.0.0.0/8}, overrides: {"ip:192.0.2.77": 2/day}}
routes: [{match: /work, rules: [work, priced]}, {match: /cheap, rules: {rule: priced, cost: $0.01}}, {match: /, rules: api}]`
	bearer = "Authorization: Bearer the-token"
	token  = "Sluice-Token: the-token"
)

// documented is both listeners, with the file that describes them.
type documented struct {
	*service
	document
	*validator
	adminURL string
	// methods has what the handlers take, by "decisions PATH" or "admin PATH".
	methods map[string]string
}

func startDocumented(t *testing.T, reload func() error) *documented {
	receiver := serve(t, http.NotFoundHandler())
	usage := fmt.Sprintf("\nusage: {rules: [billed, spend], url: %q, webhook: {url: %q, secret: %s}}",
		stores.FileURL(filepath.Join(t.TempDir(), "usage.db")), receiver.URL, strings.Repeat("A", 32))
	d := &documented{service: start(t, documentedFile+usage), methods: map[string]string{}}
	decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile("../../../docs/openapi.yaml"))))
	decoder.KnownFields(true)
	if err := decoder.Decode(&d.document); err != nil {
		t.Fatal(err)
	}
	d.validator = newValidator(t, d.Components.Schemas)
	adminAPI := admin.New(admin.Config{
		App: d.gateway, Token: func() string { return "the-token" }, Reload: reload,
	})
	d.adminURL = serve(t, adminAPI).URL
	for listener, handler := range map[string]http.Handler{"admin": adminAPI, "decisions": decide.New(d.gateway)} {
		for path, method := range handler.(interface{ Methods() map[string]string }).Methods() {
			if !slices.Contains(dashboard.AssetPaths(), path) {
				d.methods[listener+" "+path] = method
			}
		}
	}
	return d
}

func (d *documented) listenerOf(path string) (name, url string) {
	if d.Paths[path].Servers != nil {
		return "admin", d.adminURL
	}
	return "decisions", d.server.URL
}

func TestTheOpenAPIFileHasEveryPathAndMethodAndNoOther(t *testing.T) {
	d := startDocumented(t, nil)
	described := map[string]string{}
	for path, item := range d.Paths {
		listener, base := d.listenerOf(path)
		described[listener+" "+path] = strings.ToUpper(strings.Join(slices.Sorted(maps.Keys(item.Operations)), ", "))
		for method, op := range item.Operations {
			expect(t, path+" needs a token", send(t, strings.ToUpper(method), base+path, "").status == 401, op.Security != nil)
		}
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			if _, listed := item.Operations[strings.ToLower(method)]; !listed {
				expect(t, method+" "+path, send(t, method, base+path, "", bearer, token).status, 405)
			}
		}
	}
	if !maps.Equal(described, d.methods) {
		t.Errorf("the file has\n%v\nand the handlers have\n%v", described, d.methods)
	}
}

// exchange sends "METHOD TARGET", and holds the request and the answer against the file.
// A request that is meant to get 400 must break the file too.
func (d *documented) exchange(request, body string, status int, headers ...string) (path string) {
	d.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	u := must(url.Parse(target))
	op := d.Paths[u.Path].Operations[strings.ToLower(method)]
	if faults := d.requestFaults(op, u.Query(), headers, body); (len(faults) > 0) != (status == 400) {
		d.t.Errorf("%s %.80s is to get %d, and its faults by the file are %q", request, body, status, faults)
	}
	_, base := d.listenerOf(u.Path)
	r := send(d.t, method, base+target, body, headers...)
	expect(d.t, request+" "+r.body, r.status, status)
	for _, fault := range d.answerFaults(op, r) {
		d.t.Errorf("%s answered %d: %s", request, r.status, fault)
	}
	return u.Path
}

func (d *documented) requestFaults(op operation, query url.Values, headers []string, body string) (faults []string) {
	for _, p := range op.Parameters {
		sent := slices.ContainsFunc(headers, func(header string) bool { return p.In == "header" && strings.HasPrefix(header, p.Name+":") })
		if p.Required && !sent && !query.Has(p.Name) {
			faults = append(faults, "it lacks "+p.Name)
		}
	}
	if m := op.RequestBody; m != nil {
		if m.Ref != "" {
			m = new(d.Components.RequestBodies[refName(m.Ref)])
		}
		faults = append(faults, d.bodyFaults(m.Content["application/json"].Schema, body)...)
	}
	return faults
}

func (d *documented) answerFaults(op operation, r reply) (faults []string) {
	m, listed := op.Responses[strconv.Itoa(r.status)]
	if !listed {
		return []string{"the status is not listed"}
	}
	if m.Ref != "" {
		m = d.Components.Responses[refName(m.Ref)]
	}
	for name := range m.Headers {
		if r.header.Get(name) == "" {
			faults = append(faults, "it lacks the header "+name)
		}
	}
	mediaType, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
	switch content, listed := m.Content[mediaType]; {
	case !listed && (m.Content != nil || r.body != ""):
		faults = append(faults, "the content type "+mediaType+" is not listed")
	case content.Schema != nil:
		faults = append(faults, d.bodyFaults(content.Schema, r.body)...)
	}
	return faults
}

func TestRealAnswersFitTheOpenAPIFile(t *testing.T) {
	testserver.Long(t)
	reloads := make(chan error, 3)
	for _, err := range []error{nil, config.Errors{{Cause: "a bad file"}}, os.ErrInvalid} {
		reloads <- err
	}
	d := startDocumented(t, func() error { return <-reloads })
	succeeded := map[string]bool{}
	try := func(request, body string, status int, headers ...string) {
		t.Helper()
		if path := d.exchange(request, body, status, headers...); status == 200 {
			succeeded[path] = true
		}
	}

	claims := func(claims ...string) string { return `{"claims": [` + strings.Join(claims, ",") + `]}` }
	long := claim("api", strings.Repeat("k", 300), 2)
	for _, verb := range []string{"POST /v1/take", "POST /v1/peek", "POST /v1/charge", "POST /v1/refund"} {
		try(verb, claims(`{"rule": "api", "key": "api_key:alice", "plan": "pro"}`, claim("api", "api_key:alice", 1)), 200, bearer)
		try(verb, claims(long, claim("api", "ip:192.0.2.1", 1), claim("trial", "k", 1)), 200, token)
		try(verb, claims(slices.Repeat([]string{claim("trial", "k", 1e15)}, 32)...), 200, token)
		try(verb, claims(slices.Repeat([]string{long}, 33)...), 400, token)
		try(verb, claims(), 400, token)
		try(verb, claims(claim("api", "k", 0)), map[bool]int{true: 200, false: 400}[verb == "POST /v1/peek"], token)
		try(verb, claims(claim("api", "k", 1e15+1)), 400, token)
		try(verb, claims(`{"rule": "api"}`), 400, token)
		try(verb, claims(long), 401)
		try(verb, claims(claim("other", "k", 1)), 404, token)
		try(verb, claims(claim("api", strings.Repeat("k", 1<<20), 1)), 413, token)
	}
	for range 2 {
		try("POST /v1/take", claims(`{"rule": "quota", "key": "k", "billing_start": "2026-01-31", "zone": "Europe/Berlin"}`), 200, token)
		try("POST /v1/peek", claims(`{"rule": "quota", "key": "k", "billing_start": "2026-01-31", "zone": "Europe/Berlin"}`), 200, token)
		try("POST /v1/take", claims(`{"rule": "api", "key": "user:bob", "plan": "pro"}`, claim("api", "user:bob", 1)), 200, token)
		try("POST /v1/take", claims(`{"rule": "api", "key": "user:bob", "plan": "pro"}`), 200, token)
	}
	try("POST /v1/take", claims(claim("quota", "ip:198.51.100.7", 1)), 200, token)
	try("POST /v1/take", `{"ttl": "5s", "claims": [`+claim("streams", "k", 1)+`]}`, 200, token)
	try("POST /v1/take", claims(`{"rule": "codes", "key": "k", "leave": "50%"}`, `{"rule": "streams", "key": "shared", "share_by": "acme"}`), 200, token)
	try("POST /v1/peek", claims(`{"rule": "codes", "key": "k", "leave": "50%", "unit": "tokens"}`, `{"rule": "streams", "key": "shared", "share_by": "acme"}`), 200, token)
	must(d.gateway.Take(t.Context(), "found", "global", 1)).Release()
	var taken decide.Answer
	if err := json.Unmarshal([]byte(send(t, "POST", d.server.URL+"/v1/take", claims(claim("streams", "other", 1)), token).body), &taken); err != nil {
		t.Fatal(err)
	}
	try("POST /v1/release", `{"permit": "`+taken.Permit+`"}`, 200, token)
	const inDollars = `{"rule": "spend", "key": "ip:192.0.2.1", "unit": "microdollars"`
	try("POST /v1/take", claims(inDollars+`, "cost": 2500}`), 200, token)
	try("POST /v1/buckets/credit", inDollars+`, "tokens": 2500}`, 200, bearer)
	try("POST /v1/grants", inDollars+`, "tokens": 2500, "ttl": 60}`, 200, bearer)
	try("POST /v1/release", `{}`, 400, token)
	try("GET /v1/buckets?rule=quota&key=k", "", 200, bearer)
	try("GET /v1/buckets?rule=quota&key=ip:198.51.100.7", "", 200, bearer)
	for i, check := range []string{"GET /v1/check", "GET /v1/check/nginx", "GET /v1/check/ingress-nginx"} {
		description := [...][]string{describe("GET /"), describe("GET /"), {"X-Original-Method: GET", "X-Original-URL: http://a.test/"}}[i]
		headers := slices.Concat(description, []string{token, fmt.Sprint("X-Forwarded-For: 203.0.113.", i)})
		try(check, "", 200, headers...)
		try(check, "", [...]int{429, 403, 403}[i], headers...)
		try(check, "", 400, headers[1:]...)
		try(check, "", 401, description...)
	}

	for _, path := range []string{"/", "/healthz", "/readyz", "/metrics"} {
		try("GET "+path, "", 200)
	}
	for _, path := range []string{"/v1/rules", "/v1/stats", "/v1/dashboard", "/v1/top?rule=api", "/v1/buckets?rule=api&key=ip:192.0.2.1"} {
		try("GET "+path, "", 200, bearer)
		try("GET "+path, "", 401)
	}
	try("GET /v1/top", "", 400, bearer)
	try("GET /v1/top?rule=other", "", 404, bearer)
	try("GET /v1/buckets?rule=api", "", 400, bearer)
	try("GET /v1/buckets?rule=api&key=user:bob", "", 409, bearer)
	const alice = `{"rule": "api", "key": "api_key:alice"`
	try("POST /v1/buckets/reset", alice+`, "plan": "pro", "remove_credit": true}`, 200, bearer)
	try("POST /v1/buckets/reset", alice+`, "tokens": 1}`, 400, bearer)
	try("POST /v1/buckets/credit", alice+`, "plan": "pro", "tokens": 5}`, 200, bearer)
	try("POST /v1/buckets/credit", alice+`}`, 400, bearer)
	try("POST /v1/grants", alice+`, "tokens": 5, "ttl": "1h"}`, 200, bearer)
	try("POST /v1/grants", alice+`, "tokens": 5, "ttl": 60}`, 200, bearer)
	try("POST /v1/grants", alice+`, "tokens": 5, "ttl": true}`, 400, bearer)
	for request, rest := range map[string]string{"buckets/reset": "", "buckets/credit": `, "tokens": 1`, "grants": `, "tokens": 1, "ttl": 1`} {
		try("POST /v1/"+request, alice+rest+"}"+strings.Repeat(" ", 1<<20), 413, bearer)
	}
	try("POST /v1/pause", `{"ttl": "5s", "claims": [`+claim("api", "k", 1)+`]}`, 200, token)
	try("POST /v1/pause", claims(claim("api", "k", 1)), 400, token)
	try("POST /v1/pause", `{"ttl": "1h", "claims": [`+claim("quota", "ip:192.0.2.8", 1)+`]}`, 200, token)
	try("GET /v1/buckets?rule=quota&key=ip:192.0.2.8", "", 200, bearer)
	try("PUT /v1/overrides", alice+`, "limit": "blocked", "ttl": "1h", "note": "abuse"}`, 200, bearer)
	try("PUT /v1/overrides", `{"rule": "trial", "key": "192.0.2.7", "limit": "5/s", "force": true}`, 200, bearer)
	try("PUT /v1/overrides", alice+`}`, 400, bearer)
	try("GET /v1/overrides", "", 200, bearer)
	try("POST /v1/grants", alice+`, "tokens": 5, "ttl": 60}`, 200, bearer)
	try("POST /v1/take", claims(claim("api", "api_key:alice", 1)), 200, token)
	try("GET /v1/buckets?rule=trial&key=ip:192.0.2.7", "", 200, bearer)
	for range 2 {
		try("POST /v1/take", claims(claim("quota", "ip:192.0.2.1", 1)), 200, token)
	}
	for _, query := range []string{"alice", "192.0.2.7", "192.0.2.1", "192.0.2.8"} {
		try("POST /v1/callers", `{"query": "`+query+`"}`, 200, bearer)
	}
	try("DELETE /v1/overrides?rule=api&key=api_key:alice", "", 200, bearer)
	try("DELETE /v1/overrides?rule=api&key=api_key:alice", "", 404, bearer)
	try("GET /v1/dashboard?replica=nobody", "", 404, bearer)
	try("GET /v1/stats?fleet=true", "", 200, bearer)
	try("GET /v1/stats?replica=nobody", "", 404, bearer)
	for _, status := range []int{200, 422, 409} {
		try("POST /v1/reload", "", status, bearer)
	}
	d.tryUsage(try)
	d.tryRequests(try)

	for path := range d.Paths {
		expect(t, "a 200 from "+path+" was checked", succeeded[path], true)
	}
	for property, seen := range d.seen {
		// The tests of the fleet see this one, which takes an outage.
		expect(t, "some message had "+property, seen || property == "Stats.incomplete", true)
	}
}

// tryUsage makes the calls that need overage, an Idempotency-Key or the ledger.
func (d *documented) tryUsage(try func(request, body string, status int, headers ...string)) {
	const once = "Idempotency-Key: one"
	for _, path := range []string{"/v1/take", "/v1/charge", "/v1/refund"} {
		for range 2 {
			try("POST "+path, `{"claims": [`+claim("billed", "k", 12)+`]}`, 200, token, once)
		}
		try("POST "+path, `{"claims": [`+claim("billed", "k", 1)+`]}`, 422, token, once)
	}
	for range 2 {
		try("POST /v1/buckets/credit", `{"rule": "billed", "key": "k", "tokens": 1}`, 200, bearer, once)
	}
	try("POST /v1/buckets/credit", `{"rule": "billed", "key": "k", "tokens": 2}`, 422, bearer, once)

	// Only the proxy hears of an LLM's tokens.
	months, now := &calendar.Calendar{Unit: calendar.Month, Zone: time.UTC}, time.Now().UnixMicro()
	d.gateway.Ledger().Post(engine.Account{
		Rule: "billed", Key: "user:bob", Model: "small", Calendar: months,
		Period: meter.Period{Start: months.PeriodAt(now).Start, End: months.PeriodAt(now).End, At: now},
	}, &engine.Sums{
		engine.SumRequests: 1, engine.SumUsed: 4, engine.SumInputTokens: 1, engine.SumOutputTokens: 1, engine.SumCacheReadTokens: 1, engine.SumCacheWriteTokens: 1,
	})
	must(0, d.gateway.Ledger().Flush(d.t.Context()))
	for _, query := range []string{"", "?limit=1", "?by=day,plan,model", "?rule=billed&key=user:bob&from=2020-01&to=2999-01-01"} {
		try("GET /v1/usage"+query, "", 200, bearer)
	}
	try("GET /v1/usage/top?rule=billed&limit=5", "", 200, bearer)
	try("GET /v1/usage/top?rule=billed&csv", "", 200, bearer)
	try("GET /v1/usage/top?rule=api", "", 409, bearer)
	try("GET /v1/usage?rule=other", "", 404, bearer)
	try("GET /v1/usage?rule=api", "", 409, bearer)
	testserver.Eventually(d.t, "an event fails", func() bool {
		return strings.Contains(send(d.t, "GET", d.adminURL+"/v1/usage/events", "", bearer).body, "evt_")
	})
	try("GET /v1/usage/events", "", 200, bearer)
	try("POST /v1/usage/events/resend", `{}`, 200, bearer)
	try("POST /v1/usage/events/resend", `{"id": "evt_none"}`, 404, bearer)
	try("POST /v1/usage/events/resend", `{"all": true}`, 400, bearer)
}

// tryRequests makes the calls that are about a whole request, or a credential.
func (d *documented) tryRequests(try func(request, body string, status int, headers ...string)) {
	for _, verb := range []string{"take", "peek"} {
		try("POST /v1/"+verb, `{"claims": [{"rule": "api", "api_key": "k", "token": ""}]}`, 200, token)
	}
	for _, target := range []string{"/work", "/", "/"} {
		try("POST /v1/admit", `{"method": "GET", "target": "`+target+`", "peer": "192.0.2.77", "headers": [["X-API-Key", "k"]], "length": 0}`, 200, token)
		try("POST /v1/explain", `{"request": "GET `+target+`", "ip": "192.0.2.77", "headers": {"A": ["b"]}, "body": "c", "as": {"api_key": "alice"}}`, 200, bearer)
	}
	try("POST /v1/charge", `{"claims": [`+claim("priced", "ip:192.0.2.77", 3_500_000)+`]}`, 200, token)
	try("POST /v1/take", `{"claims": [`+claim("sized", "global", 1)+`]}`, 200, token)
	// These are more refused keys than can be tracked in one minute.
	d.gateway.Monitor().SetNow(d.gateway.Monitor().Now().Add(90 * time.Second).Truncate(time.Minute))
	for call := range 40 {
		var claims []string
		for i := range 32 {
			claims = append(claims, claim("work", fmt.Sprint(call, "-", i), 2))
		}
		try("POST /v1/take", `{"claims": [`+strings.Join(claims, ",")+`]}`, 200, token)
	}
	d.gateway.Monitor().SetNow(d.gateway.Monitor().Now().Add(time.Second))
	for _, query := range []string{"192.0.2.77", "api_key:alcie"} {
		try("POST /v1/callers", `{"query": "`+query+`"}`, 200, bearer)
	}
	try("POST /v1/admit", "{", 400, token)
	try("POST /v1/late/take", `{"claims": [`+claim("quota", "late", 2)+`]}`, 200, token)
	try("POST /v1/late/admit", `{"request": {"method": "GET", "target": "/work", "peer": "::1", "headers": [], "length": 0}, "response": {"status": 200, "headers": [], "left": false}}`, 200, token)
	try("POST /v1/explain", "{}", 400, bearer)
}

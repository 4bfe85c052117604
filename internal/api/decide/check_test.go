package decide_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/proxy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// oneRule is a file with one rule, named "r", on every path.
func oneRule(rule string) string {
	return open + "rules: {r: {" + rule + "}}\nroutes: {name: all, match: /, rules: r}\n"
}

func (s *service) checkForNginx(request string, headers ...string) reply {
	s.t.Helper()
	return send(s.t, http.MethodGet, s.server.URL+"/v1/check/nginx", "", describe(request, headers...)...)
}

func TestACheckAnswersAsTheGatewayWould(t *testing.T) {
	const file = `
name: edge
rules: {r: {limit: 2/min}}
routes: {match: /, rules: r, response_headers: {Access-Control-Allow-Origin: "*"}, upstream: "UPSTREAM"}`
	upstream := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	withUpstream := open + strings.Replace(file, "UPSTREAM", upstream.URL, 1)
	judge, proxy := start(t, withUpstream), serve(t, proxy.New(start(t, withUpstream).gateway))
	for _, status := range []int{200, 200, 429} {
		got, want := judge.check("GET /books"), send(t, http.MethodGet, proxy.URL+"/books", "")
		expect(t, "the status", got.status, status)
		expect(t, "the body", got.body, want.body)
		want.header.Del("Date")
		for name := range want.header {
			expect(t, name, got.header.Get(name), want.header.Get(name))
		}
	}
}

func TestACheckMatchesByTheDescribedMethodHostAndPath(t *testing.T) {
	s := start(t, open+`
rules: {r: {key: "param:id + query:q", limit: 9/min}}
routes: {match: "POST api.test/books/{id}", rules: r}`)
	const host = "X-Forwarded-Host: api.test:8443"
	remaining := func(r reply) string {
		expect(t, "the status", r.status, 200)
		return r.header.Get("X-RateLimit-Remaining")
	}
	expect(t, "a match", remaining(s.check("POST /books/7?q=a", host)), "8")
	expect(t, "a respelling", remaining(s.check("POST //x/../%42OOKS;v=1/7/?q=a", host)), "7")
	expect(t, "another query", remaining(s.check("POST /books/7?q=b", host)), "8")
	expect(t, "another method", remaining(s.check("GET /books/7?q=a", host)), "")
	expect(t, "another host", remaining(s.check("POST /books/7?q=a", "X-Forwarded-Host: b.test", "Host: api.test")), "")
	expect(t, "unmatched and admitted", s.routeStats(config.UnmatchedRoute).Requests[engine.Allowed], 2)

	// Caddy can pass the client's query on to the check's own URL.
	r := send(t, http.MethodGet, s.server.URL+"/v1/check?q=a", "", describe("POST /books/7", host)...)
	expectProblem(t, r, 403, "the query parameter q")
	for _, path := range []string{"/books/..%2f7", "/books/%zz", "/books/7#a", "books", "*"} {
		expectProblem(t, s.check("POST "+path, host), 400, "path")
	}
}

// The proxy may forward the path as it came, to an upstream that resolves no dots.
func TestDotSegmentsCannotLeaveARoute(t *testing.T) {
	for _, rest := range []string{"", ", {match: /}"} {
		s := start(t, open+"rules: {r: {limit: 9/min}}\nroutes: [{match: /free}, {match: [/api/, '/find/{q}'], rules: r}"+rest+"]")
		for _, path := range []string{"/api/../other", "/api/a/%2E%2e/../free", "/find/..;a", "/find/."} {
			expectProblem(t, s.check("GET "+path), 400, "dot segment")
		}
		expect(t, "remaining", s.remaining("r", "ip:127.0.0.1"), 9)
		for _, path := range []string{"/api/a/../b", "/api/./a", "/other/../api/a", "/other/../free", "/other/.well-known/."} {
			expect(t, "the status of "+path, s.check("GET "+path).status, 200)
		}
		expect(t, "remaining", s.remaining("r", "ip:127.0.0.1"), 6)
	}
}

func TestTheClientIsTheProxysPeerUnlessThatIsTrusted(t *testing.T) {
	for _, c := range []struct{ top, headers, client string }{
		{"", "X-Forwarded-For: 203.0.113.9", "203.0.113.9"},
		{"", "X-Forwarded-For: 192.0.2.1, 203.0.113.9", "203.0.113.9"},
		{"", "X-Forwarded-For: 192.0.2.1|X-Forwarded-For: 203.0.113.9", "203.0.113.9"},
		{"", "X-Forwarded-For: 192.0.2.1, 127.0.0.1", "127.0.0.1"},
		{"", "Accept: */*", "127.0.0.1"},
		{"trusted_proxies: 10.0.0.0/8", "X-Forwarded-For: 192.0.2.1, 203.0.113.9, 10.0.0.2, 10.0.0.1", "203.0.113.9"},
		{"trusted_proxies: 10.0.0.0/8", "X-Forwarded-For: 10.0.0.1", "10.0.0.1"},
		{"trusted_proxies: 127.0.0.1", "X-Forwarded-For: 192.0.2.1, unix:", "127.0.0.1"},
		{"trusted_proxies: 10.0.0.0/8\nclient_ip_header: True-Client", "X-Forwarded-For: 10.0.0.1|True-Client: 192.0.2.1", "192.0.2.1"},
		{"trusted_proxies: 10.0.0.0/8\nclient_ip_header: True-Client", "X-Forwarded-For: 203.0.113.9|True-Client: 192.0.2.1", "203.0.113.9"},
	} {
		s := start(t, oneRule("limit: 2/min")+c.top)
		s.check("GET /", strings.Split(c.headers, "|")...)
		expect(t, "with "+c.headers+", what "+c.client+" has left", s.remaining("r", "ip:"+c.client), 1)
	}
}

func TestTheChecksOwn200RefundsAndSettlesNothing(t *testing.T) {
	s := start(t, open+`
rules:
  refunded: {limit: 2/min, refund_on: 2xx}
  settled: {limit: 20/min, cost: 3, settle_header: X-Cost}
  trial: {limit: 5/min, refund_on: 200, mode: shadow}
routes: {match: /, rules: [refunded, settled, trial], response_headers: {X-Cost: "0"}}`)
	expect(t, "statuses", statuses(3, func() reply { return s.check("POST /login", "X-Cost: 0") }), "200 200 429")
	expect(t, "settled", s.remaining("settled", "ip:127.0.0.1"), 14)
	expect(t, "shadow", s.remaining("trial", "ip:127.0.0.1"), 2)
}

func TestACostFromAHeaderCountsAndOneFromTheBodyRefuses(t *testing.T) {
	s := start(t, oneRule("limit: 9/min, cost: {header: X-Rows}"))
	expect(t, "remaining", s.check("POST /", "X-Rows: 4").header.Get("X-RateLimit-Remaining"), "5")
	expectProblem(t, start(t, oneRule("limit: 9/min, cost: {json_array: /rows}")).check("POST /"), 400, "the body could not be read")
}

func TestAProxyThatDescribesBadlyIsToldSo(t *testing.T) {
	s := start(t, oneRule("limit: 2/min"))
	for _, path := range []string{"/v1/check", "/v1/check/nginx"} {
		for cause, headers := range map[string][]string{
			"must send X-Forwarded-Uri":          {"X-Forwarded-Method: GET", "X-Original-URI: /"},
			"must send X-Forwarded-Method":       {"X-Forwarded-Uri: /"},
			"X-Forwarded-Uri has several values": describe("GET /", "X-Forwarded-Uri: /free"),
			"is not a method":                    describe("GET,POST /"),
		} {
			expectProblem(t, send(t, http.MethodGet, s.server.URL+path, "", headers...), 400, cause)
		}
	}
	expect(t, "remaining", s.remaining("r", "ip:127.0.0.1"), 2)
}

func TestNginxGetsEveryRefusalAsAnEmpty403(t *testing.T) {
	s := start(t, oneRule("limit: 1/min, key: 'header:X-Team', on_missing_key: 401, status: 420, body: calm down"))
	for _, c := range []struct {
		request, header string
		status          int
		real, retry     string
	}{
		{"GET /", "X-Team: a", 200, "", ""},
		{"GET /", "X-Team: a", 403, "420", "60"},
		{"GET /", "Accept: */*", 403, "401", ""},
		{"GET /..%2f", "X-Team: a", 403, "400", ""},
	} {
		r := s.checkForNginx(c.request, c.header)
		expect(t, "the status", r.status, c.status)
		expect(t, "the body", r.body+r.header.Get("Content-Type"), "")
		expect(t, "Content-Length", r.header.Get("Content-Length"), "0")
		expect(t, "Sluice-Status", r.header.Get("Sluice-Status"), c.real)
		expect(t, "Retry-After", r.header.Get("Retry-After"), c.retry)
	}
}

func TestChecksAreInTheAccessLog(t *testing.T) {
	s := start(t, open+"log: {access: true}\nrules: {r: {limit: 1/min}}\nroutes: {name: api, match: /api/, rules: r}")
	s.check("PUT /api/a?secret=hunter2", "X-Forwarded-For: 203.0.113.9", "X-Forwarded-Host: a.test")
	s.check("GET /other")
	testserver.Eventually(t, "both are logged", func() bool { return strings.Count(s.access.String(), "\n") == 2 })
	log := s.access.String()
	for _, part := range []string{
		`"client":"203.0.113.9","method":"PUT","host":"a.test","path":"/api/a","status":200`,
		`"route":"api","outcome":"allowed"`, `"route":"(unmatched)","outcome":"allowed"`,
	} {
		expect(t, part+" is in "+log, strings.Contains(log, part), true)
	}
	expect(t, "the query is logged", strings.Contains(log, "hunter2"), false)
}

func TestThePublicListenerSpendsNothingOnARouteWithoutAnUpstream(t *testing.T) {
	s := start(t, oneRule("limit: 2/min"))
	expectProblem(t, send(t, http.MethodGet, serve(t, proxy.New(s.gateway)).URL, ""), 404, "no upstream")
	expect(t, "remaining", s.remaining("r", "ip:127.0.0.1"), 2)
}

func TestACheckNamesEveryIdentityHeader(t *testing.T) {
	s := start(t, `
decisions: {}
identity: {forward_headers: true, api_keys: {clients: [{id: acme, key: secret}]}}
routes: [{match: /}]
`)
	header := s.check("GET /", "X-API-Key: secret").header
	expect(t, "the headers", fmt.Sprintf("%q %q", header["Sluice-Api-Key-Id"], header["Sluice-Plan"]), `["acme"] [""]`)
	expect(t, "a false plan", s.check("GET /", "X-API-Key: secret", "Sluice-Plan: pro").status, 400)
	expect(t, "what an earlier check has set", s.check("GET /", "X-API-Key: secret", "Sluice-Plan: ", "Sluice-Api-Key-Id: acme").status, 200)
}

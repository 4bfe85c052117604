package faults

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func preflight(headers ...string) string {
	headers = append(headers, "Origin: https://app.example", "Access-Control-Request-Method: GET")
	return "OPTIONS" + strings.TrimPrefix(get("/", headers...), "GET")
}

func TestPreflightsSpendNoSharedRuleAndHaveALimit(t *testing.T) {
	needLinux(t)
	const file = `
identity: {api_keys: {clients: [{id: ann, key: key-of-ann}]}}
rules: {clients: {limit: 3/3650d}, everyone: {key: global, limit: 100/3650d}}
routes: {match: /, upstream: UPSTREAM, rules: [clients, everyone]}`
	g := serve(t, file, nil)
	stop := flood(t, g.Addr, 4, func(int) string { return preflight() })
	testserver.Eventually(t, "a preflight is refused", func() bool { return g.Metric("sluice_requests_total", `"limited"`) > 0 })
	expect(t, "the first 50 were served", stop().of(http.StatusOK) >= 50, true)
	expect(t, "another client's preflight", statusFrom(t, "127.0.0.3", g.Addr, preflight()), http.StatusOK)
	expect(t, "left for everyone", g.Balance("everyone", "global"), 100)

	for _, credential := range []string{"Authorization: Bearer x", "Cookie: a=b", "X-API-Key: invented"} {
		expect(t, credential, statusFrom(t, rude, g.Addr, preflight(credential)), http.StatusOK)
	}
	expect(t, "a fourth with credentials", statusFrom(t, rude, g.Addr, preflight("Cookie: a=b")), http.StatusTooManyRequests)

	g = serve(t, "rules: {r: {key: 'header:X-Token', limit: 1/h}}\nroutes: {match: /, upstream: UPSTREAM, rules: r}", nil)
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		expect(t, "with a rule's own key", statusFrom(t, rude, g.Addr, preflight("X-Token: a")), want)
	}

	g = serve(t, "preflight_limit: 1/h"+strings.Replace(file, "key: global", "key: global, count_preflight: true", 1), nil)
	expect(t, "within preflight_limit", statusFrom(t, rude, g.Addr, preflight()), http.StatusOK)
	expect(t, "past it", statusFrom(t, rude, g.Addr, preflight()), http.StatusTooManyRequests)
	expect(t, "left under count_preflight", g.Balance("everyone", "global"), 99)
}

func TestNoSpellingOfAKeyGetsANewBucket(t *testing.T) {
	header := func(lines ...string) (requests []string) {
		for _, line := range lines {
			requests = append(requests, get("/", line))
		}
		return requests
	}
	path := func(paths ...string) (requests []string) {
		for _, path := range paths {
			requests = append(requests, get(path))
		}
		return requests
	}
	host := func(name string) string { return "GET / HTTP/1.1\r\nHost: " + name + "\r\n\r\n" }
	for _, c := range []struct {
		key, match string
		// typed is the key, as an operator types it, of all the requests in same.
		typed           string
		same, ambiguous []string
		other           string
	}{
		{
			key: "param:id", match: "/p/{id}", typed: "param:42", other: get("/p/a%2Fb"),
			same: path("/p/42", "/p/%2F42", "/p/42%2f", "/p/%5C42", "/p/%2F%2F42;x", "/p/%34%32"),
		},
		{
			key: "param:id", match: "/p/{team}/{id}/", typed: "param:42", other: get("/p/a/43"),
			same: path("/p/a/42/x", "/p/a/42%2Fx", "/p/%2Fa/42"), ambiguous: path("/p/a%2F1/42"),
		},
		{
			key: "query:api_token", typed: "query:a", other: get("/?api_token=%zz"),
			same: path("/?api_token=a", "/?api_token=a"+strings.Repeat("&", 10_000), "/?api_token=a;b", "/?x=%;api_token=%61",
				"/?API_Token=a", "/?api.token=a", "/?api_token[]=a", "/?api%5Ftoken=a", "/?x=1;api_token=a", "/?api_token=a&next=/x;api_token=b&API_TOKEN=c"),
			ambiguous: path("/?api_token=b&api.token=a", "/?api_token=a&api_token=%zz"),
		},
		{
			key: "cookie:sid", typed: "cookie:%7B%22id%22:%22u1%22%7D", other: get("/", `Cookie: sid=é\ x`),
			same: header(`Cookie: sid={"id":"u1"}`, `Cookie: a=b;sid = {"id":"%751"}`, `Cookie: sid=; sid={"id":"u1"}`,
				"Cookie: "+strings.Repeat("a=b;", 4000)+`sid={"id":"u1"}`),
		},
		{
			key: "header:Authorization", typed: "header:bearer%20k1", other: get("/", "Authorization: Bearer K1"),
			same: header("Authorization: Bearer k1", "Authorization: bearer k1", "Authorization: BEARER \t k1"),
		},
		{
			key: "header:Authorization", typed: "header:Basic%20YTpiYw%3D%3D", other: get("/", "Authorization: Basic YTpi"),
			same: header("Authorization: Basic YTpiYw==", "Authorization: basic YTpiYw", "Authorization: Basic YTpiYx=="),
		},
		{
			key: "header:X-Team-Id", typed: "header:a", other: get("/", "X-Team-Id: b"),
			same: header("X-Team-Id: a", "X_Team_Id: a", "x-team_id: a"), ambiguous: []string{get("/", "X-Team-Id: b", "X_Team_Id: a")},
		},
		{
			key: "header:Host", typed: "header:a.example", other: host("b.example"),
			same: []string{host("a.example"), host("A.example:81"), host("a.example.")},
		},
	} {
		t.Run(c.key, func(t *testing.T) {
			g := serve(t, fmt.Sprintf(`
rules: {r: {key: %q, limit: 1/3650d, on_missing_key: skip}}
routes: {match: %q, upstream: UPSTREAM, rules: r}`, c.key, cmp.Or(c.match, "/")), nil)
			want := func(status int, requests ...string) {
				for _, text := range requests {
					expect(t, fmt.Sprintf("%.70q", text), statusFrom(t, "127.0.0.1", g.Addr, text), status)
				}
			}
			want(http.StatusOK, c.same[0], c.other)
			want(http.StatusTooManyRequests, append(c.same, c.other)...)
			want(http.StatusBadRequest, c.ambiguous...)
			expect(t, "the balance of "+c.typed, g.Balance("r", c.typed), 0)
		})
	}
}

func TestAnOverrideAppliesToEverySpellingOfItsKey(t *testing.T) {
	g := serve(t, fmt.Sprintf(`
rules:
  hosts: {key: "header:Host + route", limit: 1/h, overrides: {"header:big.example:8443 + route:hosts": unlimited}}
  tokens: {key: "header:Authorization", limit: 1/h, overrides: {"header:sha256-%x": 3/h}}
routes: [{name: hosts, match: /hosts, upstream: UPSTREAM, rules: hosts}, {match: /, upstream: UPSTREAM, rules: tokens}]`,
		sha256.Sum256([]byte("Token abc"))), nil)
	g.Expect("200·2 200·1 200·0 429·0", "/", "Authorization: token abc")
	for range 2 {
		expect(t, "the host", statusFrom(t, "127.0.0.1", g.Addr, "GET /hosts HTTP/1.1\r\nHost: big.example:8443\r\n\r\n"), http.StatusOK)
	}
}

func TestClientsNeverShareABucketByHowTheirAddressIsWritten(t *testing.T) {
	const header = "CloudFront-Viewer-Address: "
	g := serve(t, `
trusted_proxies: 127.0.0.1
client_ip_header: CloudFront-Viewer-Address
rules: {r: {limit: 1/3650d}}
routes: {match: /, upstream: UPSTREAM, rules: r}`, nil)
	for _, spellings := range [][]string{
		{"2001:db8:1:1:1:2:3:4:40001", "[2001:db8:1:1::9]:443", "2001:db8:1:1::5:443"},
		{"2001:db8:1:2:1:2:3:4:40001"},
		{"2001:db8::1:2:3:4:443", "2001:db8:0:0:1:2:3:4:40001"},
		{"192.0.2.1:40001", "64:ff9b::c000:201:40001", "[::ffff:192.0.2.1]:1", "2001:0:4136:e378:8000:63bf:3fff:fdfe:1"},
		{"64:ff9b::c000:202:40001"},
		{"2001:0:4136:e378:8000:63bf:3fff:fdfc:1"},
		{"[64:ff9b:1::c000:201]:1"},
		{"[64:ff9b:1::c000:202]:1"},
	} {
		g.Expect("200·0", "/", header+spellings[0])
		for _, spelling := range spellings {
			g.Expect("429·0", "/", header+spelling)
		}
	}
	expect(t, "unreadable addresses so far", g.Metric("sluice_unreadable_addresses_total"), 0)
	g.Expect("200·0 429·0", "/", header+"nobody")
	expect(t, "unreadable addresses", g.Metric("sluice_unreadable_addresses_total"), 2)
	expect(t, "warnings", strings.Count(g.Output(), "entry=nobody"), 1)
}

func TestASlashInParametersIsFineIfEveryReadingHasOneRoute(t *testing.T) {
	serve(t, anyRoute, nil).Expect("200", "/signin;next=%2Faccount")
	g := serve(t, "routes: [{match: /signin/admin, upstream: UPSTREAM}, {match: /a/b, upstream: UPSTREAM}, {match: /, upstream: UPSTREAM}]", nil)
	g.Expect("200", "/signin;next=%2Faccount")
	for _, path := range []string{"/signin;next=%2Fadmin", "/a%2Fb;x=%2Fy", "/x;y=%2F..%2Fa%2Fb"} {
		g.Expect("400", path)
	}
}

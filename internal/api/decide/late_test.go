package decide_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestWhatAClientHasAdmittedAloneCountsOnceUnderQuotas(t *testing.T) {
	s := start(t, `decisions: {forward_auth: false}
rules:
  slots: {key: ip, limit: 1 in flight}
  by-body: {key: "json:/team", limit: 1/month}
  sold: {key: ip, limit: [50/min, 100/month], settle_header: X-Cost, refund_on: [5xx]}
routes: [{match: /, rules: [slots, by-body, sold]}]`)
	const key = "ip:203.0.113.9"
	report := func(verb, id, body string) {
		t.Helper()
		r := send(t, "POST", s.server.URL+"/v1/late/"+verb, body, "Idempotency-Key: "+id)
		expect(t, r.body, strings.Contains(r.body, `"allowed":true`), true)
	}
	for range 2 {
		report("take", "take", `{"ttl": "5s", "claims": [`+claim("sold", key, 60)+`,`+claim("slots", key, 1)+`]}`)
		for i, response := range []string{
			`"status": 200`, `"status": 502`, `"status": 502, "left": true`, `"status": 200, "headers": [["x-cost", "30"]]`,
		} {
			report("admit", fmt.Sprint(i), `{"request": {"method": "POST", "target": "/", "peer": "203.0.113.9", "length": 9}, "response": {`+response+`}}`)
		}
	}
	peeked := send(t, "POST", s.server.URL+"/v1/peek", `{"claims": [`+claim("sold", key, 8)+`,`+claim("slots", key, 1)+`]}`).body
	for _, part := range []string{`{"allowed":true`, `"remaining":8,`, `"remaining":50,`} {
		expect(t, part+" in "+peeked, strings.Contains(peeked, part), true)
	}
}

func TestALateReportWaitsForWhatNamesItsCaller(t *testing.T) {
	var up atomic.Bool
	accounts := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, `{"id": "acme"}`)
	}))
	file := func(identity string) string {
		return open + "identity: " + fmt.Sprintf(identity, accounts.URL) + `
rules: {sold: {key: api_key, limit: 100/month}}
routes: [{match: /, rules: [sold]}]`
	}
	expectEach := func(s *service, key, part string) {
		t.Helper()
		for verb, body := range map[string]string{
			"late/take":  `{"claims": [{"rule": "sold", "api_key": "` + key + `"}]}`,
			"late/admit": `{"request": {"method": "GET", "target": "/", "headers": [["X-API-Key", "` + key + `"]]}, "response": {"status": 200}}`,
		} {
			r := s.post(verb, body)
			expect(t, part+" in "+r.body, strings.Contains(r.body, part), true)
		}
	}
	const lookup = "{api_keys: {lookup: {url: %q}}}"
	expectEach(start(t, file("{api_keys: {clients: [{id: a, key: b}]}, jwt: {jwks_url: %q, issuer: any, audience: any}}")), "none", `"unavailable":true`)
	expectEach(start(t, file(lookup)), "the-key-of-acme-0123456789", `"unavailable":true`)
	up.Store(true)
	s := start(t, file(lookup))
	expectEach(s, "the-key-of-acme-0123456789", `"allowed":true`)
	expect(t, "what is left", s.remaining("sold", "api_key:acme"), 98)
}

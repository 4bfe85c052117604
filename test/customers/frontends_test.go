package customers

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/api/decide"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/rulefile"
)

// sameCharges has a client's terms, and what becomes of its calls of cost 4, 4 and 30.
var sameCharges = []struct {
	name, terms, inFile, atRunTime string
	admitted, bucket               string
}{
	{name: "no plan", admitted: "yes yes no", bucket: "default: 2 of 10, 92 of 100"},
	{name: "a plan", terms: "plan: pro", admitted: "yes yes yes", bucket: "pro: 12 of 50, 462 of 500"},
	{name: "a plan in capitals", terms: "plan: PRO", admitted: "yes yes yes", bucket: "pro: 12 of 50, 462 of 500"},
	{name: "a plan that the rule does not list", terms: "plan: gold", admitted: "yes yes no", bucket: "default: 2 of 10, 92 of 100"},
	{name: "an unlimited plan", terms: "plan: staff", admitted: "yes yes yes", bucket: "staff: "},
	{name: "a billing day", terms: "billing_start: 2026-01-17, zone: Asia/Tokyo", admitted: "yes yes no", bucket: "default: 2 of 10, 92 of 100 until the 17th"},
	{name: "limits of its own", terms: "plan: pro, limits: {api: 5/day}", admitted: "yes no no", bucket: "pro: 1 of 5, 496 of 500"},
	{name: "an override in the file", terms: "plan: pro", inFile: "40/day", admitted: "yes yes yes", bucket: "pro: 2 of 40"},
	{name: "a block in the file", terms: "plan: pro", inFile: "blocked", admitted: "no no no", bucket: "pro: "},
	{name: "an override at run time", terms: "plan: pro", atRunTime: "6/month", admitted: "yes no no", bucket: "pro: 46 of 50, 2 of 6"},
	{name: "both overrides", inFile: "[3/day, 70/month]", atRunTime: "39/day", admitted: "yes yes yes", bucket: "default: 1 of 39, 32 of 70"},
}

// frontEnds are the ways to charge a client, all under one file and on one store.
type frontEnds struct {
	replica
	envoy string
	rules *rulefile.Rules
}

var waysToCharge = map[string]func(f frontEnds, id string, cost int) (admitted bool){
	"proxy": func(f frontEnds, id string, cost int) bool {
		return f.Get("/", "X-API-Key: "+id+"-secret", fmt.Sprint("X-Cost: ", cost)).Status == http.StatusOK
	},
	"forward-auth": func(f frontEnds, id string, cost int) bool {
		request := requestOf(f.decisions+"/v1/check", id, cost)
		request.Header.Set("X-Forwarded-Method", http.MethodGet)
		request.Header.Set("X-Forwarded-Uri", "/")
		response := must(http.DefaultClient.Do(request))
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	},
	"json": func(f frontEnds, id string, cost int) bool {
		var answer decide.Answer
		post(f.t, f.decisions+"/v1/take", fmt.Sprintf(`{"claims": [{"rule": "api", "key": "api_key:%s", "cost": %d}]}`, id, cost), &answer)
		return answer.Allowed
	},
	"envoy": func(f frontEnds, id string, cost int) bool {
		var answer struct{ OverallCode string }
		post(f.t, f.envoy+"/json", fmt.Sprintf(`{"domain": "edge", "hitsAddend": %d, "descriptors": [{"entries": [{"key": "api_key", "value": %q}]}]}`, cost, id), &answer)
		return answer.OverallCode == "OK"
	},
	"rulefile-take": func(f frontEnds, id string, cost int) bool {
		return must(f.rules.Take(f.t.Context(), "api", "api_key:"+id, int64(cost))).Allowed()
	},
	"rulefile-wrap": func(f frontEnds, id string, cost int) (admitted bool) {
		f.rules.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { admitted = true })).ServeHTTP(httptest.NewRecorder(), requestOf("http://service.test/", id, cost))
		return admitted
	},
}

func requestOf(url, id string, cost int) *http.Request {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	request.RemoteAddr = "192.0.2.1:1"
	request.Header.Set("X-API-Key", id+"-secret")
	request.Header.Set("X-Cost", strconv.Itoa(cost))
	return request
}

func post(t *testing.T, url, body string, into any) {
	response := must(http.Post(url, "application/json", strings.NewReader(body)))
	defer response.Body.Close()
	expect(t, "the error of the answer from "+url, json.NewDecoder(response.Body).Decode(into), nil)
}

func clientID(way string, row int) string { return fmt.Sprint(way, "-", row) }

func startFrontEnds(t *testing.T) frontEnds {
	var clients, overrides string
	for way := range waysToCharge {
		for row, c := range sameCharges {
			id := clientID(way, row)
			clients += fmt.Sprintf("\n      - {id: %s, key: %[1]s-secret, %s}", id, c.terms)
			if c.inFile != "" {
				overrides += fmt.Sprintf("\n      api_key:%s: %s", id, c.inFile)
			}
		}
	}
	envoy := testserver.FreeAddr(t)
	config := onRedis(testserver.Redis(t, asDocumented(false)...)) + `
envoy: {listen: '` + envoy + `', domains: [{domain: edge, descriptors: [{key: api_key, rule: api}]}]}
routes: [{match: /, upstream: $UPSTREAM, rules: api}]
identity:
  api_keys:
    clients:` + clients + `
rules:
  api:
    key: api_key
    cost: {header: X-Cost}
    limit: [10/day, 100/month from billing]
    plans: {pro: [50/day, 500/month], staff: unlimited}
    overrides:` + overrides
	f := frontEnds{replica: startReplica(t, config), envoy: "http://" + envoy}
	f.AwaitListening(t, envoy)
	for way := range waysToCharge {
		for row, c := range sameCharges {
			if c.atRunTime != "" {
				set(f.Gateway, "api_key:"+clientID(way, row), c.atRunTime, "")
			}
		}
	}
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	expect(t, "the file's error", os.WriteFile(path, []byte(strings.ReplaceAll(config, "$UPSTREAM", "http://127.0.0.1:1")), 0o600), nil)
	f.rules = must(rulefile.Load(path))
	t.Cleanup(func() { _ = f.rules.Close(context.Background()) })
	return f
}

func TestEveryFrontEndChargesAClientAlike(t *testing.T) {
	t.Parallel()
	f := startFrontEnds(t)
	for way, charge := range waysToCharge {
		for row, c := range sameCharges {
			id, admitted := clientID(way, row), []string{}
			for _, cost := range []int{4, 4, 30} {
				admitted = append(admitted, map[bool]string{true: "yes", false: "no"}[charge(f, id, cost)])
			}
			b := f.bucket("api_key:" + id)
			bucket := b.Plan + ": " + balances(b)
			for _, l := range b.Limits {
				if l.Quota != nil && l.ResetsAt.Day() != 1 {
					bucket += fmt.Sprintf(" until the %dth", l.ResetsAt.Day())
				}
			}
			expect(t, "the admissions with "+c.name+", by "+way, strings.Join(admitted, " "), c.admitted)
			expect(t, "the bucket with "+c.name+", by "+way, bucket, c.bucket)
		}
	}
}

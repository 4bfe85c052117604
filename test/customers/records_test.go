package customers

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/api/decide"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// replica is a gateway that also has the JSON API.
type replica struct {
	*testserver.Gateway
	t         *testing.T
	decisions string
}

func startReplica(t *testing.T, config string) replica {
	addr := testserver.FreeAddr(t)
	g := serve(t, 1, config+"\ndecisions: {listen: '"+addr+"'}\n")[0]
	g.AwaitListening(t, addr)
	return replica{g, t, "http://" + addr}
}

// try makes a call of the JSON API with one claim on the rule api.
func (r replica) try(verb, key, more string) (status int, body string) {
	return r.send(verb, fmt.Sprintf(`{"claims": [{"rule": "api", "key": %q}]%s}`, key, more))
}

func (r replica) send(verb, claims string) (status int, body string) {
	response := must(http.Post(r.decisions+"/v1/"+verb, "application/json", strings.NewReader(claims)))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (r replica) call(verb, key string) (answer decide.Answer) {
	r.t.Helper()
	status, body := r.try(verb, key, "")
	if err := json.Unmarshal([]byte(body), &answer); err != nil || status != http.StatusOK {
		r.t.Fatalf("%s answered %d: %s", verb, status, body)
	}
	return answer
}

// change makes a call such as credit on a key's bucket under the rule api.
func (r replica) change(verb, key string, fields map[string]any) (b admin.Bucket) {
	r.t.Helper()
	fields["rule"], fields["key"] = "api", key
	r.Admin(http.MethodPost, "/v1/buckets/"+verb, fields, &b)
	return b
}

func (r replica) bucket(key string) (b admin.Bucket) {
	r.t.Helper()
	r.Admin(http.MethodGet, "/v1/buckets?rule=api&key="+key, nil, &b)
	return b
}

func balances(b admin.Bucket) string {
	var all []string
	for _, l := range b.Limits {
		all = append(all, fmt.Sprint(l.Remaining, " of ", l.Capacity))
	}
	return strings.Join(all, ", ")
}

// passed sends requests to the replicas in turn, and counts those that are admitted.
func passed(requests int, to []replica, headers ...string) (count int) {
	for i := range requests {
		if to[i%len(to)].Get("/", headers...).Status == http.StatusOK {
			count++
		}
	}
	return count
}

// fleet starts pairs of replicas on one store. Each test has clients of its own, so they share no bucket.
type fleet struct {
	store   string
	service *accounts
	clients int
}

func (f *fleet) start(t *testing.T, rule string) replica {
	return startReplica(t, f.store+f.service.identity()+"usage_path: /usage\nroutes: [{match: /, upstream: $UPSTREAM, rules: api}]\nrules: {api: {key: api_key, "+rule+"}}")
}

func (f *fleet) pair(t *testing.T, rule string) []replica {
	return []replica{f.start(t, rule), f.start(t, rule)}
}

// client returns the key of a new client with some terms, and the header of its API key.
func (f *fleet) client(terms string) (key, header string) {
	f.clients++
	id := fmt.Sprint("svc", f.clients)
	return "api_key:" + id, f.service.issue(id+"-secret", fmt.Sprintf(`{"id": %q%s}`, id, terms))
}

func TestReplicasAgreeAboutACustomersRecords(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		f := &fleet{store: store, service: newAccounts(t)}
		t.Run("credit goes to the longest quota", f.testCreditGoesToTheQuota)
		t.Run("use counts what credit paid for", f.testUseCountsCredit)
		t.Run("a peek refills nothing", f.testAPeekRefillsNothing)
		t.Run("a rollout switches no limit off", f.testARolloutKeepsItsLimits)
		t.Run("a client's plan is the default", f.testTheClientsPlanIsTheDefault)
		t.Run("a take keeps the billing day", f.testATakeKeepsTheBillingDay)
		t.Run("a bare id is refused", f.testABareIDIsRefused)
		t.Run("an override serves at once", f.testAnOverrideServesAtOnce)
		t.Run("credit outlasts an override", f.testCreditOutlastsAnOverride)
		t.Run("a pause shows", f.testAPauseShows)
		t.Run("a reset keeps credit", f.testAResetKeepsCredit)
	})
}

func (f *fleet) testCreditGoesToTheQuota(t *testing.T) {
	both := f.pair(t, "limit: [2/h, 1000/month]")
	key, header := f.client("")
	both[0].Get("/usage", header)
	expect(t, "after a credit", balances(both[1].change("credit", key, map[string]any{"tokens": 500})), "2 of 2, 1500 of 1000")
	expect(t, "the requests that pass", passed(30, both[:1], header), 2)
	expect(t, "after a credit to the rate", balances(both[0].change("credit", key, map[string]any{"tokens": 3, "limit": "1h"})), "3 of 2, 1498 of 1000")
	unknown := both[0].TryAdmin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "api", "key": key, "tokens": 1, "limit": "week"})
	expectIn(t, unknown.Body, `"status":400`, "1h, month")
}

func (f *fleet) testUseCountsCredit(t *testing.T) {
	both := f.pair(t, "limit: 10/month")
	key, header := f.client("")
	expect(t, "the first calls", passed(10, both, header), 10)
	both[0].change("credit", key, map[string]any{"tokens": 20})
	expect(t, "the calls on credit", passed(15, both[:1], header), 15)

	var usage app.Usage
	expect(t, "the page's error", json.Unmarshal([]byte(both[0].Get("/usage", header).Body), &usage), nil)
	shown, stored := usage.Rules[0].Limits[0], both[1].bucket(key).Limits[0]
	expect(t, "used and credit on the page", [2]int64{shown.Used, shown.Credit}, [2]int64{25, 5})
	expect(t, "used and credit for operators", [2]int64{stored.Used, stored.Credit}, [2]int64{25, 5})
	year, month, _ := time.Now().UTC().Date()
	expect(t, "resets_at", stored.ResetsAt.UTC(), time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC))
}

func (f *fleet) testAPeekRefillsNothing(t *testing.T) {
	both := f.pair(t, "limit: 100/min")
	key, header := f.client(`, "limits": {"api": "5/h"}`)
	expect(t, "the requests that pass", passed(6, both[:1], header), 5)
	expect(t, "the peek allows", both[1].call("peek", key).Allowed, false)
	expect(t, "those that pass after it", passed(6, both, header), 0)
}

func (f *fleet) testARolloutKeepsItsLimits(t *testing.T) {
	both := []replica{f.start(t, "limit: [100/s, 3/h]"), f.start(t, "limit: [100/s, 5/day]")}
	_, header := f.client("")
	expect(t, "the requests that pass", passed(60, both, header), 3+5)
}

func (f *fleet) testTheClientsPlanIsTheDefault(t *testing.T) {
	both := f.pair(t, "limit: 10/month, plans: {pro: 100/month}")
	key, header := f.client(`, "plan": "pro"`)
	expect(t, "the requests that pass", passed(40, both[:1], header), 40)
	taken := both[1].call("take", key)
	expect(t, "the take", fmt.Sprint(taken.Allowed, taken.Remaining, " ", taken.Results[0].Plan), "true 59 pro")
}

func (f *fleet) testATakeKeepsTheBillingDay(t *testing.T) {
	both := f.pair(t, "limit: 100/month from billing")
	key, header := f.client(`, "billing_start": "2026-01-02"`)
	both[0].Get("/usage", header)
	expect(t, "what the period's first take leaves", both[1].call("take", key).Remaining, 99)
	both[0].Expect("200·98", "/", header)
	quota := both[0].bucket(key).Limits[0]
	expect(t, "the quota and its last day", fmt.Sprint(quota.Capacity, quota.ResetsAt.Day()), "100 2")

	key, header = f.client(`, "billing_start": "2026-01-15"`)
	both[0].Get("/usage", header)
	both[1].send("take", `{"claims": [{"rule": "api", "key": "`+key+`", "zone": "UTC"}]}`)
	expect(t, "the last day after a take that states only a zone", both[0].bucket(key).Limits[0].ResetsAt.Day(), 15)
}

func (f *fleet) testABareIDIsRefused(t *testing.T) {
	both := f.pair(t, "limit: 10/month")
	key, header := f.client("")
	both[0].Expect("200·9", "/", header)
	for _, verb := range []string{"take", "peek", "charge", "refund"} {
		status, body := both[1].try(verb, strings.TrimPrefix(key, "api_key:"), "")
		expect(t, "the status of a "+verb, status, http.StatusBadRequest)
		expectIn(t, body, key)
	}
	expect(t, "a key that is nobody's id", both[1].call("take", "nightly-job").Remaining, 9)
}

// override sets or, with no limit, removes an override, and waits for both replicas.
func override(t *testing.T, both []replica, key, limit string, capacity int64) {
	if limit == "" {
		remove(both[0].Gateway, key)
	} else {
		set(both[0].Gateway, key, limit, "")
	}
	testserver.Eventually(t, "the other replica follows", func() bool { return both[1].bucket(key).Limits[0].Capacity == capacity })
}

func (f *fleet) testAnOverrideServesAtOnce(t *testing.T) {
	both := f.pair(t, "limit: 5/day")
	key, header := f.client("")
	expect(t, "the requests that pass", passed(8, both, header), 5)
	override(t, both, key, "100/day", 100)
	expect(t, "those under the override", passed(10, both, header), 10)
	override(t, both, key, "", 5)
	expect(t, "those after it", passed(10, both, header), 0)
}

func (f *fleet) testCreditOutlastsAnOverride(t *testing.T) {
	both := f.pair(t, "limit: 5/day")
	for _, during := range []bool{false, true} {
		key, header := f.client("")
		passed(2, both, header)
		override(t, both, key, "1000/day", 1000)
		if during {
			both[1].change("credit", key, map[string]any{"tokens": 50})
		} else {
			both[1].Expect("200·997", "/", header)
		}
		override(t, both, key, "", 5)
		if !during {
			expect(t, "once the override has ended", balances(both[0].bucket(key)), "3 of 5")
			both[0].change("credit", key, map[string]any{"tokens": 50})
		}
		expect(t, "the requests that pass", passed(60, both, header), 53)
	}
}

func (f *fleet) testAPauseShows(t *testing.T) {
	both := f.pair(t, "limit: 1000/day")
	key, header := f.client("")
	both[0].Expect("200·999", "/", header)
	status, _ := both[1].try("pause", key, `, "ttl": "10m"`)
	expect(t, "the pause's status", status, http.StatusOK)
	both[0].Expect("429·0", "/", header)
	expectIn(t, both[0].Get("/usage", header).Body, "paused_until")
	b := both[0].bucket(key)
	expect(t, "what remains, and the minutes of the pause", fmt.Sprint(b.Remaining, (b.PausedForMS+59_999)/60_000), "0 10")
	shown := both[0].RunAdminCommand("bucket", "get", "api", key)
	expectIn(t, shown, "paused for another", "0 of 1000, full in")
}

func (f *fleet) testAResetKeepsCredit(t *testing.T) {
	both := f.pair(t, "limit: 10/month")
	key, header := f.client("")
	passed(10, both, header)
	both[0].change("credit", key, map[string]any{"tokens": 10})
	expect(t, "the calls on credit", passed(4, both[:1], header), 4)
	expect(t, "after a reset", balances(both[1].change("reset", key, map[string]any{})), "16 of 10")
	expect(t, "after one that removes credit", balances(both[1].change("reset", key, map[string]any{"remove_credit": true})), "10 of 10")
}

func TestAKeysPlanComesFromTheCredentialThatGaveTheKey(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-thirty-two-bytes-or-more"
	g := startReplica(t, `
identity:
  jwt: {secret: `+secret+`}
  api_keys: {clients: [{id: acme, key: acme-secret, plan: pro}, {id: carol, key: carol-secret}]}
rules:
  api: {key: api_key, limit: 2/h, plans: {pro: 1000/h}}
  users: {key: user, limit: 2/h, plans: {pro: 1000/h}}
routes: [{match: /users, upstream: $UPSTREAM, rules: users}, {match: /, upstream: $UPSTREAM, rules: api}]`)
	bearer := func(user, plan string) string {
		claims := jwt.MapClaims{"sub": user, "plan": plan, "exp": time.Now().Add(time.Hour).Unix()}
		return "Authorization: Bearer " + must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret)))
	}
	expect(t, "a key with no plan, beside a pro token", passed(20, []replica{g}, carol, bearer("dave", "pro")), 2)
	g.Expect("200·1 200·0 429·0", "/users", acme, bearer("erin", ""))
	g.Expect("200·999", "/users", carol, bearer("dave", "pro"))
}

func TestCreditGoesToTheNewPlanOfAClientThatHasNotUsedItYet(t *testing.T) {
	t.Parallel()
	file := func(plan string) string {
		return `
identity: {api_keys: {clients: [{id: acme, key: acme-secret, plan: ` + plan + `}]}}
rules: {api: {key: api_key, limit: 1/day, plans: {free: 10/day, pro: 100/day}}}
routes: [{match: /, upstream: "http://127.0.0.1:1", rules: api}]`
	}
	g := startReplica(t, file("free"))
	g.call("take", "api_key:acme")
	g.Reload(file("pro") + "\ndecisions: {listen: '" + strings.TrimPrefix(g.decisions, "http://") + "'}")
	expect(t, "the bucket", balances(g.change("credit", "api_key:acme", map[string]any{"tokens": 500})), "600 of 100")
}

func TestAnOutageThatOnlyReadsOfTermsMeetOpensTheBreaker(t *testing.T) {
	t.Parallel()
	redis, service := testserver.Redis(t), newAccounts(t)
	g := startReplica(t, "store: {url: 'redis://"+redis.Addr+"'}"+service.identity()+`
rules: {api: {key: api_key, limit: 10/month, on_store_error: deny}}
routes: [{match: /, upstream: $UPSTREAM, rules: api}]`)
	g.AwaitStore()
	redis.Signal(syscall.SIGSTOP)
	defer redis.Signal(syscall.SIGCONT)
	expect(t, "the take is unavailable", g.call("take", "api_key:stranger").Unavailable, true)
	testserver.Eventually(t, "the store is known to be down", func() bool { return g.Metric("sluice_store_up") == 0 })
}

package billing

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const priceList = `[{"id": "openai", "model_match": {"equals": "small"}, "models": [
	{"id": "small", "match": {"equals": "small"}, "prices": {"input_mtok": 0.15, "output_mtok": 0.6, "cache_video_read_mtok": 1}},
	{"id": "big", "match": {"starts_with": "big"}, "prices": {"input_mtok": 2.5, "output_mtok": 10}}]}]`

// lab is two replicas before a provider whose every answer has 1,001 tokens in and 100 out.
type lab struct {
	t            *testing.T
	replicas     []*testserver.Gateway
	file, prices string
}

func openLab(t *testing.T, limit string) *lab {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Model string }
		if json.NewDecoder(r.Body).Decode(&asked) == nil && r.URL.Path == "/v1/chat/completions" {
			fmt.Fprintf(w, `{"model":%q,"usage":{"prompt_tokens":1001,"completion_tokens":100}}`, asked.Model)
		}
	}))
	t.Cleanup(provider.Close)
	l := &lab{t: t, prices: fileWith(t, "prices.json", "\uFEFF"+strings.ReplaceAll(priceList, "\n", "\r\n"))}
	l.file = fmt.Sprintf(`
store: {%s}
usage: {%s}
usage_path: /usage
grants: {secret: the secret that signs these grants}
prices: {file: %q}
identity: {api_keys: {clients: [{id: search, key: search-key}, {id: research, key: research-key, plan: open}]}}
rules: {team: {key: api_key, cost: llm, limit: LIMIT, plans: {open: unlimited}}}
routes: {match: /, upstream: %q, rules: team}
`, onRedis(testserver.Redis(t).Addr), ledgerAt(testserver.Postgres(t).URL), l.prices, provider.URL)
	for range 2 {
		l.replicas = append(l.replicas, testserver.Serve(t, testserver.Sluice(), l.under(limit)))
	}
	return l
}

func (l *lab) under(limit string) string {
	return strings.Replace(l.file, "LIMIT", limit+"/year from "+halfAYearAgo, 1)
}

// ask returns what is left after the estimate, or else the status.
func (l *lab) ask(replica int, team, path, model string, headers ...string) string {
	request := must(http.NewRequest(http.MethodPost, l.replicas[replica].URL+path, strings.NewReader(`{"max_tokens":100,"model":"`+model+`"}`)))
	for _, line := range append(headers, "X-API-Key: "+team+"-key") {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	if must(io.Copy(io.Discard, response.Body)); response.StatusCode != http.StatusOK {
		return response.Status
	}
	return response.Header.Get("Sluice-Budget-Remaining") + response.Header.Get("X-RateLimit-Remaining")
}

const chat = "/v1/chat/completions"

func TestTheLedgerSaysWhichTeamSpentWhatOnWhichModel(t *testing.T) {
	t.Parallel()
	l := openLab(t, "$500")
	for i := range 10 {
		l.ask(i%2, "search", chat, "small")
		l.ask(i%2, "research", chat, "big-2027")
	}
	l.ask(0, "search", chat, "big")
	expect(t, "an unlimited team's model that has no price", l.ask(0, "research", chat, "huge"), "400 Bad Request")
	g := l.replicas[1]
	await(t, "the export", func() string { return g.RunAdminCommand("usage", "--by", "model", "--csv") }, `rule,key,model,requests,used,credit_used,granted,overage,input_tokens,output_tokens,cache_read_tokens,cache_write_tokens,final,unit
team,api_key:research,big-2027,10,0.03503,0.00,0.00,0.00,10010,1000,0,0,false,dollars
team,api_key:search,big,1,0.003503,0.00,0.00,0.00,1001,100,0,0,false,dollars
team,api_key:search,small,10,0.00211,0.00,0.00,0.00,10010,1000,0,0,false,dollars
`)
	expectIn(t, g.RunAdminCommand("usage", "--rule", "team", "--key", "search"), "$0.005613", "$500.00")
	expectIn(t, g.RunAdminCommand("usage", "--json", "--key", "search"), `"rule":"team"`, `"unit":"microdollars","requests":11,"used":5613,"included":500000000`)
	expectIn(t, g.Get("/usage", "X-API-Key: search-key").Body, `"rule":"team","unit":"microdollars"`, `"used":5613`)
	expect(t, "the warnings of a class that is not counted apart", strings.Count(g.Output(), "cache_video_read_mtok"), 1)

	for range 2 {
		l.ask(1, "search", "/v9/novel", "small")
	}
	await(t, "the answers that could not be read", func() float64 { return g.Metric("sluice_llm_unknown_answers_total") }, 2)
	expect(t, "the warnings of them", strings.Count(g.Output(), "path=/v9/novel"), 1)
}

func TestAnOperatorReadsAndTypesDollars(t *testing.T) {
	t.Parallel()
	l := openLab(t, "$5")
	g := l.replicas[0]
	l.ask(1, "search", chat, "big")
	expectIn(t, g.RunAdminCommand("bucket", "credit", "team", "search", "--dollars", "2.50"), "$7.496497 remaining", "$7.496497 of $5.00", "$0.003503 used, $2.50 credit")
	expectIn(t, g.RunAdminCommand("bucket", "get", "team", "search", "--json"), `"microdollars"`, "7496497")
	expectIn(t, fail(t, g.AdminCommand("bucket", "credit", "team", "search", "--tokens", "5")), "--dollars")
	expectIn(t, fail(t, g.AdminCommand("override", "set", "team", "search", "900/year")), "are in dollars")
	expectIn(t, g.RunAdminCommand("override", "set", "team", "search", "$900.50/year"), "$900.50 per year")
	granted := g.RunAdminCommand("grant", "team", "search", "--dollars", "$1")
	expectIn(t, granted, "can spend $1.00 more")
	_, header, _ := strings.Cut(granted, "by sending:")
	expect(t, "what the grant has left", l.ask(1, "search", chat, "big", strings.TrimSpace(header)), "0.999")
}

func TestARuleThatChangesItsUnitNeverReadsTokensAsDollars(t *testing.T) {
	t.Parallel()
	l := openLab(t, "5000000")
	g := l.replicas[0]
	l.ask(0, "search", chat, "big")
	g.RunAdminCommand("override", "set", "team", "search", "9000000/year")
	grant := "Sluice-Grant: " + g.Grant("team", "api_key:search", 7_000_000)
	g.Reload(l.under("$5"))
	expect(t, "what is left in dollars", l.ask(0, "search", chat, "big", grant), "4.999")
	await(t, "the rows", func() string {
		rows := g.RunAdminCommand("usage", "--json")
		return fmt.Sprint(strings.Contains(rows, `"unit":"microdollars","requests":1,"used":3503`), strings.Contains(rows, `"requests":1,"used":1101`))
	}, "true true")
	g.Reload(l.under("5000000"))
	expect(t, "what is left in tokens", l.ask(0, "search", chat, "big"), "8998799")
}

func TestABadPriceFileLeavesTheOldPricesInForce(t *testing.T) {
	t.Parallel()
	l := openLab(t, "$5")
	g := l.replicas[0]
	check(t, os.WriteFile(l.prices, []byte(strings.Replace(priceList, `"output_mtok": 10`, `"output_mtok": "ten"`, 1)), 0o600))
	expectIn(t, g.TryReload(l.under("$5")).Body, "prices.json", `model \"big\": prices: output_mtok: want a number`)
	expect(t, "what is left", l.ask(0, "search", chat, "big"), "4.999")
	// A change of the file alone is enough for a reload.
	check(t, os.WriteFile(l.prices, []byte(strings.Replace(priceList, `"small"}, "prices"`, `"tiny"}, "prices"`, 1)), 0o600))
	testserver.Eventually(t, "the new model has a price", func() bool { return l.ask(0, "search", chat, "tiny") != "400 Bad Request" })
}

package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const prices = `prices:
  models:
    small: {input: 1, output: 2}
    big: {input: 10, cache_read: 1, output: 50}
`

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

// awaitLog waits for a request to end with some text in its line.
func (s *site) awaitLog(part string) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Log(s.logs.String())
		}
	}()
	testserver.Eventually(s.T, "the log has "+part, func() bool { return strings.Contains(s.logs.String(), part) })
}

func TestABudgetInDollarsIsSpentAtEachModelsPrice(t *testing.T) {
	s := openLogged(t, prices+oneRule("{cost: llm, limit: $0.01/day}"),
		answering(`{"model":"big","usage":{"prompt_tokens":1000,"completion_tokens":100,"prompt_tokens_details":{"cached_tokens":900}}}`))
	s.send(chat, `{"model":"small","max_tokens":100}`).is(200).
		has("Sluice-Budget-Limit: 0.01", "Sluice-Budget-Remaining: 0.0098", "X-RateLimit-Remaining:", "RateLimit:")
	s.awaitLog(`"costs":{"r":6900},"units":{"r":"microdollars"},"model":"big","usage":{"cache_read":900,"input":100,"output":100}`)
	s.send(chat, `{"model":"big","max_tokens":100}`).is(429).has("Sluice-Budget-Remaining: 0.0031", "Retry-After: 16416", "Retry-After-Ms: 16416000")
	s.upstreamSaw(1)
}

func TestACallWithNoPriceIsRefusedBeforeItIsForwarded(t *testing.T) {
	for _, limit := range []string{"$1/day", "$1/day, plans: {anonymous: unlimited}"} {
		s := open(t, prices+oneRule("{cost: llm, limit: "+limit+"}"), nil)
		for body, cause := range map[string]string{
			`{"model":"huge"}`: `the model \"huge\" has no price`, `{"model":"small","model":"huge"}`: "huge", `{"prompt":"Hi"}`: "names no model",
			`{"model":"small","service_tier":"priority"}`: `service_tier: priority\" has no price`, `{"model":["big"]}`: "has no price",
		} {
			s.send(chat, body).is(400).says(cause)
		}
		s.send("POST /model/small/converse", `{"serviceTier":{"type":"priority"}}`).is(400).says("priority")
		s.send("POST /model/small/invoke", `{}`, "X-Amzn-Bedrock-Service-Tier: priority").is(400).says("priority")
		s.upstreamSaw(0)
	}
}

func TestASearchOfTheWebIsNeverFree(t *testing.T) {
	const own = "    seeker: {input: 0, output: 0, web_search: 5}\n    by-call: {request: 7}\n    a-search-preview: {input: 0, output: 0}\n"
	const rule, tool = "{cost: llm, limit: $1/day}", `"tools":[{"name":"a"},{"type":"web_search_20250305"}]`
	twice := answering(`{"usage":{"input_tokens":1,"server_tool_use":{"web_search_requests":2}}}`)
	s := open(t, prices+own+oneRule(rule), twice)
	for _, rest := range []string{
		tool, `"tools":[{"type":"web\u005fsearch"}]`, `"tools":[{"google_search":{}}]`, `"tools":{"googleSearchRetrieval":{}}`, `"model":"a-search-preview"`,
	} {
		s.send(chat, `{"model":"small",`+rest+"}").is(400).says("prices.web_search")
	}
	s.upstreamSaw(0)
	s.send(chat, `{"model":"small","tools":[{"type":"function","name":"web_search","googleSearch":null}]}`).is(200)
	s.send(chat, `{"model":"seeker",`+tool+"}").is(200)

	priced := prices + own + "  web_search: 10\n" + oneRule(rule)
	s = openLogged(t, priced, twice)
	for model, cost := range map[string]int{"small": 20_001, "seeker": 10_000, "by-call": 7000} {
		s.send(chat, `{"model":"`+model+`",`+tool+"}").is(200)
		s.awaitLog(fmt.Sprintf(`"costs":{"r":%d}`, cost))
	}
	s = openLogged(t, priced, answering(`{"usage":{"completion_tokens":9,"completion_tokens_details":{"reasoning_tokens":4}}}`))
	s.send(chat, `{"model":"a-search-preview"}`).is(200)
	s.awaitLog(`"costs":{"r":10000},"units":{"r":"microdollars"},"model":"a-search-preview","usage":{"output":9,"web_search":1}`)
}

func TestRespellingOrRepeatingAModelGetsNoCheaperPrice(t *testing.T) {
	for _, c := range [][2]string{
		{chat, `"model":"BIG "`}, {chat, `"model":"small","model":"big"`}, {chat, `"model":"big","model":"small"`}, {chat, `"model":"small","MODEL":"big"`},
		{chat, `"mod\u0065l":"b\u0069g"`}, {chat, `"model":"vendor/big"`}, {chat, `"model":"ｂｉｇ"`},
		{"POST /v1beta/models/big:generateContent", `"model":"small"`}, {"POST /openai/deployments/small/chat/completions", `"model":"big"`},
	} {
		s := openLogged(t, prices+"    '*': {input: 0, output: 0}\n"+oneRule("{cost: llm, limit: $1/day}"), answering(`{"usage":{"completion_tokens":10}}`))
		s.send(c[0], "{"+c[1]+"}").is(200)
		s.awaitLog(`"costs":{"r":500}`)
	}
}

func TestDollarsAndTokensDoNotCapEachOthersEstimates(t *testing.T) {
	s := openLogged(t, prices+`
rules:
  team: {cost: llm, limit: $0.001/day}
  tokens: {key: global, cost: {llm: {cache_read: 0, output: 2}}, limit: 1000000/day}
  few: {cost: llm, limit: 10/day}
  money: {key: global, cost: llm, limit: $1/day}
routes: [{match: /a/, upstream: UPSTREAM, rules: [team, tokens]}, {match: /, upstream: UPSTREAM, rules: [few, money]}]`,
		answering(`{"usage":{"input_tokens":10,"cache_read_input_tokens":500,"output_tokens":3}}`))
	s.send("POST /a/v1/messages", `{"model":"big","max_tokens":5000}`).has("Sluice-Budget-Remaining: 0.00", "X-RateLimit-Remaining: 990000")
	s.awaitLog(`"costs":{"team":750,"tokens":16}`)
	s.send("POST /v1/messages", `{"model":"big","max_tokens":5000}`).has("Sluice-Budget-Remaining: 0.75", "X-RateLimit-Remaining: 0")
}

// pair returns two replicas of one file, on one Redis.
func pair(t *testing.T, file string, upstream http.HandlerFunc) [2]*site {
	file = "store: {url: 'redis://" + testserver.Redis(t).Addr + "', timeout: 10s}\n" + file
	return [2]*site{openLogged(t, file, upstream), openLogged(t, file, upstream)}
}

func TestFiftyStreamsOnTwoReplicasPassABudgetOnlyByWhatTheyUseBeyondTheirEstimates(t *testing.T) {
	var decided sync.WaitGroup
	decided.Add(50)
	replicas := pair(t, prices+oneRule("{cost: llm, limit: $0.50/year with overage $1}"), func(w http.ResponseWriter, _ *http.Request) {
		emit(w, word)
		decided.Done()
		decided.Wait()
		emit(w, `data: {"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":1100}}`+"\n\n", done)
	})
	got := statuses(func(i int) answer {
		a := replicas[i%2].send(chat, `{"model":"big","max_tokens":1000,"stream":true}`)
		if a.status != http.StatusOK {
			decided.Done()
		}
		return a
	})
	if got[200] != 30 || got[429] != 20 {
		t.Errorf("the statuses are %v", got)
	}
	// Each of the thirty has cost $0.05501, and $0.50 was included.
	replicas[0].get("/v1/models").is(429).has("Sluice-Overage: 1.1503")
}

func TestTwoReplicasSendNothingUntilTheProvidersWaitEnds(t *testing.T) {
	for name, refuse := range map[string]func(http.ResponseWriter){
		"milliseconds": func(w http.ResponseWriter) {
			w.Header()["Retry-After-Ms"], w.Header()["Retry-After"] = []string{"30000"}, []string{"500"}
			w.WriteHeader(http.StatusTooManyRequests)
		},
		"overloaded": func(w http.ResponseWriter) { w.Header().Set("Retry-After", "30"); w.WriteHeader(529) },
		"gemini": func(w http.ResponseWriter) {
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, gzipped(`{"error":{"code":429,"details":[{"violations":[]},{"retryDelay":"30.0s"}]}}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			replicas := pair(t, oneRule("{key: global, cost: llm, limit: [100000/min, 1000000/month], follow_upstream: true}"), func(w http.ResponseWriter, _ *http.Request) { refuse(w) })
			replicas[0].send(chat, asks).has("X-Limited-By:")
			for _, s := range replicas {
				wait, _ := time.ParseDuration(s.send(chat, asks).is(429).has("X-Limited-By: sluice").header.Get("Retry-After-Ms") + "ms")
				if wait <= 0 || wait > 30*time.Second {
					t.Errorf("the wait is %s", wait)
				}
			}
			replicas[0].upstreamSaw(1)
			replicas[1].upstreamSaw(0)
		})
	}
}

func TestAPauseIsForOneKeyAndEndsWithinTenMinutes(t *testing.T) {
	s := open(t, oneRule("{key: 'header:K', limit: 100/s, follow_upstream: true}"), func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Retry-After", r.URL.Query().Get("wait")); r.URL.Path == "/busy" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	s.get("/busy", "K: a").is(503)
	s.get("/?wait=9", "K: a").is(200)
	s.get("/busy?wait=86400", "K: a").is(503)
	s.get("/", "K: b").is(200)
	s.clock.Advance(10*time.Minute - time.Second)
	s.get("/", "K: a").is(429).has("Retry-After: 1", "Retry-After-Ms:")
	s.clock.Advance(time.Second)
	s.get("/", "K: a").is(200)
}

func TestAStreamIsAskedForItsUsageAndTheClientDoesNotSeeIt(t *testing.T) {
	const usage = `data: {"choices":[],"usage":{"prompt_tokens":15,"completion_tokens":20000}}` + "\n\n"
	asked := strings.Replace(word, "]}", `],"usage":null}`, 1) + usage + done
	for _, c := range []struct {
		route, body, header, want string
		cost                      int64
	}{
		{"", asks, "Accept-Encoding: gzip", word + done, 20015},
		{"", `{"stream":true,"stream_options":{"include_usage":true}}`, "A: b", asked, 20015},
		{"include_usage: false", asks, "A: b", word + done, 1},
		{"", asks, "Authorization: AWS4-HMAC-SHA256 Credential=x", word + done, 100},
		{"", asks, "Signature: sig1=:abc:", word + done, 100},
		{"request_headers: {Authorization: Bearer ours}", asks, "Authorization: AWS4-HMAC-SHA256 Credential=x", word + done, 20015},
	} {
		s := openLogged(t, "rules: {r: {cost: llm, limit: 100000/day}}\nroutes: {match: /, upstream: UPSTREAM, rules: r, "+c.route+"}", func(w http.ResponseWriter, r *http.Request) {
			answer := word + done
			if bytes.Contains(must(io.ReadAll(r.Body)), []byte(`"include_usage":true`)) {
				answer = asked
			}
			// A short answer that is written at once has a length.
			fmt.Fprint(w, answer)
		})
		if got := s.send(chat, c.body, c.header).is(200).body; got != c.want {
			t.Errorf("%+v: the client got %q", c, got)
		}
		s.awaitLog(fmt.Sprintf(`"costs":{"r":%d}`, c.cost))
	}
	s := open(t, "rules: {r: "+tokenRule+"}\nroutes: {match: /, upstream: UPSTREAM, rules: r, request_headers: {Authorization: Bearer ours}}", nil)
	s.send(chat, asks, "Signature: forged").is(400).says("must set stream_options.include_usage itself")
}

func TestAnUpstreamThatRejectsTheOptionGetsTheRequestAsItCame(t *testing.T) {
	s := openLogged(t, oneRule(tokenRule), func(w http.ResponseWriter, r *http.Request) {
		body := string(must(io.ReadAll(r.Body)))
		switch {
		case strings.Contains(body, "invalid") || strings.Contains(body, "stream_options") && !strings.Contains(body, "new"):
			w.Header().Set("X-Rejected", "yes")
			http.Error(w, "not permitted: "+body, http.StatusUnprocessableEntity)
		case strings.Contains(body, "bad"):
			http.Error(w, "a bad prompt", http.StatusBadRequest)
		default:
			fmt.Fprint(w, r.Header.Get("Content-Encoding"), body)
		}
	})
	seen := int64(0)
	for _, c := range []struct {
		body, want string
		status     int
		sends      int64
	}{
		{`{"model":"old","stream":true}`, `{"model":"old","stream":true}`, 200, 2},
		{`{"model":"old","stream":true}`, `{"model":"old","stream":true}`, 200, 1},
		{`{"model":"new","stream":true}`, "include_usage", 200, 1},
		{`{"model":"new","stream":true,"prompt":"bad"}`, "a bad prompt", 400, 1},
		// A client cannot make the gateway stop asking.
		{`{"model":"new","stream":true,"prompt":"invalid"}`, `"invalid"}`, 422, 2},
		{`{"model":"new","stream":true}`, "include_usage", 200, 1},
		{`{"model":"odd","stream":true,"stream":false}`, "not permitted", 422, 1},
		{`{"model":"odd","stream":true,"stream_options":{"x":1},"stream_options":null}`, "not permitted", 422, 1},
		{`{"model":"odd","stream":true}`, `true}`, 200, 2},
	} {
		got := s.send(chat, c.body).is(c.status)
		if got.says(c.want); c.status == http.StatusOK {
			got.has("X-Rejected:")
		}
		seen += c.sends
		s.upstreamSaw(seen)
	}
	packed := gzipped(`{"model":"packed","stream":true}`)
	s = open(t, oneRule(tokenRule), func(w http.ResponseWriter, r *http.Request) {
		if string(must(io.ReadAll(r.Body))) != packed || r.Header.Get("Content-Encoding") != "gzip" {
			http.Error(w, "stream_options is unknown", http.StatusBadRequest)
		}
	})
	s.send(chat, packed, asGzip).is(200)
}

func TestAFinalUsageThatFollowsAHangUpIsTheCost(t *testing.T) {
	const finished = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	left := make(chan struct{})
	s := openLogged(t, oneRule(tokenRule), func(w http.ResponseWriter, _ *http.Request) {
		emit(w, finished)
		<-left
		emit(w, used(150))
	})
	response := must(http.DefaultTransport.RoundTrip(s.request(chat, `{"max_tokens":9000,"stream":true}`)))
	must(io.ReadFull(response.Body, make([]byte, len(finished))))
	response.Body.Close()
	<-s.ended
	close(left)
	if got := s.awaitCosts(1); got != 150 {
		t.Errorf("it costs %d", got)
	}
}

func TestWhatEachKindOfCallCosts(t *testing.T) {
	long := `{"messages":[{"content":"` + strings.Repeat("word ", 8000) + `"}]}`
	packed := string(must(zstd.NewWriter(nil)).EncodeAll([]byte(`{"max_tokens":77}`), nil))
	for _, c := range []struct {
		target, body, header, answer string
		cost                         int64
	}{
		{"POST /v1/messages", asks, "A: b", `{"usage":{"input_tokens":200,"output_tokens":10,"iterations":[{"type":"compaction","input_tokens":5000,"output_tokens":300},
			{"type":"message","input_tokens":200,"output_tokens":10}]}}`, 5510},
		{"POST /v1/messages/count_tokens", long, "A: b", `{"input_tokens":10000}`, 1},
		// A server that takes any path is still paid for.
		{"POST /v1/messages/count_tokens", long, "A: b", `{"usage":{"total_tokens":900}}`, 900},
		{"POST /model/nova/converse", `{"inferenceConfig":{"maxTokens":50}}`, "A: b", `{}`, 50},
		{"POST /model/nova/converse", asks, "A: b", `{"usage":{"inputTokens":30,"outputTokens":600}}`, 630},
		{chat, `{"max_tokens":100}`, "A: b", `{"choices":[{"message":{"content":"Hi"}}],"usage":{"total_tokens":0}}`, 0},
		{"POST /v1/responses", packed, "Content-Encoding: zstd", `{}`, 77},
	} {
		s := openLogged(t, oneRule(tokenRule), answering(c.answer))
		s.send(c.target, c.body, c.header).is(200)
		if got := s.awaitCosts(1); got != c.cost {
			t.Errorf("%s costs %d for %s, want %d", c.target, got, c.answer, c.cost)
		}
	}
}

func TestEmbeddingsReserveNothingForAnAnswer(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(50)
	s := open(t, oneRule("{cost: llm, limit: 5000/min}"), func(http.ResponseWriter, *http.Request) { arrived.Done(); arrived.Wait() })
	got := statuses(func(int) answer {
		a := s.send("POST /v1/embeddings", `{"input":"`+strings.Repeat("word", 10)+`"}`)
		if a.status != http.StatusOK {
			arrived.Done()
		}
		return a
	})
	if got[200] != 50 {
		t.Errorf("the statuses are %v", got)
	}
}

func TestACallThatCannotBeCountedIsRefusedUnlessItIsExempt(t *testing.T) {
	s := open(t, `
rules: {r: {cost: llm, limit: 10000/day, unless: {path: /v1/videos}}}
routes: [{match: /jobs, upstream: UPSTREAM, rules: r, rewrite: {from: /jobs, to: /v1/batches}}, {match: /, upstream: UPSTREAM, rules: r}]`, nil)
	s.send("POST /v1/responses", `{"background":true}`).is(400).says("cannot count this call, since its work is done later, in the background")
	s.send("POST /jobs", `{}`).is(400).says("its work is done later")
	s.send("POST /model/nova/converse-stream", `{}`).is(400).says("binary stream")
	s.get("/v1/realtime", "Connection: Upgrade", "Upgrade: websocket").is(400).says("WebSocket")
	s.upstreamSaw(0)
	s.send("POST /v1/videos", `{}`).is(200)
	s.send(chat, `{}`, "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c").is(200)
}

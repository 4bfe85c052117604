package faults

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// withHeaders adds whole lines to a request's head.
func withHeaders(request, lines string) string {
	return strings.Replace(request, "Host:", lines+"Host:", 1)
}

func shortLines(count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "%x:\r\n", i)
	}
	return lines.String()
}

// wideLines are as many and as long as a head may have.
var wideLines = strings.ReplaceAll(shortLines(250), ":", ": "+strings.Repeat("a", 240))

// inflating returns a request whose body of about 1 KB inflates to 1 MB.
func inflating(path string) string {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	fmt.Fprintf(z, `{"messages": [%s1], "max_tokens": 5}`, strings.Repeat("1,", 499_000))
	z.Close()
	return withHeaders(post(path, packed.Len(), packed.String()), "Content-Encoding: gzip\r\n")
}

const loginByEmail = "rules: {r: {key: 'ip + json:/email', limit: 5/min}}\nroutes: {match: /, upstream: UPSTREAM, rules: r}"

func TestAHeadHasAtMost256Lines(t *testing.T) {
	g := serve(t, anyRoute, nil)
	for lines, want := range map[int]int{256: http.StatusOK, 257: http.StatusRequestHeaderFieldsTooLarge} {
		expect(t, fmt.Sprint("the status with ", lines), statusFrom(t, "127.0.0.1", g.Addr, withHeaders(get("/"), shortLines(lines-1))), want) // and Host
	}
}

func TestCompleteHeadsShareOneBudget(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	for connections, lines := range map[int]string{600: shortLines(9000), 4000: wideLines} {
		g := serve(t, loginByEmail, readAll)
		bystander := open(t, "127.0.0.3", g.Addr, withHeaders(post("/", 14, `{"email"`), wideLines))
		for range connections {
			open(t, rude, g.Addr, withHeaders(post("/", 100, ""), lines))
		}
		expect(t, "a new bystander", statusFrom(t, "127.0.0.4", g.Addr, withHeaders(post("/", 14, `{"email": "a"}`), wideLines)), http.StatusOK)
		fmt.Fprint(bystander, `: "a"}`)
		expect(t, "the bystander who came first", readStatus(bufio.NewReader(bystander)), http.StatusOK)
		if peak := g.PeakMemory(t); peak > 300e6 {
			t.Errorf("the gateway took %d MB for %d connections", peak/1e6, connections)
		}
	}
}

func TestAnEvictedRequestKeepsNoSocket(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	for _, rule := range []string{"limit: 1000000/min, cost: llm", "limit: 1000000/min, settle_header: X-Cost", "limit: 100000 in flight"} {
		var arrived atomic.Int64
		g := testserver.Serve(t, confined(), withUpstream(t, "trusted_proxies: 127.0.0.1\nrules: {r: {"+rule+"}}\nroutes: {match: /, upstream: UPSTREAM, rules: r}",
			func(w http.ResponseWriter, r *http.Request) {
				if readAll(w, r); r.URL.Path == "/slow" {
					arrived.Add(1)
					<-r.Context().Done()
				}
			}))
		for i := range int64(1500) {
			open(t, "127.0.0.1", g.Addr, withHeaders(post("/slow", 17, `{"max_tokens": 5}`), fmt.Sprintf("X-Forwarded-For: 192.0.2.%d\r\n", i%3)))
			if i%100 == 99 {
				testserver.Eventually(t, "the upstream has them", func() bool { return arrived.Load() > i })
			}
		}
		expect(t, "a probe", statusFrom(t, "127.0.0.4", strings.TrimPrefix(g.AdminURL, "http://"), get("/healthz")), http.StatusOK)
		expect(t, "a bystander", statusFrom(t, "127.0.0.4", g.Addr, get("/")), http.StatusOK)
		expect(t, "descriptors are left", len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", g.ID())))) < 1000, true)
		g.Kill()
	}
}

func TestTheWorkOnOneClientsRefusedBodiesIsBounded(t *testing.T) {
	needLinux(t)
	for _, key := range []string{"key: ip", `key: api_key, unless: {"json:/model": free}`} {
		refuseManyBodies(t, key)
	}
}

func refuseManyBodies(t *testing.T, key string) {
	t.Helper()
	const first, second = "X-API-Key: first-key\r\n", "X-API-Key: second-key\r\n"
	g := serve(t, `
identity: {api_keys: {clients: [{id: a, key: first-key}, {id: b, key: second-key}]}}
rules: {tokens: {`+key+`, limit: 1000/day, cost: llm}, requests: {limit: 5/min}}
routes: {match: /, upstream: UPSTREAM, rules: [tokens, requests]}`, func(w http.ResponseWriter, r *http.Request) {
		readAll(w, r)
		fmt.Fprint(w, `{"usage": {"total_tokens": 5}}`)
	})
	const small = `{"max_tokens": 5}`
	expect(t, "a small request", statusFrom(t, rude, g.Addr, withHeaders(post("/", len(small), small), first)), http.StatusOK)
	request, start, decoded := inflating("/"), time.Now(), 0
	for range 200 {
		answer := answerFrom(t, rude, g.Addr, withHeaders(request, first))
		expect(t, "the refusal", fmt.Sprint(answer.Status, answer.Header["Retry-After"] != nil), "429 true")
		if !strings.Contains(answer.Body, "large bodies have been refused") {
			decoded++
		}
	}
	if most := 10 + int(time.Since(start).Seconds()*1.1); decoded > most || decoded == 0 {
		t.Errorf("%d bodies were decoded, want at most %d", decoded, most)
	}
	expect(t, "a small request after them", statusFrom(t, rude, g.Addr, withHeaders(post("/", len(small), small), first)), http.StatusOK)
	expect(t, "another client's large one", statusFrom(t, "127.0.0.3", g.Addr, withHeaders(request, second)), http.StatusOK)
}

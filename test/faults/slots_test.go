package faults

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const upgrade = "Connection: Upgrade\r\nUpgrade: websocket"

// threeGateways runs them on one store, with more of its settings, and with the rule r on every path.
func threeGateways(t *testing.T, url, settings, rule string, upstream http.HandlerFunc) (fleet [3]*testserver.Gateway) {
	file := withUpstream(t, fmt.Sprintf("store: {url: %q, %s}\nrules: {r: %s}\nroutes: {match: /, upstream: UPSTREAM, rules: r}", url, settings, rule), upstream)
	for i := range fleet {
		fleet[i] = testserver.Serve(t, testserver.Sluice(), file)
		fleet[i].AwaitStore()
	}
	return fleet
}

// workload is an upstream that answers in every shape, and knows the most requests that it has worked on at once.
type workload struct {
	pause time.Duration

	mu        sync.Mutex
	now, most int
}

func (l *workload) add(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now += n
	l.most = max(l.most, l.now)
}

var shapes = []string{"/short", "/long", "/stream", "/empty", "/socket"}

// ServeHTTP counts a request until just before its last bytes.
func (l *workload) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.add(1)
	finish := func() {
		time.Sleep(l.pause)
		l.add(-1)
	}
	switch r.URL.Path {
	case "/long":
		w.Header().Set("Content-Length", "100001")
		fmt.Fprint(w, strings.Repeat("x", 100_000))
	case "/stream":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
	case "/socket":
		conn, _, _ := w.(http.Hijacker).Hijack() // the server speaks HTTP/1
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\n%s\r\n\r\nfirst", upgrade)
		finish()
		return
	}
	finish()
	fmt.Fprint(w, "x")
}

// fetch reads a response to its end, which for a WebSocket is the end of the connection. It gives 200 for any that was served.
func fetch(t *testing.T, g *testserver.Gateway, path string) int {
	if path != "/socket" {
		status := g.Get(path).Status
		if path == "/empty" && status == http.StatusNoContent {
			return http.StatusOK
		}
		return status
	}
	conn := open(t, "127.0.0.1", g.Addr, get(path, upgrade))
	defer conn.Close()
	from := bufio.NewReader(conn)
	status := readStatus(from)
	if status != http.StatusSwitchingProtocols {
		return status
	}
	_, _ = io.Copy(io.Discard, from) // a reset is an end too
	return http.StatusOK
}

func TestThreeGatewaysKeepToThreeInFlight(t *testing.T) {
	testserver.Long(t)
	onEachStore(t, func(t *testing.T, url string) {
		for _, wait := range []string{"0s", "1s"} {
			upstream := &workload{pause: 20 * time.Millisecond}
			fleet := threeGateways(t, url, "", "{limit: 3 in flight, on_store_error: deny, max_wait: "+wait+"}", upstream.ServeHTTP)
			var clients sync.WaitGroup
			var answers tally
			for client := range 15 {
				clients.Go(func() {
					for turn := client; answers.of(http.StatusOK) < 150 && answers.of(0) == 0; turn++ {
						answers.add(fetch(t, fleet[turn%len(fleet)], shapes[client%len(shapes)]))
					}
				})
			}
			clients.Wait()
			upstream.add(0)
			expect(t, "requests without an answer", answers.of(0), 0)
			expect(t, "the most at the upstream, with a max_wait of "+wait, upstream.most, 3)
			testserver.Eventually(t, "every slot is free", func() bool { return fleet[0].Balance("r", "ip:127.0.0.1") == 3 })
		}
	})
}

func TestRequestsInSequenceAreNeverRefused(t *testing.T) {
	testserver.Long(t)
	onEachStore(t, func(t *testing.T, url string) {
		fleet := threeGateways(t, url, "", "{limit: 1 in flight}", new(workload).ServeHTTP)
		var answers tally
		for i := range 1000 {
			answers.add(fetch(t, fleet[i%len(fleet)], shapes[i%len(shapes)]))
		}
		answers.only(t, "the client", http.StatusOK)
	})
}

func TestAKilledGatewaysSlotsComeBack(t *testing.T) {
	testserver.Long(t)
	const ttl = 1500 * time.Millisecond
	onEachStore(t, func(t *testing.T, url string) {
		var held atomic.Int64
		fleet := threeGateways(t, url, fmt.Sprint("slot_ttl: ", ttl), "{limit: 3 in flight}", func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/held" {
				held.Add(1)
				<-r.Context().Done()
			}
		})
		for _, g := range []*testserver.Gateway{fleet[0], fleet[0], fleet[1]} {
			open(t, "127.0.0.1", g.Addr, get("/held"))
		}
		testserver.Eventually(t, "the upstream has all three", func() bool { return held.Load() == 3 })
		time.Sleep(ttl + ttl/4)
		fleet[2].Expect("429·0", "/")

		fleet[0].Signal(syscall.SIGKILL)
		fleet[0].ExitCode(t)
		time.Sleep(ttl)
		fleet[2].Expect("200·1", "/")
	})
}

func TestThreeGatewaysShareABan(t *testing.T) {
	testserver.Long(t)
	onEachStore(t, func(t *testing.T, url string) {
		fleet := threeGateways(t, url, "", "{limit: 1/day, ban: {after: 3, for: 7d}}", nil)
		fleet[0].Expect("200·0", "/")
		for i, g := range fleet {
			expect(t, fmt.Sprint("refusal ", i+1, " announces the ban"), g.Get("/").Header.Get("Retry-After") == "604800", i == 2)
		}
		fleet[1].Admin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "r", "key": "ip:127.0.0.1", "tokens": 5}, nil)
		fleet[1].Expect("429·0 429·0", "/")
		var bans float64
		for _, g := range fleet {
			bans += g.Metric("sluice_bans_total", `rule="r"`)
		}
		expect(t, "bans", bans, 1)

		fleet[0].Admin(http.MethodPost, "/v1/buckets/reset", map[string]any{"rule": "r", "key": "ip:127.0.0.1"}, nil)
		fleet[0].Expect("200·0", "/")
	})
}

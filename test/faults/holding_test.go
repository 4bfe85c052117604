package faults

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	anyRoute  = "\nroutes: {match: /, upstream: UPSTREAM}"
	rowsRoute = `
rules: {rows: {limit: 5/3650d, cost: {json_array: ""}}}
routes: {match: /, upstream: UPSTREAM, rules: rows}`
)

func TestAThrottledClientIsRefusedBeforeItsBodyIsRead(t *testing.T) {
	needLinux(t)
	g := serve(t, rowsRoute, readAll)
	expect(t, "five rows", statusFrom(t, rude, g.Addr, post("/", 11, "[1,2,3,4,5]")), http.StatusOK)
	for _, length := range []int{100, 1_000_000} {
		expect(t, "an unfinished upload", statusFrom(t, rude, g.Addr, post("/", length, "[1,")), http.StatusTooManyRequests)
	}
	expect(t, "one over HTTP/2", statusOf(clientFrom(t, rude, true).Post(g.URL, "", unfinished("[1,"))), http.StatusTooManyRequests)
}

func TestARefusalBeforeTheBodyIsARefusalToTheStoreToo(t *testing.T) {
	testserver.Long(t)
	const file = `
rules: {rows: {key: "query:k", limit: 1/h, cost: {json_array: ""}}}
routes: {match: /, upstream: UPSTREAM, rules: rows}`
	client := clientFrom(t, "127.0.0.1", false)
	send := func(g *testserver.Gateway, key int) int {
		return statusOf(client.Post(fmt.Sprint(g.URL, "/?k=", key), "", strings.NewReader("[1]")))
	}
	g := serve(t, "store: {max_keys: 500}"+file, readAll)
	for key := range 2000 {
		send(g, key)
		if key < 20 {
			send(g, key)
		}
	}
	for key := range 20 {
		expect(t, "a throttled key after a flood", send(g, key), http.StatusTooManyRequests)
	}

	redis := testserver.LinkedRedis(t)
	g = serve(t, "store: {url: 'redis://"+redis.PublicAddr()+"'}"+file, readAll)
	g.AwaitStore()
	send(g, 0)
	before, start := redis.Link.RoundTrips(), time.Now()
	for range 200 {
		expect(t, "a throttled key", send(g, 0), http.StatusTooManyRequests)
	}
	// The refusal cache asks again after 90 ms.
	if trips, most := redis.Link.RoundTrips()-before, 2+int64(time.Since(start)/(90*time.Millisecond)); trips > most {
		t.Errorf("%d round trips, want at most %d", trips, most)
	}
}

func TestBodiesShareOneBudgetFairly(t *testing.T) {
	needLinux(t)
	g := serve(t, "body_memory: 8MiB"+rowsRoute, readAll)
	padded := "[1]" + strings.Repeat(" ", 999_997)
	var answers tally
	var uploads []net.Conn
	for range 12 {
		conn := open(t, rude, g.Addr, post("/", len(padded), padded[:900_000]))
		uploads = append(uploads, conn)
		go func() { answers.add(readStatus(bufio.NewReader(conn))) }()
	}
	testserver.Eventually(t, "all but a quarter of the budget is refused", func() bool { return answers.of(http.StatusServiceUnavailable) >= 10 })
	expect(t, "another client's upload", statusFrom(t, "127.0.0.3", g.Addr, post("/", len(padded), padded)), http.StatusOK)
	for _, conn := range uploads {
		conn.Close()
	}
	testserver.Eventually(t, "its share is back", func() bool { return statusFrom(t, rude, g.Addr, post("/", len(padded), padded)) == http.StatusOK })
}

func TestABodyThatARuleReadsHasADeadline(t *testing.T) {
	needLinux(t)
	g := serve(t, "idle_timeout: 500ms"+rowsRoute, readAll)
	expect(t, "HTTP/1", statusFrom(t, rude, g.Addr, post("/", 100, "[1,")), http.StatusRequestTimeout)
	expect(t, "HTTP/2", statusOf(clientFrom(t, rude, true).Post(g.URL, "", unfinished("[1,"))), http.StatusRequestTimeout)
	expect(t, "the tokens left", g.Balance("rows", "ip:"+rude), 5)
}

func TestIdleConnectionsOfWhoeverHoldsMostGiveWay(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	g := testserver.Serve(t, confined(), withUpstream(t, anyRoute, nil))
	early := open(t, "127.0.0.3", g.Addr, get("/"))
	answers := bufio.NewReader(early)
	expect(t, "a bystander's first request", readStatus(answers), http.StatusOK)
	for range 1100 {
		open(t, rude, g.Addr, "")
		open(t, rude, strings.TrimPrefix(g.AdminURL, "http://"), "")
	}
	expect(t, "a new bystander", statusFrom(t, "127.0.0.4", g.Addr, get("/")), http.StatusOK)
	expect(t, "a probe", statusFrom(t, "127.0.0.4", strings.TrimPrefix(g.AdminURL, "http://"), get("/healthz")), http.StatusOK)
	_, _ = io.WriteString(early, get("/")) // the read fails too
	expect(t, "the oldest connection, which is the bystander's", readStatus(answers), http.StatusOK)
	expect(t, "some were shed", g.Metric("sluice_connections_shed_total", `"max_connections"`) >= 600, true)
	expect(t, "no more are open than the bound", g.Metric("sluice_connections") <= 440, true)
}

func TestBusyConnectionsAndStreamsCannotCrowdOthersOut(t *testing.T) {
	needLinux(t)
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			held := make(chan struct{}, 20)
			g := serve(t, "max_connections: 10"+anyRoute, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/hold" {
					held <- struct{}{}
					<-r.Context().Done()
				}
			})
			client := clientFrom(t, rude, http2)
			for range 10 {
				go func() { statusOf(client.Get(g.URL + "/hold")) }()
				<-held
			}
			expect(t, "the same client is served more", statusOf(client.Get(g.URL)) == http.StatusOK, false)
			g.Expect("200", "/")
		})
	}
}

func TestOneClientCannotHoldAllOfATrustedProxysConnections(t *testing.T) {
	held := make(chan struct{}, 10)
	g := serve(t, "max_connections: 10\ntrusted_proxies: 127.0.0.1"+anyRoute, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			held <- struct{}{}
		}
		readAll(w, r)
	})
	for range 10 {
		open(t, "127.0.0.1", g.Addr, strings.Replace(post("/", 100, "x"), "Host:", "X-Forwarded-For: 192.0.2.1\r\nHost:", 1))
		<-held
	}
	g.Expect("200", "/", "X-Forwarded-For: 192.0.2.2")
}

func TestStreamsToAnH2CUpstreamAreNotConnections(t *testing.T) {
	const streams = 30
	arrived, finish := make(chan struct{}), make(chan struct{})
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-finish
	}))
	upstream.Config.Protocols = new(http.Protocols)
	upstream.Config.Protocols.SetUnencryptedHTTP2(true)
	upstream.Start()
	defer upstream.Close()
	g := serve(t, "max_connections: 5\nroutes: {match: /, upstream: 'h2c://"+upstream.Listener.Addr().String()+"'}", nil)
	client, statuses := clientFrom(t, "127.0.0.1", true), make(chan int, streams)
	for range streams {
		go func() { statuses <- statusOf(client.Get(g.URL)) }()
		select {
		case <-arrived:
		case status := <-statuses:
			close(finish)
			t.Fatalf("a stream got %d", status)
		}
	}
	close(finish)
	for range streams {
		expect(t, "the status", <-statuses, http.StatusOK)
	}
}

func TestUnfinishedHeadersShareOneBudget(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	g := serve(t, anyRoute, nil)
	long := "GET / HTTP/1.1\r\nHost: test\r\nX-Long: " + strings.Repeat("a", 60_000)
	bystander := open(t, "127.0.0.3", g.Addr, long)
	for range 3000 {
		open(t, rude, g.Addr, long)
	}
	_, _ = io.WriteString(bystander, "\r\n\r\n") // the read fails too
	expect(t, "a bystander's long header", readStatus(bufio.NewReader(bystander)), http.StatusOK)
	if peak := g.PeakMemory(t); peak > 150e6 {
		t.Errorf("the gateway took %d MB", peak/1e6)
	}
}

func TestTheBoundOnOneClientSparesTrustedProxies(t *testing.T) {
	needLinux(t)
	g := serve(t, "max_connections_per_client: 2\ntrusted_proxies: 127.0.0.3"+anyRoute, nil)
	for source, want := range map[string]string{rude: "[200 200 0]", "127.0.0.3": "[200 200 200]"} {
		var got []int
		for range 3 {
			got = append(got, readStatus(bufio.NewReader(open(t, source, g.Addr, get("/")))))
		}
		expect(t, source, fmt.Sprint(got), want)
	}
}

func TestAFloodOfKeysEvictsFromItsOwnRule(t *testing.T) {
	testserver.Long(t)
	const logins, floodKeys = 200, 40_000
	g := serve(t, `
store: {max_keys: 10000}
rules: {logins: {key: "query:k", limit: 1/h}, other: {key: "query:k", limit: 1/h}}
routes: [{match: /login, upstream: UPSTREAM, rules: logins}, {match: /, upstream: UPSTREAM, rules: other}]`, nil)
	for i := range logins {
		g.Expect("200·0 429·0", fmt.Sprint("/login?k=", i))
	}
	var running sync.WaitGroup
	for first := range 8 {
		running.Go(func() {
			for i := first; i < floodKeys; i += 8 {
				g.Get(fmt.Sprint("/?k=", i))
				g.Get(fmt.Sprint("/?k=", i))
			}
		})
	}
	running.Wait()
	// The logins that come after the flood find room too.
	for i := range logins {
		g.Expect("200·0", fmt.Sprint("/login?k=", logins+i))
	}
	for i := range 2 * logins {
		g.Expect("429·0", fmt.Sprint("/login?k=", i))
	}
}

func TestALogsReaderCannotHoldUpRequests(t *testing.T) {
	testserver.Long(t)
	reader, writer, err := os.Pipe()
	check(t, err)
	defer writer.Close()
	cmd := testserver.Sluice()
	cmd.Stdout = writer
	g := testserver.Serve(t, cmd, withUpstream(t, "log: {access: true}"+anyRoute, nil))
	dropped := func() float64 { return g.Metric("sluice_log_lines_dropped_total", `"access"`) }
	for i := 0; i < 4000 && !t.Failed(); i++ {
		g.Expect("200", "/"+strings.Repeat("a", 2000))
	}
	whileStalled := dropped()
	expect(t, "lines were dropped while the reader stalled", whileStalled > 0, true)

	reader.Close()
	g.Expect("200 200", "/")
	testserver.Eventually(t, "the lines for a closed pipe are counted", func() bool { return dropped() > whileStalled })
	g.Expect("200", "/")
}

func TestRoutesWithNoTrafficAddNoMetrics(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	var file strings.Builder
	file.WriteString("rules: {r: {limit: 10/s}}\ndefault_rules: r\nroutes:\n")
	for i := range 10_000 {
		fmt.Fprintf(&file, "  - {match: /r%d, upstream: UPSTREAM}\n", i)
	}
	g := serve(t, file.String(), nil)
	g.Expect("200·9", "/r7")
	before := g.PeakMemory(t)
	var scrapes sync.WaitGroup
	for range 8 {
		scrapes.Go(func() {
			expect(t, "a scrape is under 50 KB", len(g.Admin(http.MethodGet, "/metrics", nil, nil)) < 50_000, true)
		})
	}
	scrapes.Wait()
	expect(t, "the scrapes took under 50 MB", g.PeakMemory(t)-before < 50e6, true)
	expect(t, "the requests of the route with traffic", g.Metric("sluice_requests_total", `route="/r7"`), 1)
}

package faults

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// balancer is a trusted proxy, through which the rude client comes too.
const balancer = "127.0.0.9"

// The rude client spends "clients" at once. It never finishes an upload, so "rows" never throttles it.
const besiegedRules = `
log: {access: true}
rules:
  clients: {limit: 600/min}
  everyone: {key: global, limit: 30000/min}
  rows: {limit: 600/min, cost: {json_array: ""}}
  invented: {key: "query:k", limit: 1/h}
  spelled: {key: ["param:id", "query:token", "cookie:sid", "header:Authorization"], limit: 10/h, on_missing_key: skip}
  logins: {key: "ip + json:/email", limit: 600/min}
  tokens: {limit: 100000/day, cost: llm}
  jobs: {key: "query:k", limit: 10 in flight}
default_rules: everyone
trusted_proxies: ` + balancer + `
routes:
  - {match: /login, upstream: UPSTREAM, rules: logins}
  - {match: /chat/, upstream: UPSTREAM, rules: tokens}
  - {match: /jobs/, upstream: UPSTREAM, rules: jobs, timeout: 2s}
  - {match: /rows, upstream: UPSTREAM, rules: rows}
  - {match: /throttled-rows, upstream: UPSTREAM, rules: [clients, rows]}
  - {match: /invented, upstream: UPSTREAM, rules: [invented, clients]}
  - {match: ["/spelled", "/spelled/{id}"], upstream: UPSTREAM, rules: spelled}
  - {match: /books, upstream: UPSTREAM, rules: clients}
`

// siege is one address that misbehaves in every way, until its context ends.
type siege struct {
	ctx     context.Context
	t       *testing.T
	g       *testserver.Gateway
	running sync.WaitGroup
}

// repeat runs attack again and again, in some goroutines at once.
func (s *siege) repeat(goroutines int, pause time.Duration, attack func()) {
	for range goroutines {
		s.running.Go(func() {
			for s.ctx.Err() == nil {
				attack()
				select {
				case <-time.After(pause):
				case <-s.ctx.Done():
				}
			}
		})
	}
}

func (s *siege) connect(use func(net.Conn)) { s.connectFrom(rude, use) }

func (s *siege) connectFrom(source string, use func(net.Conn)) {
	if conn, err := dialerFrom(source).DialContext(s.ctx, "tcp", s.g.Addr); err == nil {
		defer conn.Close()
		defer context.AfterFunc(s.ctx, func() { conn.Close() })()
		use(conn)
	}
}

// hold keeps connections open after sending some text, and replaces those that are closed.
func (s *siege) hold(connections int, text string) {
	s.repeat(connections, 2*time.Second, func() {
		s.connect(func(conn net.Conn) {
			_, _ = io.WriteString(conn, text) // the read fails too
			_, _ = io.Copy(io.Discard, conn)
		})
	})
}

// abandon sends slow requests through the balancer, and hangs up on them.
func (s *siege) abandon(connections int, path string) {
	const body = `{"max_tokens": 1}`
	var count atomic.Int64
	s.repeat(connections, time.Second, func() {
		s.connectFrom(balancer, func(conn net.Conn) {
			fmt.Fprint(conn, withHeaders(post(fmt.Sprint(path, "?k=", count.Add(1)), len(body), body), "X-Forwarded-For: "+rude+"\r\n"))
			_ = conn.SetReadDeadline(time.Now().Add(time.Second)) // the read reports a closed connection
			_, _ = io.Copy(io.Discard, conn)
		})
	})
}

// ask sends requests over HTTP/1 as fast as they are answered.
func (s *siege) ask(next func(i int64) string) {
	var count atomic.Int64
	s.repeat(2, 10*time.Millisecond, func() {
		s.connect(func(conn net.Conn) {
			for answers, status := bufio.NewReader(conn), -1; status != 0; status = readStatus(answers) {
				_, _ = io.WriteString(conn, next(count.Add(1))) // the read fails too
			}
		})
	})
}

// stream keeps requests going over HTTP/2, and never reads their answers.
func (s *siege) stream(streams int, method, path string, header http.Header, body func() io.ReadCloser) {
	client := clientFrom(s.t, rude, true)
	client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1}
	s.repeat(streams, time.Second, func() {
		ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
		defer cancel()
		r, _ := http.NewRequestWithContext(ctx, method, s.g.URL+path, nil) // the URL is the test's own
		r.Header, r.Body = header, body()
		context.AfterFunc(ctx, func() { r.Body.Close() })
		if answer, err := client.Do(r); err == nil {
			<-ctx.Done()
			answer.Body.Close()
		}
	})
}

func (s *siege) begin() {
	almost := "[" + strings.Repeat("1,", 499_000)
	s.hold(100, post("/rows", 1e6, almost))
	s.hold(50, post("/throttled-rows", 1e6, almost))
	s.hold(1100, "")
	s.hold(500, "GET / HTTP/1.1\r\nX-Long: "+strings.Repeat("a", 60_000))
	s.hold(100, "GET / HTTP/1.1\r\n"+shortLines(7000))
	s.hold(600, withHeaders(post("/login", 100, ""), shortLines(9000)))
	s.hold(300, withHeaders(post("/login", 100, ""), wideLines))
	s.abandon(300, "/chat/slow")
	s.abandon(300, "/jobs/slow")
	bomb := inflating("/chat/")
	s.ask(func(int64) string { return bomb })
	for _, path := range []string{"/rows", "/throttled-rows"} {
		s.stream(150, http.MethodPost, path, http.Header{}, func() io.ReadCloser { return unfinished(almost) })
	}
	s.stream(250, http.MethodGet, "/books", http.Header{"X-Long": {strings.Repeat("a", 50_000)}}, func() io.ReadCloser { return http.NoBody })

	s.ask(func(int64) string { return get("/books") })
	s.ask(func(i int64) string { return get(fmt.Sprint("/invented?k=", i)) })
	s.ask(func(i int64) string { return get(fmt.Sprint("/r", i%besiegedRoutes, "/", strings.Repeat("a", 2000))) })
	s.ask(func(i int64) string {
		return strings.Replace([]string{preflight(), preflight("Authorization: Bearer x")}[i%2], "/", "/books", 1)
	})
	s.ask(func(i int64) string {
		n := int(i/4%50) + 1
		return []string{
			get("/spelled/" + strings.Repeat("%2F", n) + "42"), get("/spelled?token=a" + strings.Repeat("&", 10_000+n)),
			get("/spelled", "Cookie: "+strings.Repeat("a=b;", n)+`sid={"id":1}`), get("/spelled", "Authorization: bearer"+strings.Repeat(" ", n)+"k1"),
		}[i%4]
	})
}

const besiegedRoutes = 2000

func TestOneAddressThatDoesEverythingAtOnceHarmsNobody(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	length := 10 * time.Second
	if *full {
		length = time.Minute
	}
	file := besiegedRules
	for i := range besiegedRoutes {
		file += fmt.Sprintf("  - {match: /r%d/, upstream: UPSTREAM, rules: clients}\n", i)
	}
	var ordinary, preflights, spelled atomic.Int64
	file = withUpstream(t, file, func(w http.ResponseWriter, r *http.Request) {
		readAll(w, r)
		switch {
		case strings.HasSuffix(r.URL.Path, "/slow"):
			<-r.Context().Done()
		case r.Header.Get("X-Forwarded-For") != rude:
		case strings.HasPrefix(r.URL.Path, "/spelled"):
			spelled.Add(1)
		case r.Method == http.MethodOptions && r.Header.Get("Authorization") == "":
			preflights.Add(1)
		default:
			ordinary.Add(1)
		}
	})
	// Nobody reads the access log.
	stalled, log, err := os.Pipe()
	check(t, err)
	defer stalled.Close()
	defer log.Close()
	cmd := confined()
	cmd.Stdout = log
	g := testserver.Serve(t, cmd, file)

	start := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	s := &siege{ctx: ctx, t: t, g: g}
	s.begin()
	var served, probes tally
	for i := range 20 {
		client := clientFrom(t, fmt.Sprint("127.0.1.", i+1), i%3 == 0)
		client.Transport.(*http.Transport).DisableKeepAlives = i%3 == 1
		s.repeat(1, 200*time.Millisecond, func() {
			served.add(statusOf(client.Get(g.URL + "/books")))
			served.add(statusOf(client.Post(g.URL+"/rows", "", strings.NewReader("[1]"+strings.Repeat(" ", 50_000)))))
			for _, path := range []string{"/login", "/chat/", fmt.Sprint("/jobs/?k=polite", i)} {
				served.add(statusOf(client.Post(g.URL+path, "", strings.NewReader(`{"email": "a", "max_tokens": 1}`))))
			}
		})
	}
	prober := clientFrom(t, "127.0.0.1", false)
	prober.Transport.(*http.Transport).DisableKeepAlives = true
	s.repeat(1, 100*time.Millisecond, func() { probes.add(statusOf(prober.Get(g.AdminURL + "/healthz"))) })
	s.repeat(4, time.Second, func() { probes.add(statusOf(prober.Get(g.AdminURL + "/metrics"))) })
	s.running.Wait()

	seconds, peak := int64(time.Since(start).Seconds())+1, g.PeakMemory(t)
	t.Logf("peak %d MB; polite %v; probes %v; rude %d ordinary, %d preflights, %d respelled, %.0f limited; %.0f shed", peak/1e6, &served, &probes,
		ordinary.Load(), preflights.Load(), spelled.Load(), g.Metric("sluice_requests_total", `"limited"`), g.Metric("sluice_connections_shed_total"))
	served.only(t, "the twenty clients", http.StatusOK)
	probes.only(t, "the probes and scrapes", http.StatusOK)
	expect(t, "the peak is under 300 MB", peak < 300e6, true)
	expect(t, "the rude client kept to 600/min", ordinary.Load() <= 600+10*seconds, true)
	expect(t, "its preflights kept to 50/s", preflights.Load() <= 50+50*seconds, true)
	expect(t, "its four keys kept to 10/h", spelled.Load() <= 40, true)
}

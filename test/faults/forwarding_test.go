package faults

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestOneTokenRunsARequestAtMostTwice(t *testing.T) {
	const idle = 300
	var runs atomic.Int64
	var warming sync.WaitGroup
	warming.Add(idle)
	g := serve(t, "rules: {r: {key: 'query:k', limit: 1/h}}\nroutes: [{match: /warm, upstream: UPSTREAM}, {match: /, upstream: UPSTREAM, rules: r}]",
		func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/warm" {
				runs.Add(1)
				panic(http.ErrAbortHandler)
			}
			warming.Done()
			warming.Wait()
		})
	var clients sync.WaitGroup
	for range idle {
		clients.Go(func() { g.Get("/warm") })
	}
	clients.Wait()
	for request, want := range map[string]int64{
		get("/?k=1"): 2, get("/?k=2", "Cookie: "+strings.Repeat("c", 9000)): 2,
		"POST /?k=3 HTTP/1.1\r\nHost: a\r\nIdempotency-Key: 1\r\nContent-Length: 0\r\n\r\n": 1,
	} {
		expect(t, "the status", statusFrom(t, "127.0.0.1", g.Addr, request), http.StatusBadGateway)
		expect(t, "the runs of "+request[:10], runs.Swap(0), want)
	}
}

// resetting is an HTTP/2 upstream that ends its first streams with a code, and answers the later ones.
func resetting(t *testing.T, code http2.ErrCode, first int64, seen *atomic.Int64) net.Listener {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { socket.Close() })
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go func() {
				defer conn.Close()
				frames := http2.NewFramer(conn, conn)
				_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface))) // the next read fails too
				_ = frames.WriteSettings()
				for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
					switch stream := frame.Header().StreamID; {
					case frame.Header().Type != http2.FrameHeaders:
					case seen.Add(1) <= first:
						_ = frames.WriteRSTStream(stream, code)
					default:
						const status200 = 0x88
						_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
					}
				}
			}()
		}
	}()
	return socket
}

func TestARequestThatAnHTTP2UpstreamResetsRunsOnce(t *testing.T) {
	var runs atomic.Int64
	g := serve(t, fmt.Sprintf("routes: {match: /, upstream: 'h2c://%s'}", resetting(t, http2.ErrCodeProtocol, 100, &runs).Addr()), nil)
	for _, request := range []string{get("/"), post("/", 0, "")} {
		expect(t, "the status", statusFrom(t, "127.0.0.1", g.Addr, request), http.StatusBadGateway)
		expect(t, "the runs of "+request[:4], runs.Swap(0), 1)
	}
}

func TestARequestThatAnHTTP2UpstreamDidNotRunIsSentAgain(t *testing.T) {
	g := serve(t, fmt.Sprintf("routes: {match: /, upstream: 'h2c://%s'}", resetting(t, http2.ErrCodeRefusedStream, 1, new(atomic.Int64)).Addr()), nil)
	expect(t, "the status", statusFrom(t, "127.0.0.1", g.Addr, post("/", 0, "")), http.StatusOK)
}

func TestABodyThatTheUpstreamDidNotReadIsNoRequestOfAnotherClients(t *testing.T) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	defer socket.Close()
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go func() {
				defer conn.Close()
				from := bufio.NewReader(conn)
				for r, err := http.ReadRequest(from); err == nil; r, err = http.ReadRequest(from) {
					if r.URL.Path == "/inner" {
						_, _ = from.Peek(1) // its answer comes after the next request
					}
					fmt.Fprintf(conn, "HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", map[string]int{"GET": 200, "POST": 401}[r.Method], len(r.URL.Path), r.URL.Path)
				}
			}()
		}
	}()
	g := serve(t, fmt.Sprintf("routes: {match: /, upstream: 'http://%s'}", socket.Addr()), nil)
	outer := post("/outer", len(get("/inner")), get("/inner"))
	for _, request := range []string{outer, strings.Replace(outer, "POST", "GET", 1)} {
		expect(t, "the first answer", answerFrom(t, rude, g.Addr, request).Body, "/outer")
		expect(t, "the next client's", answerFrom(t, "127.0.0.3", g.Addr, get("/own")).Body, "/own")
	}
}

func TestABodySurvivesAnUpstreamThatHasStopped(t *testing.T) {
	for _, size := range []int{5, 50_000} {
		echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(must(io.ReadAll(r.Body)))) })
		a, b := httptest.NewServer(echo), httptest.NewServer(echo)
		t.Cleanup(b.Close)
		g := serve(t, fmt.Sprintf("routes: {match: /, upstream: [%q, %q]}", a.URL, b.URL), nil)
		g.Expect("200 200", "/")
		a.Close()
		for range 4 {
			body := answerFrom(t, "127.0.0.1", g.Addr, post("/", size, strings.Repeat("x", size))).Body
			expect(t, "the bytes that arrived", body, fmt.Sprint(size))
		}
		expect(t, "the log blames the other", strings.Contains(g.Output(), "upstream="+b.URL), false)
	}
}

func TestTLSUpstreamsGetTheProtocolThatTheyOffer(t *testing.T) {
	needLinux(t)
	c := testserver.NewCertificate(t)
	for _, want := range []string{"HTTP/1.1", "HTTP/2.0"} {
		upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/socket" {
				new(workload).ServeHTTP(w, r)
				return
			}
			fmt.Fprint(w, r.Proto, " ", len(must(io.ReadAll(r.Body))), r.Header["User-Agent"])
		}))
		upstream.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(c.CertFile, c.KeyFile))}, NextProtos: []string{"http/1.1"}}
		if want == "HTTP/2.0" {
			upstream.EnableHTTP2, upstream.TLS.NextProtos = true, []string{"h2", "http/1.1"}
		}
		upstream.StartTLS()
		t.Cleanup(upstream.Close)
		cmd := testserver.Sluice()
		cmd.Env = append(cmd.Environ(), "SSL_CERT_FILE="+c.CertFile)
		g := testserver.Serve(t, cmd, fmt.Sprintf("routes: {match: /, upstream: %q}", upstream.URL)+pathSetting(t))
		for _, size := range []int{50_000, 5, 0} {
			body := answerFrom(t, "127.0.0.1", g.Addr, post("/", size, strings.Repeat("x", size))).Body
			expect(t, "what the upstream got", body, fmt.Sprint(want, " ", size, " []"))
		}
		expect(t, "a WebSocket", fetch(t, g, "/socket"), http.StatusOK)
	}
}

// stubbornJobs ignore cancellation, and each ends when it gets a value from finish.
type stubbornJobs struct {
	running atomic.Int64
	finish  chan struct{}
}

func newStubbornJobs(t *testing.T, protocol, file string) (*stubbornJobs, *testserver.Gateway) {
	j := &stubbornJobs{finish: make(chan struct{})}
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if readAll(w, r); r.URL.Path == "/job" {
			j.running.Add(1)
			<-j.finish
			j.running.Add(-1)
		}
	}))
	upstream.Config.Protocols = new(http.Protocols)
	upstream.Config.Protocols.SetHTTP1(true)
	upstream.Config.Protocols.SetUnencryptedHTTP2(true)
	upstream.Start()
	t.Cleanup(upstream.Close)
	t.Cleanup(func() { close(j.finish) })
	return j, serve(t, strings.ReplaceAll(file, "UPSTREAM", fmt.Sprintf("'%s://%s'", protocol, upstream.Listener.Addr())), nil)
}

func TestASlotIsHeldPastA504(t *testing.T) {
	for _, protocol := range []string{"http", "h2c"} {
		jobs, g := newStubbornJobs(t, protocol, "rules: {r: {limit: 10 in flight}}\nroutes: {match: /, upstream: UPSTREAM, rules: r, timeout: 1s}")
		var answers tally
		for round := range 5 {
			var clients sync.WaitGroup
			for i := range 10 {
				client := clientFrom(t, "127.0.0.1", i%2 == 0)
				clients.Go(func() {
					answers.add(statusOf(client.Post(g.URL+"/job", "", strings.NewReader(strings.Repeat("x", i*i*i*i)))))
				})
			}
			clients.Wait()
			expect(t, fmt.Sprint("the jobs in round ", round), jobs.running.Load(), 10)
		}
		expect(t, "the answers", answers.String(), "map[429:40 504:10]")
		for range 10 {
			jobs.finish <- struct{}{}
		}
		testserver.Eventually(t, "every slot is free", func() bool { return g.Balance("r", "ip:127.0.0.1") == 10 })
	}
}

func TestASlotIsHeldPastAHangUp(t *testing.T) {
	for _, protocol := range []string{"http", "h2c"} {
		jobs, g := newStubbornJobs(t, protocol, "rules: {r: {limit: 1 in flight}}\nroutes: {match: /, upstream: UPSTREAM, rules: r}")
		first := open(t, "127.0.0.1", g.Addr, get("/job"))
		testserver.Eventually(t, "the job runs", func() bool { return jobs.running.Load() == 1 })
		first.Close()
		for range 20 {
			conn := open(t, "127.0.0.1", g.Addr, get("/job"))
			check(t, conn.SetReadDeadline(time.Now().Add(30*time.Millisecond)))
			_, _ = io.Copy(io.Discard, conn) // the client gives up
			conn.Close()
		}
		testserver.Eventually(t, "all were refused", func() bool { return g.Metric("sluice_requests_total", `"limited"`) == 20 })
		expect(t, "the jobs", jobs.running.Load(), 1)
		jobs.finish <- struct{}{}
		testserver.Eventually(t, "the slot is free", func() bool { return g.Get("/").Status == http.StatusOK })
	}
}

func TestASlotIsNotHeldForEver(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	_, g := newStubbornJobs(t, "http", "rules: {r: {limit: 1 in flight}}\nroutes: {match: /, upstream: UPSTREAM, rules: r, timeout: 200ms}")
	g.Expect("504·0 429·0", "/job")
	testserver.Eventually(t, "the slot is free", func() bool { return g.Balance("r", "ip:127.0.0.1") == 1 })
}

func TestAWebSocketThatNodeLeavesOpenFreesItsSlot(t *testing.T) {
	addr := testserver.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	testserver.Start(t, exec.Command(testserver.Program(t, "node"), "testdata/upstream.mjs", port, "5")).AwaitListening(t, addr)
	g := serve(t, "rules: {r: {limit: 3 in flight}}\nroutes: {match: /, rules: r, upstream: 'http://"+addr+"'}", nil)
	var sockets []net.Conn
	for range 3 {
		conn := open(t, "127.0.0.1", g.Addr, get("/", upgrade)+"early\n")
		from := bufio.NewReader(conn)
		expect(t, "the status", readStatus(from), http.StatusSwitchingProtocols)
		expect(t, "the echo", must(from.ReadString('\n')), "early\n")
		sockets = append(sockets, conn)
	}
	g.Expect("429·0", "/")
	for _, conn := range sockets {
		conn.Close()
	}
	testserver.Eventually(t, "every slot is free", func() bool { return g.Balance("r", "ip:127.0.0.1") == 3 })
}

func TestNginxGetsNoEarlyHints(t *testing.T) {
	g := serve(t, anyRoute, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		fmt.Fprint(w, "the page")
	})
	addr := testserver.FreeAddr(t)
	nginx := testserver.Nginx(t, addr, fmt.Sprintf("server { listen %s; location / { proxy_pass %s; proxy_http_version 1.0; } }", addr, g.URL))
	answer := answerFrom(t, "127.0.0.1", nginx.Addr, get("/"))
	expect(t, "the answer", fmt.Sprint(answer.Status, " ", answer.Body), "200 the page")
}

func TestAPreflightThatSkipsItsRulesGetsNoCredentials(t *testing.T) {
	cmd := testserver.Sluice()
	cmd.Env = append(cmd.Environ(), "SECRET=s3")
	g := testserver.Serve(t, cmd, withUpstream(t, `
identity: {api_keys: {clients: [{id: ann, key: key-of-ann}]}}
rules: {r: {key: api_key, limit: 9/min}, counted: {limit: 9/min, count_preflight: true}}
routes:
  - {match: /counted, upstream: UPSTREAM, rules: counted, request_headers: &headers {Authorization: s1, X-Pass: s2, X-Odd: "${env:SECRET}", X-Up: Bearer s4, X-Team: books}}
  - {match: /, upstream: UPSTREAM, rules: r, request_headers: *headers}`, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"Authorization", "X-Pass", "X-Odd", "X-Up", "X-Team"} {
			fmt.Fprint(w, r.Header[name])
		}
	}))
	const all = "[s1][s2][s3][Bearer s4][books]"
	for request, want := range map[string]string{
		preflight("X-Odd: forged"): "[][][][][books]", strings.Replace(preflight(), "/", "/counted", 1): all, get("/", "X-API-Key: key-of-ann"): all,
	} {
		body := answerFrom(t, "127.0.0.1", g.Addr, request).Body
		expect(t, "what the upstream got", body, want)
	}
}

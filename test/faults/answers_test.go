package faults

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/internal/testkit/testserver/browser"
)

func TestARefusedUploadReachesItsClientAs429(t *testing.T) {
	g := serve(t, "rules: {r: {limit: 1/3650d}}\nroutes: {match: /, upstream: UPSTREAM, rules: r}", nil)
	g.Expect("200·0", "/")
	addr := testserver.FreeAddr(t)
	testserver.Nginx(t, addr, fmt.Sprintf("server { listen %s; location / { proxy_pass %s; } }", addr, g.URL))
	for _, size := range []int{10_000, 900_000} {
		var answers tally
		for range 100 {
			answers.add(statusFrom(t, "127.0.0.1", addr, post("/", size, strings.Repeat("x", size))))
		}
		answers.only(t, fmt.Sprint("uploads of ", size, " bytes through nginx"), http.StatusTooManyRequests)
	}

	// Many clients read nothing until they have sent everything.
	direct := open(t, "127.0.0.1", g.Addr, "")
	_, err := io.WriteString(direct, post("/", 10e6, strings.Repeat("x", 10e6)))
	check(t, err)
	expect(t, "a direct upload of 10 MB", readStatus(bufio.NewReader(direct)), http.StatusTooManyRequests)
}

func TestABrowserReadsARefusalAtEachAllowedOrigin(t *testing.T) {
	var pages []string
	for range 3 {
		page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `<!doctype html><body><script type="module">
const seen = [];
for (let i = 0; i < 2; i++) {
  const read = (r) => [r.status, ...["X-RateLimit-Remaining", "Retry-After", "X-Own"].map((name) => r.headers.has(name))].join(" ");
  seen.push(await fetch(%q, {credentials: "include", headers: {"X-Key": location.port}}).then(read, () => "hidden"));
}
document.body.append(Object.assign(document.createElement("p"), {id: "seen", textContent: seen.join(", ")}));
</script>`, r.FormValue("api"))
		}))
		defer page.Close()
		pages = append(pages, page.URL)
	}
	g := serve(t, fmt.Sprintf(`
cors: {origins: [%q, %q], credentials: true}
rules: {r: {key: "header:X-Key", limit: 1/h}}
routes: {match: /, upstream: UPSTREAM, rules: r}`, pages[0], strings.ToUpper(pages[1])+"/"), func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Allow-Origin": r.Header.Get("Origin"), "Allow-Credentials": "true", "Allow-Headers": "X-Key", "Expose-Headers": "X-Own",
		} {
			w.Header().Set("Access-Control-"+name, value)
		}
		w.Header().Set("X-Own", "1")
	})
	tab := browser.Open(t)
	for i, refusal := range []string{"429 true true false", "429 true true false", "hidden"} {
		tab.Do(chromedp.Navigate(pages[i] + "/?api=" + g.URL))
		expect(t, fmt.Sprint("what page ", i, " reads"), browser.Get(tab, chromedp.Text("#seen")), "200 true false true, "+refusal)
	}
}

func TestAHalfCloseDoesNotBlameTheUpstream(t *testing.T) {
	g := serve(t, anyRoute, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	conn := open(t, "127.0.0.1", g.Addr, get("/"))
	check(t, conn.(*net.TCPConn).CloseWrite())
	answer, err := io.ReadAll(conn)
	check(t, err)
	expect(t, "the answer", string(answer), "")
	expect(t, "errors of the upstream", g.Metric("sluice_upstream_errors_total"), 0)
}

func TestAShutdownUnderLoadLosesNoRequest(t *testing.T) {
	testserver.Long(t)
	needLinux(t)
	for _, delay := range []string{"0", "300ms"} {
		g := serve(t, "shutdown_delay: "+delay+anyRoute, readAll)
		var answers tally
		var running sync.WaitGroup
		for i := range 24 {
			client := clientFrom(t, "127.0.0.1", i%3 == 0)
			client.Transport.(*http.Transport).DisableKeepAlives = i%3 == 1
			running.Go(func() {
				for {
					answer, err := client.Post(g.URL, "", strings.NewReader("order"))
					if errors.Is(err, syscall.ECONNREFUSED) {
						return
					}
					if err != nil {
						t.Logf("client %d: %v", i, err)
					}
					answers.add(statusOf(answer, err))
				}
			})
		}
		testserver.Eventually(t, "the load is on", func() bool { return answers.of(http.StatusOK) > 500 })
		g.Signal(syscall.SIGTERM)
		running.Wait()
		answers.only(t, "with a delay of "+delay+", the requests", http.StatusOK)
		expect(t, "the exit code", g.ExitCode(t), 0)
	}
}

func TestResponsesDuringTheShutdownDelaySayClose(t *testing.T) {
	g := serve(t, "shutdown_delay: 1m"+anyRoute, nil)
	g.Signal(syscall.SIGTERM)
	testserver.Eventually(t, "it is shutting down", func() bool { return strings.Contains(g.Output(), "shutting down") })
	for _, text := range []string{get("/"), get("/", "Connection: Upgrade", "Upgrade: h2c")} {
		answer, err := http.ReadResponse(bufio.NewReader(open(t, "127.0.0.1", g.Addr, text)), nil)
		check(t, err)
		answer.Body.Close()
		expect(t, "the status, and whether it closes", fmt.Sprint(answer.StatusCode, answer.Close), "200 true")
	}
}

func TestAnHTTP2StreamOutlastsTheGoAway(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	g := serve(t, anyRoute, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-finish
		}
	})
	busy, idle := clientFrom(t, "127.0.0.1", true), clientFrom(t, "127.0.0.1", true)
	expect(t, "a first request", statusOf(idle.Get(g.URL)), http.StatusOK)
	status := make(chan int)
	go func() { status <- statusOf(busy.Get(g.URL + "/slow")) }()
	<-arrived
	if *full {
		// net/http takes a connection for idle if it has been new for 5 s.
		time.Sleep(7 * time.Second)
	}
	g.Signal(syscall.SIGTERM)
	testserver.Eventually(t, "the idle connection has been sent away", func() bool { return g.Metric("sluice_connections") <= 1 })
	close(finish)
	expect(t, "the slow request", <-status, http.StatusOK)
	expect(t, "the exit code", g.ExitCode(t), 0)
}

func TestTheWindowDoesNotOverstateTheRate(t *testing.T) {
	g := serve(t, "rules: {day: {limit: 10000/day}, burst: {limit: 1/min}}\nroutes: {match: /, upstream: UPSTREAM, rules: [day, burst]}", nil)
	expect(t, "the first request", g.Get("/").Header.Get("RateLimit"), `"day";a=9999;w=86392;r=9999;t=86392, "burst";a=0;w=60;r=0;t=60`)
	day, _, _ := strings.Cut(g.Get("/").Header.Get("RateLimit"), ",")
	expect(t, "in a refusal by the other rule", day, `"day";a=9999;r=9999`)
}

func TestEvery401HasAChallenge(t *testing.T) {
	for key, want := range map[string]string{"header:Authorization": "Bearer", "header:X-Key": "ApiKey"} {
		g := serve(t, "rules: {r: {key: '"+key+"', limit: 1/s, on_missing_key: 401}}\nroutes: {match: /, upstream: UPSTREAM, rules: r}", nil)
		answer := g.Get("/")
		expect(t, key, fmt.Sprint(answer.Status, " ", answer.Header.Get("WWW-Authenticate")), "401 "+want)
	}
}

func TestTheCertificatesEndIsAMetric(t *testing.T) {
	cert := testserver.NewCertificate(t)
	pair, err := tls.LoadX509KeyPair(cert.CertFile, cert.KeyFile)
	check(t, err)
	g := serve(t, fmt.Sprintf("tls: {cert: %q, key: %q}", cert.CertFile, cert.KeyFile)+anyRoute, nil)
	expect(t, "its end", time.Unix(int64(g.Metric("sluice_tls_certificate_expiry_timestamp_seconds")), 0).UTC(), pair.Leaf.NotAfter.UTC())
}

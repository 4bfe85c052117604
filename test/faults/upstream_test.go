package faults

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// backend is an upstream whose answers a test can change. A status of 0 hangs.
type backend struct {
	*httptest.Server
	status, healthStatus, requests atomic.Int32
}

// pool returns some backends that answer 200, and the start of a route to them.
func pool(t *testing.T, size int) (backends []*backend, route string) {
	var urls []string
	for range size {
		b := &backend{}
		b.status.Store(http.StatusOK)
		b.healthStatus.Store(http.StatusOK)
		b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/healthz" {
				w.WriteHeader(int(b.healthStatus.Load()))
				return
			}
			b.requests.Add(1)
			if status := b.status.Load(); status != 0 {
				w.WriteHeader(int(status))
				return
			}
			<-r.Context().Done()
		}))
		t.Cleanup(b.Close)
		backends, urls = append(backends, b), append(urls, fmt.Sprintf("%q", b.URL))
	}
	return backends, "routes:\n  - match: /\n    upstream: [" + strings.Join(urls, ", ") + "]\n"
}

func failuresAmong(g *testserver.Gateway, requests int) (failures int) {
	for range requests {
		if g.Get("/").Status != http.StatusOK {
			failures++
		}
	}
	return failures
}

func (b *backend) up(g *testserver.Gateway) bool {
	return g.Metric("sluice_upstream_up", `"`+b.URL+`"`) == 1
}

func TestAFailingUpstreamIsTakenOutAndTriedAgain(t *testing.T) {
	testserver.Long(t)
	for name, status := range map[string]int32{"hanging": 0, "answering 503": http.StatusServiceUnavailable} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backends, file := pool(t, 3)
			file += "    timeout: 500ms\n"
			g, bad := serve(t, file, nil), backends[1]
			bad.status.Store(status)
			expect(t, "failures", failuresAmong(g, 60), 3)
			g.Reload(file + pathSetting(t))
			expect(t, "it is up after a reload", bad.up(g), false)
			bad.status.Store(http.StatusOK)
			testserver.Eventually(t, "it is back", func() bool { return failuresAmong(g, 1) == 0 && bad.up(g) })
			before := bad.requests.Load()
			expect(t, "later failures", failuresAmong(g, 30), 0)
			expect(t, "its share", bad.requests.Load()-before, 10)
		})
	}
}

func TestAnUpstreamThatClientsGiveUpOnIsTakenOut(t *testing.T) {
	backends, file := pool(t, 2)
	backends[0].status.Store(0)
	g, impatient := serve(t, file, nil), &http.Client{Timeout: 1200 * time.Millisecond}
	for range 6 {
		statusOf(impatient.Get(g.URL))
	}
	testserver.Eventually(t, "it is down", func() bool { return !backends[0].up(g) })
	expect(t, "failures", failuresAmong(g, 10), 0)
}

func TestAtMostHalfAreTakenOutAndOnlyWhileOthersSucceed(t *testing.T) {
	for failing, wantInRotation := range map[int]int{2: 2, 3: 2, 4: 4} {
		backends, file := pool(t, 4)
		for _, b := range backends[:failing] {
			b.status.Store(http.StatusServiceUnavailable)
		}
		g := serve(t, file, nil)
		failuresAmong(g, 40)
		for _, b := range backends {
			b.requests.Store(0)
		}
		failuresAmong(g, 20)
		inRotation := 0
		for _, b := range backends {
			inRotation += int(min(b.requests.Load(), 2)) / 2
		}
		expect(t, fmt.Sprint("in rotation when ", failing, " fail"), inRotation, wantInRotation)
	}
}

func TestABrokenUploadIsNotTheUpstreamsFailure(t *testing.T) {
	g := serve(t, anyRoute, readAll)
	for range 5 {
		expect(t, "the status", statusFrom(t, "127.0.0.1", g.Addr, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"), http.StatusBadRequest)
	}
	expect(t, "upstreams that are up", g.Metric("sluice_upstream_up"), 1)
	expect(t, "errors of the upstream", g.Metric("sluice_upstream_errors_total"), 0)
}

func TestAHealthCheckTakesAnUpstreamOutBeforeAnyRequestFails(t *testing.T) {
	backends, file := pool(t, 2)
	g, bad := serve(t, file+"    health_check: {path: /healthz, interval: 20ms}\n", nil), backends[0]
	bad.healthStatus.Store(http.StatusInternalServerError)
	testserver.Eventually(t, "it is down", func() bool { return !bad.up(g) })
	failuresAmong(g, 10)
	expect(t, "its requests", bad.requests.Load(), 0)
	bad.healthStatus.Store(http.StatusOK)
	testserver.Eventually(t, "it is back", func() bool { return bad.up(g) })
	failuresAmong(g, 10)
	expect(t, "its requests then", bad.requests.Load(), 5)
}

func TestAnUpstreamThatIsDownIsLoggedAndShown(t *testing.T) {
	backends, file := pool(t, 2)
	g := serve(t, file, nil)
	backends[0].Close()
	expect(t, "failures", failuresAmong(g, 10), 0)
	expect(t, "which are up", fmt.Sprint(backends[0].up(g), backends[1].up(g)), "false true")
	expect(t, "lines in the log", strings.Count(g.Output(), `"upstream is down" route=/ upstream=`+backends[0].URL), 1)
}

// The race with Node's close is too narrow to hit at will, so this shows that the connection is given up before it.
func TestNoRequestMeetsNodeClosingAnIdleConnection(t *testing.T) {
	testserver.Long(t)
	for name, c := range map[string]struct {
		setting, hint string
		pause         time.Duration
	}{
		"by its hint":    {"", "2", 1600 * time.Millisecond},
		"by the setting": {"upstream_idle_timeout: 1s", "60", 1600 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr := testserver.FreeAddr(t)
			_, port, _ := net.SplitHostPort(addr)
			testserver.Start(t, exec.Command(testserver.Program(t, "node"), "testdata/upstream.mjs", port, c.hint)).AwaitListening(t, addr)
			g := serve(t, c.setting+"\nroutes: {match: /, upstream: 'http://"+addr+"'}", nil)
			g.Get("/")
			connection := g.Get("/").Body
			expect(t, "the connection of a prompt request", g.Get("/").Body, connection)
			time.Sleep(c.pause)
			expect(t, "it is reused late", g.Get("/").Body == connection, false)
			time.Sleep(2 * time.Second)
			expect(t, "a POST as Node would close", statusFrom(t, "127.0.0.1", g.Addr, post("/", 1, "x")), http.StatusOK)
		})
	}
}

func TestTheUpstreamCanBuildItsOwnLinks(t *testing.T) {
	needLinux(t)
	g := serve(t, `
trusted_proxies: 127.0.0.1
routes:
  - {match: /shop/, upstream: UPSTREAM, strip_prefix: /shop}
  - {match: /plain, upstream: UPSTREAM}
  - {match: /, upstream: UPSTREAM, strip_prefix: /*}`, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", fmt.Sprint(r.Header["X-Forwarded-Prefix"], r.Header["X-Forwarded-Port"], r.Header["Via"])+r.Header.Get("X_Forwarded_For"))
	})
	_, port, _ := net.SplitHostPort(g.Addr)
	for path, prefix := range map[string]string{"/shop/cart": "/shop", "/shop": "/shop", "/plain": "", "//evil.example/x": "/evil.example"} {
		expect(t, path, g.Get(path).Header.Get("Seen"), fmt.Sprintf("[%s] [%s] [1.1 sluice]", prefix, port))
	}
	behindProxy := []string{"X-Forwarded-Prefix: /eu", "X-Forwarded-Host: shop.example", "X-Forwarded-Proto: https", "Via: 2 cdn"}
	expect(t, "behind a trusted proxy", g.Get("/shop/cart", behindProxy...).Header.Get("Seen"), "[/eu/shop] [443] [2 cdn 1.1 sluice]")

	forged, err := http.NewRequestWithContext(t.Context(), http.MethodGet, g.URL+"/shop/cart", nil)
	check(t, err)
	forged.Header = http.Header{"X-Forwarded-Prefix": {"//evil.example"}, "X-Forwarded-Port": {"1"}, "X_forwarded_for": {"1"}}
	answer, err := clientFrom(t, rude, true).Do(forged)
	check(t, err)
	defer answer.Body.Close()
	expect(t, "from anyone else", answer.Header.Get("Seen"), "[/shop] ["+port+"] [2 sluice]")
}

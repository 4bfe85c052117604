package logs_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.RunWithSluice(m) }

// installed returns the program that interop/*/install.sh puts in .tools/interop.
func installed(t *testing.T, name string) string {
	t.Helper()
	t.Setenv("SLUICE_SERVER_PATH", filepath.Join(testserver.Repository(), ".tools/interop", name, "bin"))
	return testserver.Program(t, name)
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// service answers /login with 401, and the rest with 200.
func service(t *testing.T) (addr string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Saw-Identity", r.Header.Get("Sluice-User")+"|"+r.Header.Get("Sluice-Api-Key-Id")+"|"+r.Header.Get("Sluice-Tenant")+"|"+r.Header.Get("Sluice-Plan"))
		if r.URL.Path == "/login" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func send(t *testing.T, method, url string, header http.Header) (status int, answer http.Header) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.Header, r.Host = header, "shop.test"
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode, response.Header
}

const (
	visits = 8
	// The logins fail and count. The searches differ only in spelling, and a 200 refunds the reads.
	rules = `
rules:
  logins: {limit: 2/day, refund_on: 2xx}
  reads: {limit: 1/day, refund_on: 2xx}
  terms: {key: "query:q", reveal_key: true, limit: 2/day}
  agents: {key: "header:User-Agent", reveal_key: true, limit: 7/day, mode: shadow}
default_rules: agents
routes:
  - {match: POST shop.test/login, rules: logins, upstream: "http://unused.invalid"}
  - {match: /café, rules: terms, upstream: "http://unused.invalid"}
  - {match: /books, rules: reads, upstream: "http://unused.invalid"}`
	agent = `a "naïve" \ agent`
)

// trustThisMachine lists all its addresses, as Envoy logs one of the others for a peer on loopback.
func trustThisMachine(t *testing.T) string {
	t.Helper()
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	setting := "trusted_proxies:"
	for _, address := range addresses {
		own, _, _ := strings.Cut(address.String(), "/")
		setting += fmt.Sprintf("\n  - %q", own)
	}
	return setting
}

// visit sends requests as the proxy of 198.51.100.7.
func visit(t *testing.T, addr string) {
	t.Helper()
	for _, request := range [visits]string{
		"POST /login", "POST /login", "POST /login", "GET /books", "GET /books",
		`GET /caf%C3%A9?q=a%20"b"`, "GET /caf%C3%A9?q=a+%22b%22", `GET /caf%C3%A9?x=1&q=a+"b"`,
	} {
		method, target, _ := strings.Cut(request, " ")
		send(t, method, "http://"+addr+target, http.Header{"User-Agent": {agent}, "X-Forwarded-For": {"198.51.100.7"}})
	}
}

// expectReplay waits for the visits to be in a log. The client and the agent are what the log can show of them.
func expectReplay(t *testing.T, read func() string, client, agent string, flags ...string) {
	t.Helper()
	testserver.Eventually(t, "every request is logged", func() bool {
		return strings.Count(read(), "\n") >= visits
	})
	cmd := testserver.Sluice(append([]string{"replay", "--json", "--config", save(t, "sluice.yaml", trustThisMachine(t)+rules), save(t, "access.log", read())}, flags...)...)
	out, err := cmd.CombinedOutput()
	var report struct {
		Requests, Limited, Unreadable int
		Rules                         map[string]struct{ Top []struct{ Key string } }
	}
	if err != nil || json.Unmarshal(out, &report) != nil {
		t.Fatalf("%v: %s\n%s", err, out, read())
	}
	if agent != "" {
		agent = "{header:" + agent + "}"
	}
	want := fmt.Sprintf(`{8 2 0 map[agents:{[%s]} logins:{[{ip:%s}]} reads:{[]} terms:{[{query:a "b"}]}]}`, agent, client)
	if got := fmt.Sprint(report); got != want {
		t.Errorf("got  %s\nwant %s\nfrom\n%s", got, want, read())
	}
}

func TestTheLogsOfRealHAProxy(t *testing.T) {
	const captures = "capture request header X-Forwarded-For len 99\n capture request header User-Agent len 99\n"
	const described = `escape=haproxy $remote_addr:$port [$time_local] $frontend $server $timers $status $more {$http_x_forwarded_for|$http_user_agent} "$request"`
	for name, c := range map[string]struct{ format, settings, client, logFormat string }{
		"httplog":            {"raw", "option httplog", "127.0.0.1", ""},
		"httpslog in syslog": {"rfc3164", "option httpslog\n" + captures, "127.0.0.1", ""},
		"CLF in RFC 5424":    {"rfc5424", "option httplog clf", "127.0.0.1", ""},
		"a captured address": {"short", "option httplog\n" + captures, "198.51.100.7", described},
	} {
		t.Run(name, func(t *testing.T) {
			addr := testserver.FreeAddr(t)
			haproxy := testserver.Start(t, exec.Command(installed(t, "haproxy"), "-db", "-f", save(t, "haproxy.cfg", fmt.Sprintf(`
global
 log stdout format %s local0
 maxconn 100
defaults
 mode http
 timeout connect 10s
 timeout client 10s
 timeout server 10s
frontend web
 bind %s
 log global
 option dontlognull
 %s
 default_backend shop
backend shop
 server a %s
`, c.format, addr, c.settings, service(t)))))
			haproxy.AwaitListening(t, addr)
			visit(t, addr)
			flags, loggedAgent := []string{"--host", "shop.test"}, ""
			if c.logFormat != "" {
				flags, loggedAgent = append(flags, "--log-format", c.logFormat), agent
			}
			expectReplay(t, haproxy.Output, c.client, loggedAgent, flags...)
		})
	}
}

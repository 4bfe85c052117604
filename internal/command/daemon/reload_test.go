package daemon_test

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/command/daemon"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// serveJWKS answers only while up is set.
func serveJWKS(t *testing.T, up *atomic.Bool) string {
	public, _, err := ed25519.GenerateKey(nil)
	check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// It is not parallel, as it looks at the whole process's goroutines.
func TestHundredReloadsUnderLoad(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	var up atomic.Bool
	up.Store(true)
	jwks := serveJWKS(t, &up)
	const capacity = 1_000_000
	// Each has its own JWKS URL, so that each starts a goroutine that the next must end.
	version := func(n int) string {
		return listeners + fmt.Sprintf(`
log: {access: true}
identity: {jwt: {jwks_url: "%s/%d", issuer: any, audience: any}}
rules: {api: {limit: {capacity: %d, period: 30d, refill: interval}}}
routes: [{name: all, match: /, upstream: $UPSTREAM, rules: api, response_headers: {Version: "%[2]d"}}]`, jwks, n, capacity)
	}
	g := start(t, version(0))

	var sent atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	send := func() answer {
		sent.Add(1)
		a := g.get("/")
		expect(t, "the answer", fmt.Sprint(a.status, " ", a.body), "200 from the upstream")
		return a
	}
	for range 4 {
		clients.Go(func() {
			for !done.Load() {
				send()
			}
		})
	}
	for n := 1; n <= 100; n++ {
		expect(t, "the reload", g.reload(version(n)).status, http.StatusOK)
		expect(t, "the version in force", send().header.Get("Version"), fmt.Sprint(n))
	}
	done.Store(true)
	clients.Wait()

	expect(t, "remaining", decode[admin.Bucket](t, g.ask("/v1/buckets?rule=api&key="+myKey)).Remaining, capacity-sent.Load())
	g.expectSeries(map[string]float64{
		`sluice_requests_total{outcome="allowed",route="all"}`: float64(sent.Load()),
		`sluice_config_reloads_total{result="failure"}`:        0,
	})
	if reloads := g.series()[`sluice_config_reloads_total{result="success"}`]; reloads < 100 {
		t.Errorf("%v reloads were counted", reloads)
	}
}

func TestAChangedLimitAppliesToExistingBuckets(t *testing.T) {
	t.Parallel()
	g := start(t, listeners+fmt.Sprintf(oneRule, "2/day"))
	g.get("/")
	g.reload(listeners + fmt.Sprintf(oneRule, "6/day"))
	expect(t, "with half of the new limit", g.statuses(4, "/"), "200 200 200 429")
}

func TestARefusedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	cert := testserver.NewCertificate(t)
	good, generous := listeners+fmt.Sprintf(oneRule, "1/day"), fmt.Sprintf(oneRule, "unlimited")
	g := start(t, good)
	g.get("/")
	rules := g.ask("/v1/rules").body
	for _, c := range []struct {
		file   string
		status int
		cause  string
	}{
		{"", 422, `"routes" is required`},
		{listeners + "rules: {api: {", 422, "not valid YAML"},
		{listeners + generous + "log: {lvel: debug}", 422, `sluice.yaml:5: log: unknown key "lvel"; did you mean "level"?`},
		{listeners + generous + "store: redis://:store-password@" + testserver.FreeAddr(t), 409, "needs a restart: store"},
		{listeners + generous + "idle_timeout: 1s\nlog: {format: json}", 409, "needs a restart: idle_timeout, log.format"},
		{listeners + generous + fmt.Sprintf("tls: {cert: %s, key: %s}", cert.CertFile, cert.KeyFile), 409, "needs a restart: tls"},
		{"listen: 127.0.0.1:0\n" + generous, 409, "needs a restart: admin.listen"},
		{"listen: localhost:0\nadmin: {listen: 127.0.0.1:0, token: other}\n" + generous, 409, "needs a restart: listen"},
	} {
		expectProblem(t, g.reload(c.file), c.status, c.cause)
		expect(t, "the rules after "+c.cause, g.ask("/v1/rules").body, rules)
		expect(t, "a request", g.statuses(1, "/"), "429")
	}
	if series := g.series(); series[`sluice_config_reloads_total{result="failure"}`] < 8 || series["sluice_config_last_reload_successful"] != 0 {
		t.Errorf("the failures are not in %v", series)
	}
	expectIn(t, g.log.String(), "reload failed", "needs a restart: store")
	expectNotIn(t, g.log.String(), "store-password")
	g.reload(good)
	g.expectSeries(map[string]float64{"sluice_config_last_reload_successful": 1})
}

func TestReloadAppliesCertificateTokenAndLog(t *testing.T) {
	t.Parallel()
	withTLS := func(c *testserver.Certificate) string {
		return fmt.Sprintf("tls: {cert: %s, key: %s}\n"+oneRule, c.CertFile, c.KeyFile, "9/day")
	}
	first, second := testserver.NewCertificate(t), testserver.NewCertificate(t)
	g := start(t, listeners+"log: {level: error}\n"+withTLS(first))
	g.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: second.Pool}
	expectIn(t, g.get("/").body, "certificate")

	g.reload(strings.Replace(listeners, adminToken, "rotated", 1) + "log: {access: true}\n" + withTLS(second))
	expect(t, "under the new certificate", g.statuses(1, "/"), "200")
	expectProblem(t, g.ask("/v1/rules"), http.StatusUnauthorized)
	g.token = "rotated"
	expect(t, "the new token", g.ask("/v1/rules").status, http.StatusOK)
	expectIn(t, g.log.String(), "configuration reloaded")
	expectNotIn(t, g.log.String(), "listening", "rotated")
	testserver.Eventually(t, "the request is logged", func() bool { return strings.Contains(g.stdout.String(), `"status":200`) })
}

func TestSeriesFollowTheConfiguration(t *testing.T) {
	t.Parallel()
	const file = listeners + `
rules: {kept: {limit: 9/day}, %s: {limit: 9/day}}
routes: [{name: %[1]s, match: /other, upstream: $UPSTREAM, rules: %[1]s}, {name: kept, match: /, upstream: $UPSTREAM, rules: kept}]`
	g := start(t, fmt.Sprintf(file, "removed"))
	g.get("/")
	g.get("/other")
	g.reload(fmt.Sprintf(file, "added"))
	g.get("/")
	expectNotIn(t, fmt.Sprint(g.series()), "removed")
	g.expectSeries(map[string]float64{
		`sluice_requests_total{outcome="allowed",route="kept"}`:  2,
		`sluice_bucket_utilization_count{rule="kept"}`:           2,
		`sluice_requests_total{outcome="allowed",route="added"}`: 0,
	})
}

func TestReadinessWaitsForTheFirstJWKSOnly(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	jwks := serveJWKS(t, &up)
	file := listeners + "identity: {jwt: {jwks_url: '%s', issuer: any, audience: any}}\n" + oneRule
	g := start(t, fmt.Sprintf(file, jwks, "1/day"))
	expectProblem(t, g.ask("/readyz"), http.StatusServiceUnavailable, "JWKS")
	expect(t, "/healthz", g.ask("/healthz").status, http.StatusOK)
	up.Store(true)
	testserver.Eventually(t, "the gateway is ready", func() bool { return g.ask("/readyz").status == http.StatusOK })
	up.Store(false)
	expect(t, "a reload", g.reload(fmt.Sprintf(file, jwks+"/moved", "1/day")).status, http.StatusOK)
	expect(t, "/readyz after it", g.ask("/readyz").status, http.StatusOK)
}

func (s *site) awaitLimit(limit string) {
	s.t.Helper()
	testserver.Eventually(s.t, "the limit is "+limit, func() bool { return decode[admin.Rules](s.t, s.ask("/v1/rules")).Rules[0].Limit == limit })
}

func (s *site) awaitFailedReload() {
	s.t.Helper()
	testserver.Eventually(s.t, "a reload fails", func() bool { return s.series()["sluice_config_last_reload_successful"] == 0 })
}

func TestWatchSeesASymlinkSwap(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// As Kubernetes mounts a ConfigMap.
	publish := func(dir, limit string) {
		check(t, os.Mkdir(s.path(dir), 0o700))
		s.write(dir+"/sluice.yaml", listeners+fmt.Sprintf(oneRule, limit))
		check(t, os.Symlink(dir, s.path("..next")))
		check(t, os.Rename(s.path("..next"), s.path("..data")))
	}
	publish("v1", "1/day")
	check(t, os.Symlink("..data/sluice.yaml", s.path("sluice.yaml")))
	s.run()
	publish("v2", "3/day")
	s.awaitLimit("3 per 1d")
	s.expectSeries(map[string]float64{`sluice_config_reloads_total{result="failure"}`: 0})
}

func TestWatchOutlastsAHalfWrittenFile(t *testing.T) {
	t.Parallel()
	g := start(t, listeners+fmt.Sprintf(oneRule, "1/day"))
	text := strings.ReplaceAll(listeners+fmt.Sprintf(oneRule, "2/day"), "$UPSTREAM", g.upstream)
	file := must(os.Create(g.path("sluice.yaml")))
	defer file.Close()
	must(file.WriteString(text[:len(text)-20]))
	g.awaitFailedReload()
	expect(t, "meanwhile", g.statuses(2, "/"), "200 429")
	must(file.WriteString(text[len(text)-20:]))
	g.awaitLimit("2 per 1d")
}

func TestWatchSeesAFileThatOnlyABadConfigurationNamed(t *testing.T) {
	t.Parallel()
	g := start(t, listeners+fmt.Sprintf(oneRule, "1/day"))
	g.write("sluice.yaml", listeners+"identity: {api_keys: {file: clients.yaml}}\n"+strings.Replace(fmt.Sprintf(oneRule, "2/day"), "key: ip", "key: api_key", 1))
	g.awaitFailedReload()
	g.write("clients.yaml", "[{id: alice, key: alice-key}]")
	g.awaitLimit("2 per 1d")
	expect(t, "bob at first", g.statuses(1, "/", "X-API-Key", "bob-key"), "403")
	g.write("clients.yaml", "[{id: bob, key: bob-key}]")
	testserver.Eventually(t, "bob is let in", func() bool { return g.get("/", "X-API-Key", "bob-key").status == http.StatusOK })
}

func TestBadSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	free, busy, routes := testserver.FreeAddr(t), strings.TrimPrefix(s.upstream, "http://"), "\nroutes: [{match: /, upstream: $UPSTREAM}]"
	for file, cause := range map[string]string{
		"listen: " + free + "\nadmin: {listen: " + free + "}" + routes:                                              "sluice.yaml:2: admin.listen: the admin listener needs an address of its own",
		"listen: 127.0.0.1:0\nadmin: {listen: " + busy + "}" + routes:                                               "this is the admin listener",
		"listen: 127.0.0.1:0\nadmin: {listen: " + busy + "}\nroutes: [{match: /, upstream: 'http://" + free + "'}]": "admin: listen tcp " + busy,
		"listen: 127.0.0.1:0\nadmin: {listen: 127.0.0.1:0, token: \"a\\nsecret\"}" + routes:                         "admin.token: must be one line",
		listeners + "log: {level: verbose}" + routes:                                                                "want one of debug, error, info, warn",
		listeners + "routes: [{name: (unmatched), match: /, upstream: $UPSTREAM}]":                                  "not (unmatched)",
	} {
		s.write("sluice.yaml", file)
		_, err := daemon.New(s.options(io.Discard, io.Discard))
		expectIn(t, fmt.Sprint(err), cause)
		expectNotIn(t, fmt.Sprint(err), "secret")
	}
}

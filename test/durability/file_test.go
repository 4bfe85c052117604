package durability

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestWithNoStoreAllThatMustLastOutlivesARestart(t *testing.T) {
	t.Parallel()
	g := serve(t, fmt.Sprintf(`
grants: {secret: the secret that signs these grants}
rules:
  quota: {key: "param:key", limit: [1000/s, 100/month]}
  slow: {key: "param:key", limit: 2/10m interval}
  quick: {key: "param:key", limit: 1/min interval}
  login: {key: "param:key", limit: 1/min interval, ban: 1h}
routes:
  - {match: "/quota/{key}", upstream: &up %q, rules: quota}
  - {match: "/slow/{key}", upstream: *up, rules: slow}
  - {match: "/quick/{key}", upstream: *up, rules: quick}
  - {match: "/login/{key}", upstream: *up, rules: login}`, newService(t).url))
	expect(t, "admitted", passed(110, "/quota/a", g), 100)
	block(g, "param:rude")
	g.Expect("200·1 200·0", "/slow/a")
	g.Expect("200·0", "/quick/a")
	g.Expect("200·0 429·0", "/login/a")
	g.Admin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "quick", "key": "param:rich", "tokens": 2}, nil)
	grant := g.Grant("quota", "param:a", 2)
	expect(t, "under the grant", g.Get("/quota/a", grant).Status, 200)

	g.Restart(syscall.SIGTERM)
	expect(t, "admitted again", passed(5, "/quota/a", g), 0)
	g.Expect("403", "/quota/rude")
	g.Expect("429·0", "/slow/a")
	g.Expect("200·0", "/quick/a")
	expectIn(t, g.Get("/login/a").Body, "Banned")
	g.Expect("200·2 200·1 200·0", "/quick/rich")
	expect(t, "the rest of the grant", g.Get("/quota/a", grant).Status, 200)
	expect(t, "past the grant", g.Get("/quota/a", grant).Status, 429)
	for _, suffix := range []string{"", "-wal", "-shm", "-lock"} {
		expect(t, "the mode of sluice.db"+suffix, must(os.Stat(stateOf(g)+suffix)).Mode(), 0o600)
	}

	g.Restart(syscall.SIGTERM)
	g.Expect("429·0", "/quick/rich")
}

func envoyLimit(addr, unit string) string {
	return fmt.Sprintf("envoy: {listen: %q, domains: {domain: edge, descriptors: {key: k, rate_limit: {unit: %s, requests_per_unit: 2}}}}", addr, unit)
}

func TestWithNoStoreEnvoysLongWindowOutlivesARestart(t *testing.T) {
	t.Parallel()
	addr := testserver.FreeAddr(t)
	file := fileWith(t, envoyLimit(addr, "year"))
	for _, want := range []int{200, 200, 429} {
		p := testserver.Start(t, testserver.Sluice("serve", "--config", file))
		p.AwaitListening(t, addr)
		answer := must(http.Post("http://"+addr+"/json", "application/json",
			strings.NewReader(`{"domain": "edge", "descriptors": [{"entries": [{"key": "k", "value": "ann"}]}]}`)))
		answer.Body.Close()
		expect(t, "the status", answer.StatusCode, want)
		p.Signal(syscall.SIGTERM)
		expect(t, "the exit code", p.ExitCode(t), 0)
	}
}

func TestOnlyAGatewayWithSomethingToKeepMakesAFile(t *testing.T) {
	t.Parallel()
	s := newService(t)
	for _, c := range []struct{ config, want string }{
		{s.under("5/s"), ""},
		{s.under("5/month") + "store: memory", ""},
		{s.under("5/month"), "api.db"},
		{s.under("5/s, ban: 1m"), "api.db"},
		{s.under("5/s") + "identity: {api_keys: {lookup: {url: '" + s.url + "'}}}", "api.db"},
		{s.under("5/s") + "grants: {secret: the secret that signs these grants}", "api.db"},
		{s.under("5/s") + envoyLimit(testserver.FreeAddr(t), "hour"), ""},
		{s.under("5/s") + envoyLimit(testserver.FreeAddr(t), "day"), "api.db"},
		{s.under("5/s") + "store: 'file:other name%3F.db'", "other name?.db"},
	} {
		dir, addr := t.TempDir(), testserver.FreeAddr(t)
		file := write(t, filepath.Join(dir, "api.yml"), c.config)
		expectIn(t, string(must(testserver.Sluice("check", "--config", file).Output())), strings.ReplaceAll(c.want, "?", "%3F")+".\n")
		expect(t, "files after a check", len(must(os.ReadDir(dir))), 1)
		p := testserver.Start(t, testserver.Sluice("serve", "--config", file, "--listen", addr))
		p.AwaitListening(t, addr)
		made := must(filepath.Glob(filepath.Join(dir, "*.db")))
		expect(t, c.config, strings.TrimPrefix(strings.Join(made, " "), dir+"/"), c.want)
	}
	for _, variable := range []bool{false, true} {
		cmd, addr := testserver.Sluice(), testserver.FreeAddr(t)
		cmd.Args, cmd.Dir = append(cmd.Args, "serve", "--upstream", s.url, "--limit", "5/month", "--listen", addr), t.TempDir()
		dir := cmd.Dir
		if variable {
			dir = t.TempDir()
			cmd.Env = append(cmd.Environ(), "SLUICE_STATE_DIR="+dir)
		}
		testserver.Start(t, cmd).AwaitListening(t, addr)
		must(os.Stat(filepath.Join(dir, "sluice.db")))
	}
}

func TestAReloadThatAddsAQuotaOpensTheFile(t *testing.T) {
	t.Parallel()
	s, addr := newService(t), testserver.FreeAddr(t)
	file := fileWith(t, s.under("5/s"))
	for run := range 2 {
		p := testserver.Start(t, testserver.Sluice("serve", "--config", file, "--listen", addr))
		p.AwaitListening(t, addr)
		if run == 0 {
			write(t, file, s.under("1/month"))
			testserver.Eventually(t, "it reloads", func() bool { return strings.Contains(p.Output(), "configuration reloaded") })
		}
		request := must(http.NewRequest(http.MethodGet, "http://"+addr+"/a", nil))
		request.Close = true
		response := must(http.DefaultClient.Do(request))
		response.Body.Close()
		expect(t, "the status", response.StatusCode, []int{200, 429}[run])
		p.Signal(syscall.SIGTERM)
		p.ExitCode(t)
	}
}

func TestAFloodOfNewKeysMakesNoStoreForgetAQuota(t *testing.T) {
	t.Parallel()
	const spenders, flood = 1000, 5000
	for store, floodAdmitted := range map[string]int64{"store: {max_keys: 1000}": flood, "store: {url: memory, max_keys: 1000}": 0} {
		s := newService(t)
		g := serve(t, "trusted_proxies: [127.0.0.1]\n"+strings.Replace(s.under("[10/min, 1/month]"), "'param:key'", "ip", 1)+store)
		from := func(i int) testserver.Answer {
			return g.Get("/a", fmt.Sprintf("X-Forwarded-For: 10.0.%d.%d", i/256, i%256))
		}
		each(spenders, func(i int) { from(i) })
		expect(t, "spenders admitted", s.served.Swap(0), spenders)
		each(flood, func(i int) {
			if a := from(spenders + i); floodAdmitted == 0 && (a.Status != 503 || a.Header.Get("Retry-After") != "1") {
				t.Errorf("a new key got %v", a)
			}
		})
		expect(t, "admitted of the flood", s.served.Swap(0), floodAdmitted)
		expect(t, "refusals counted", g.Metric("sluice_memory_refusals_total"), float64(flood-floodAdmitted))
		each(spenders, func(i int) { expect(t, "a spender's status", from(i).Status, 429) })
		if buckets := g.Metric("sluice_memory_buckets"); buckets > 1130 {
			t.Errorf("%s holds %v buckets", store, buckets)
		}
	}
}

func TestAFileIsForOneGateway(t *testing.T) {
	t.Parallel()
	s := newService(t)
	first := serve(t, s.under("2/month"))
	first.Expect("200·1", "/a")
	expectIn(t, refusal(t, first.File()), "another process is using it", "SLUICE_STATE_DIR", "store.url", "memory")

	cmd := testserver.Sluice()
	cmd.Env = append(cmd.Environ(), "SLUICE_STATE_DIR="+filepath.Dir(first.File()))
	second := testserver.Serve(t, cmd, s.under("5/s"))
	expectIn(t, second.Output(), "running in memory")
	override := map[string]any{"rule": "quota", "key": "param:rude", "limit": "blocked"}
	refused := second.TryAdmin(http.MethodPut, "/v1/overrides", override)
	expect(t, "an override with no ttl", refused.Status, 409)
	expectIn(t, refused.Body, "ttl")
	override["ttl"] = "1h"
	second.Admin(http.MethodPut, "/v1/overrides", override, nil)
	second.Expect("403", "/rude")
	expectIn(t, second.TryReload(s.under("2/month")).Body, "another process is using it")
	first.Expect("200·0 429·0", "/a")
}

func TestAReadOnlyFolderStopsOnlyAGatewayThatHasAQuota(t *testing.T) {
	t.Parallel()
	// Another user must be able to reach the binary.
	s, dir := newService(t), must(os.MkdirTemp("", "sluice-read-only-"))
	t.Cleanup(func() { _, _ = os.Chmod(dir, 0o755), os.RemoveAll(dir) })
	check(t, exec.Command("cp", testserver.Sluice().Path, filepath.Join(dir, "sluice")).Run())
	write(t, filepath.Join(dir, "quota.yaml"), s.under("2/month"))
	write(t, filepath.Join(dir, "ban.yaml"), s.under("2/s, ban: 1m"))
	check(t, os.Chmod(dir, 0o555))
	start := func(name, addr string) *testserver.Process {
		cmd := exec.Command(filepath.Join(dir, "sluice"), "serve", "--config", filepath.Join(dir, name), "--listen", addr)
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return testserver.Start(t, cmd)
	}
	addr := testserver.FreeAddr(t)
	p := start("quota.yaml", addr)
	expect(t, "the exit code", p.ExitCode(t), 1)
	expectIn(t, p.Output(), "quota.db", "permission denied", "SLUICE_STATE_DIR", "store.url")
	p = start("ban.yaml", addr)
	p.AwaitListening(t, addr)
	expectIn(t, p.Output(), "running in memory")
}

func TestADamagedFileIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	g := serve(t, newService(t).under("2/month"))
	each(500, func(i int) { g.Get(fmt.Sprint("/", i)) })
	g.Stop(syscall.SIGTERM)
	sound := must(os.ReadFile(stateOf(g)))
	for name, damaged := range map[string][]byte{
		"text":    []byte("this is not a database, though it has the name of one\n"),
		"emptied": nil, "one byte": sound[:1],
		"cut short":  sound[:len(sound)/2],
		"a bad head": append(bytes.Repeat([]byte{7}, 100), sound[100:]...),
		"a bad page": append(bytes.Clone(sound[:len(sound)-4096]), bytes.Repeat([]byte{7}, 4096)...),
	} {
		write(t, stateOf(g), string(damaged))
		expectIn(t, refusal(t, g.File()), "sluice.db", "damaged")
		expect(t, name+" is unchanged", bytes.Equal(must(os.ReadFile(stateOf(g))), damaged), true)
	}
}

// Each token is known by the balance in its answer, so a restart shows exactly which were lost.
func TestAKillLosesAtMostTheLastSecond(t *testing.T) {
	testserver.Long(t)
	const runs, keys, capacity = 50, 8, 1_000_000_000
	g, random := serve(t, newService(t).under(fmt.Sprint(capacity, "/year"))), rand.New(rand.NewPCG(1, 1))
	type sighting struct {
		at   time.Time
		used int64
	}
	var newKeys atomic.Int64
	var worst time.Duration
	for range runs {
		ctx, stop := context.WithCancel(t.Context())
		seen := make([][]sighting, keys)
		var load sync.WaitGroup
		for key := range keys {
			load.Go(func() {
				for ctx.Err() == nil {
					g.Get(fmt.Sprint("/new-", newKeys.Add(1)))
					var left int64
					if _, err := fmt.Sscan(g.Get(fmt.Sprint("/", key)).Header.Get("X-RateLimit-Remaining"), &left); err == nil {
						seen[key] = append(seen[key], sighting{time.Now(), capacity - left})
					}
				}
			})
		}
		time.Sleep(time.Second + time.Duration(random.Int64N(int64(400*time.Millisecond))))
		killed := time.Now()
		g.Stop(syscall.SIGKILL)
		stop()
		load.Wait()
		g.Restart(syscall.SIGKILL)
		for key := range keys {
			kept := capacity - g.Balance("quota", fmt.Sprint("param:", key))
			if last := seen[key][len(seen[key])-1]; kept > last.used+1 {
				t.Fatalf("key %d shows %d used, after %d", key, kept, last.used)
			}
			for _, s := range seen[key] {
				if s.used > kept {
					worst = max(worst, killed.Sub(s.at))
				}
			}
		}
	}
	if t.Logf("the oldest request lost was %v old, with %d new keys in all", worst, newKeys.Load()); worst > time.Second {
		t.Error("that is over a second")
	}
}

func TestARequestThatOutlastsTheDrainIsSettledAndLogged(t *testing.T) {
	t.Parallel()
	const streams = 5
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"}}],"usage":{"prompt_tokens":300,"completion_tokens":61000,"total_tokens":61300}}`+"\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer provider.Close()
	for _, store := range []string{"", "store: " + testserver.Redis(t).URL} {
		g := serve(t, fmt.Sprintf(`
drain_timeout: 200ms
log: {access: true}
rules: {quota: {key: global, cost: llm, limit: 1000000/month}}
routes: [{match: /, upstream: %q, rules: quota}]
`, provider.URL)+store)
		for range streams {
			response := must(http.Post(g.URL+"/v1/chat/completions", "application/json", strings.NewReader(`{"max_tokens":1000,"stream":true}`)))
			defer response.Body.Close()
			must(response.Body.Read(make([]byte, 1000)))
		}
		g.Stop(syscall.SIGTERM)
		expect(t, "lines with the real cost", strings.Count(g.Output(), `"quota":61300`), streams)
		g.Restart(syscall.SIGTERM)
		expect(t, "used", used(g, "global"), streams*61300)
	}
}

func TestARenamedRuleKeepsItsRecordsOrIsRefused(t *testing.T) {
	t.Parallel()
	s := newService(t)
	for _, store := range []string{"", "store: {timeout: 10s, url: " + testserver.Redis(t).URL + "}"} {
		named := func(name, more string) string {
			return "grants: {secret: the secret that signs these grants}\n" + strings.Replace(strings.ReplaceAll(s.under("[5/h, 3/month]"), "quota", name), "month]", "month]"+more, 1) + store
		}
		g := serve(t, named("quota", ""))
		g.Expect("200·2 200·1 200·0", "/a")
		block(g, "param:rude")
		grant := g.Grant("quota", "param:a", 2)
		expect(t, "under the grant", g.Get("/a", grant).Status, 200)
		for _, name := range []string{"monthly", "Quota"} {
			refused := g.TryReload(named(name, ""))
			expect(t, "the reload", refused.Status, 409)
			expectIn(t, refused.Body, "stored_as: quota", "stored_as: "+name)
		}

		expect(t, "a mistyped stored_as", g.TryReload(named("monthly", ", stored_as: qouta")).Status, 409)
		g.Reload(named("monthly", ", stored_as: quota"))
		g.Restart(syscall.SIGTERM)
		g.Expect("429·0", "/a")
		g.Expect("403", "/rude")
		expect(t, "the rest of the grant", g.Get("/a", grant).Status, 200)
		expect(t, "past the grant", g.Get("/a", grant).Status, 429)
		expectIn(t, g.RunAdminCommand("override", "list"), "monthly  param:rude")
		g.RunAdminCommand("override", "remove", "monthly", "param:rude")
		g.Expect("200·2", "/rude")

		expect(t, "dropping stored_as", g.TryReload(named("monthly", "")).Status, 409)
		g.Stop(syscall.SIGTERM)
		expectIn(t, refusal(t, g.File()), "stored_as: quota")
		g = serve(t, named("monthly", ", stored_as: quota"))
		g.Reload(named("other", ", stored_as: other"))
		g.Expect("200·2", "/a")
	}
}

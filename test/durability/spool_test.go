package durability

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func spoolOf(g *testserver.Gateway) string { return strings.TrimSuffix(g.File(), ".yaml") + ".spool" }

// spooled returns the text of the spool's files of some kind.
func spooled(g *testserver.Gateway, kind string) (text string) {
	for _, path := range must(filepath.Glob(filepath.Join(spoolOf(g), kind+"-*"))) {
		data, _ := os.ReadFile(path) // it may have just gone
		text += string(data)
	}
	return text
}

func awaitSpooled(t *testing.T, g *testserver.Gateway, part string) {
	t.Helper()
	testserver.Eventually(t, "the debts have "+part, func() bool { return strings.Contains(spooled(g, "debts"), part) })
}

func awaitPaid(t *testing.T, g *testserver.Gateway) {
	t.Helper()
	g.AwaitStore()
	testserver.Eventually(t, "no debts are left", func() bool { return spooled(g, "debts") == "" })
}

func TestAReplicaThatStartsInAnOutageHasItsOverridesAndItsShare(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	server := testserver.Redis(t)
	link, rules := testserver.NewLink(t, server.Addr), newService(t).under("100/min")+"store: {key_secret: "+strings.Repeat("s", 32)
	g, other := serve(t, rules+", url: 'redis://"+link.Addr+"'}"), serve(t, rules+", url: '"+server.URL+"'}")
	block(g, "param:rude")
	g.Admin(http.MethodPut, "/v1/overrides", map[string]any{"rule": "quota", "key": "param:lowered", "limit": "1/min"}, nil)
	testserver.Eventually(t, "the spool has the size of the fleet", func() bool { return spooled(g, "replicas") == "2" })
	link.Unplug()
	g.Restart(syscall.SIGKILL)
	g.Expect("200·49", "/another")
	g.Expect("403", "/rude")
	g.Expect("200·0 429·0", "/lowered")
	expect(t, "readiness", g.TryAdmin(http.MethodGet, "/readyz", nil).Status, 200)
	expect(t, "the spool shows a key", strings.Contains(spooled(g, "overrides"), "rude"), false)

	other.Admin(http.MethodDelete, "/v1/overrides?rule=quota&key=param:rude", nil, nil)
	link.Plug(t)
	awaitStatus(t, "/rude", http.StatusOK, g, other)
}

func TestWhatAReplicaOwesOutlastsIt(t *testing.T) {
	testserver.Long(t)
	for name, open := range outages {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			t.Run(name+" and "+signal.String(), func(t *testing.T) {
				t.Parallel()
				store := open(t)
				g := serve(t, newService(t).under("1000/month")+"drain_timeout: 200ms\n"+store.block)
				back := store.away()
				testserver.Eventually(t, "the store is known to be down", func() bool {
					return g.TryAdmin(http.MethodGet, "/v1/buckets?rule=quota&key=param:a", nil).Status != 200 && g.Metric("sluice_store_up") == 0
				})
				expect(t, "admitted", passed(20, "/a", g), 10)
				if signal == syscall.SIGKILL {
					awaitSpooled(t, g, `"n":10`)
				}
				g.Restart(signal)
				back()
				awaitPaid(t, g)
				expect(t, "used", used(g, "param:a"), 10)
			})
		}
	}
}

func TestASpoolThatIsOutOfDateChargesNothingTwice(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	store, arrived, answer := outages["Redis unplugged"](t), make(chan bool), make(chan bool)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			arrived <- true
			<-answer
			w.Header().Set("X-Cost", "78")
		}
	}))
	t.Cleanup(upstream.Close)
	g := serve(t, (&service{url: upstream.URL}).under("[1000/month, 1000 in any 2h], settle_header: X-Cost")+store.block)
	// outage settles one request that the store has admitted, and admits some more.
	outage := func() (back func(), statement string) {
		go func() { g.Get("/slow"); arrived <- true }()
		<-arrived
		back = store.away()
		testserver.Eventually(t, "the store is down", func() bool { return g.Metric("sluice_store_up") == 0 })
		answer <- true
		<-arrived
		expect(t, "admitted", passed(3, "/a", g), 3)
		awaitSpooled(t, g, `"n":77`)
		awaitSpooled(t, g, `"n":3`)
		return back, spooled(g, "debts")
	}
	expectUsed := func(times int64) {
		t.Helper()
		awaitPaid(t, g)
		for key, want := range map[string]int64{"slow": 78, "a": 3} {
			var bucket struct{ Limits []struct{ Remaining int64 } }
			g.Admin(http.MethodGet, "/v1/buckets?rule=quota&key=param:"+key, nil, &bucket)
			expect(t, "what is left of "+key, fmt.Sprint(bucket.Limits), fmt.Sprintf("[{%d} {%[1]d}]", 1000-times*want))
		}
	}

	// The replica pays, and it is as if it were killed before its spool said so.
	back, statement := outage()
	name := must(filepath.Glob(filepath.Join(spoolOf(g), "debts-*")))[0]
	back()
	expectUsed(1)
	check(t, os.Rename(write(t, filepath.Join(spoolOf(g), "old"), statement), name+"old"))
	expectUsed(1)

	back, _ = outage()
	g.Restart(syscall.SIGKILL)
	back()
	expectUsed(2)
}

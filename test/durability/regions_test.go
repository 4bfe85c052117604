package durability

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// These tests run the choices of docs/reference/regions.md, and log its figures.

// distance is the round trip between the two regions.
const distance = 70 * time.Millisecond

// sharedStores start a server, and return its URL in its own region and at some distance.
var sharedStores = map[string]func(*testing.T, time.Duration) (near, far string){
	"Redis": func(t *testing.T, distance time.Duration) (near, far string) {
		server := testserver.Redis(t)
		link := testserver.NewLink(t, server.Addr)
		link.SetLatency(distance)
		return server.URL, "redis://" + link.Addr
	},
	"PostgreSQL": sharedPostgres,
}

func sharedPostgres(t *testing.T, distance time.Duration) (near, far string) {
	server := testserver.Postgres(t)
	link := testserver.PostgresProxy(t, server)
	link.SetLatency(distance)
	return server.URL, link.URL
}

// traffic is the requests that one region gets for a path, evenly spaced.
type traffic struct {
	region    string
	gateway   *testserver.Gateway
	path      string
	count     int
	perSecond time.Duration
}

// offer sends all the traffic at once, logs each region's delays, and counts what is admitted.
// Every request must be decided by the store.
func offer(t *testing.T, what string, all ...traffic) (admitted int) {
	t.Helper()
	delays, statuses := make([][]time.Duration, len(all)), make([][]int, len(all))
	var requests sync.WaitGroup
	for r, flow := range all {
		delays[r], statuses[r] = make([]time.Duration, flow.count), make([]int, flow.count)
		for i := range flow.count {
			requests.Go(func() {
				time.Sleep(time.Duration(i) * time.Second / flow.perSecond)
				start := time.Now()
				statuses[r][i] = flow.gateway.Get(flow.path).Status
				delays[r][i] = time.Since(start)
			})
		}
	}
	requests.Wait()
	for r, flow := range all {
		var served []time.Duration
		failed := 0
		for i, status := range statuses[r] {
			if status == http.StatusOK {
				served = append(served, delays[r][i].Round(100*time.Microsecond))
			} else if status != http.StatusTooManyRequests {
				failed++
			}
		}
		if admitted += len(served); len(served) > 0 {
			slices.Sort(served)
			t.Logf("%s, %s: admitted %d of %d, median %v, longest %v", what, flow.region, len(served), flow.count, served[len(served)/2], served[len(served)-1])
		}
		expect(t, what+", "+flow.region+": requests that failed", failed, 0)
		expect(t, what+", "+flow.region+": decisions without the store", flow.gateway.Metric("sluice_decisions_total", `degraded="true"`), 0)
	}
	return admitted
}

func TestRegionsShareAQuotaExactlyOnOneStore(t *testing.T) {
	testserver.Long(t)
	for name, open := range sharedStores {
		t.Run(name, func(t *testing.T) {
			config := newService(t).under("200/month") + "store: "
			nearURL, farURL := open(t, distance)
			far := serve(t, config+farURL)
			expect(t, "admitted of a new replica's first requests", offer(t, "at first", traffic{"far", far, "/first", 5, 100}), 5)
			near := serve(t, config+nearURL)
			expect(t, "admitted of rare requests", offer(t, "rare", traffic{"far", far, "/rare", 3, 2}), 3)
			expect(t, "admitted of two keys", offer(t, "a key each", traffic{"near", near, "/a", 100, 100}, traffic{"far", far, "/b", 100, 100}), 200)
			expect(t, "admitted of one key", offer(t, "one key", traffic{"near", near, "/c", 200, 100}, traffic{"far", far, "/c", 200, 100}), 200)
			expect(t, "used", used(near, "param:c"), 200)
		})
	}
}

func TestRegionsThatAreFarApartShareAStore(t *testing.T) {
	testserver.Long(t)
	for name, open := range sharedStores {
		t.Run(name, func(t *testing.T) {
			config := newService(t).under("200/month") + "store: "
			nearURL, farURL := open(t, 2*distance)
			far := serve(t, config+farURL)
			expect(t, "admitted of a new replica's first requests", offer(t, "at first", traffic{"far", far, "/first", 5, 100}), 5)
			near, other := serve(t, config+nearURL), serve(t, config+farURL)
			expect(t, "admitted near and far", offer(t, "one key", traffic{"near", near, "/a", 200, 100}, traffic{"far", far, "/a", 200, 100}), 200)
			expect(t, "admitted far twice", offer(t, "one key", traffic{"far", far, "/b", 200, 100}, traffic{"also far", other, "/b", 200, 100}), 200)
		})
	}
}

func TestRegionsLeaseFromOneStore(t *testing.T) {
	testserver.Long(t)
	for name, open := range sharedStores {
		t.Run(name, func(t *testing.T) {
			config := newService(t).under("1000/s, lease: 1s") + "store: "
			nearURL, farURL := open(t, distance)
			near, far := serve(t, config+nearURL), serve(t, config+farURL)
			far.AwaitStore()
			expect(t, "admitted", offer(t, "leased", traffic{"near", near, "/a", 300, 100}, traffic{"far", far, "/a", 300, 100}), 600)
		})
	}
}

// regionsOnOneLedger returns two gateways, each on a Redis of its own, and the far one's Redis.
func regionsOnOneLedger(t *testing.T, limit string) (near, far *testserver.Gateway, farStore *testserver.RedisServer) {
	config := newService(t).under(limit) + "store: %s\nusage: {url: %q}"
	nearURL, farURL := sharedPostgres(t, distance)
	farStore = testserver.Redis(t)
	return serve(t, fmt.Sprintf(config, testserver.Redis(t).URL, nearURL)), serve(t, fmt.Sprintf(config, farStore.URL, farURL)), farStore
}

func awaitBilled(t *testing.T, g *testserver.Gateway, key string, want int64) {
	t.Helper()
	testserver.Eventually(t, fmt.Sprint("the ledger has ", want, " for ", key), func() bool {
		var page struct{ Usage []struct{ Used int64 } }
		g.Admin(http.MethodGet, "/v1/usage?key="+key, nil, &page)
		return len(page.Usage) == 1 && page.Usage[0].Used == want
	})
}

func TestRegionsDivideALimit(t *testing.T) {
	testserver.Long(t)
	config := newService(t).under("100/month") + "store: "
	one, other := serve(t, config+testserver.Redis(t).URL), serve(t, config+testserver.Redis(t).URL)
	expect(t, "admitted of 150 and 50", offer(t, "divided", traffic{"one", one, "/a", 150, 100}, traffic{"other", other, "/a", 50, 100}), 150)
}

func TestRegionsBillTheirOwnCustomersInOneLedger(t *testing.T) {
	testserver.Long(t)
	near, far, farStore := regionsOnOneLedger(t, "100/month")
	expect(t, "admitted", offer(t, "at home", traffic{"near", near, "/a", 60, 100}, traffic{"far", far, "/b", 120, 100}), 160)
	awaitBilled(t, far, "param:a", 60)
	awaitBilled(t, near, "param:b", 100)

	restore := testserver.Sluice("usage", "restore", "--all-regions", "--config", far.File())
	if output, err := restore.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	expect(t, "admitted of a customer who has moved", passed(60, "/a", far), 40)
	awaitBilled(t, near, "param:a", 100)

	farStore.Command(t, "flushall")
	testserver.Eventually(t, "a store that was lost is restored", func() bool { return far.Balance("quota", "param:b") == 0 })
}

func TestRegionsThatDivideAQuotaAreEachRestoredToTheirOwnCount(t *testing.T) {
	testserver.Long(t)
	near, far, farStore := regionsOnOneLedger(t, "100/month")
	// Until a new store has met the ledger, it may be the other's successor.
	farStore.Await(t, "written", "eval", "return redis.call('get', KEYS[1]) or ''", 1, "sluice:{fleet}lineage")
	expect(t, "admitted", passed(10, "/a", far)+passed(60, "/a", near), 70)
	awaitBilled(t, near, "param:a", 70)
	awaitRestore := func() {
		testserver.Eventually(t, "the far region is restored", func() bool { return far.Balance("quota", "param:a") < 100 })
		expect(t, "its balance", far.Balance("quota", "param:a"), 90)
	}
	farStore.Command(t, "flushall")
	awaitRestore()

	far.Stop(syscall.SIGTERM)
	farStore.Command(t, "flushall")
	far.Restart(syscall.SIGTERM)
	awaitRestore()
}

package billing

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// linkedShop is three gateways that reach their store and their ledger over networks that can fail.
type linkedShop struct {
	*shop
	redis      *testserver.RedisServer
	ledgerLink *testserver.PostgresLink
}

func openLinkedShop(t *testing.T, plans map[string]string) linkedShop {
	redis, link := testserver.LinkedRedis(t), testserver.PostgresProxy(t, testserver.Postgres(t))
	return linkedShop{openShop(t, 3, terms{store: onRedis(redis.PublicAddr()), usage: ledgerAt(link.URL), plans: plans}), redis, link}
}

// awaitStore waits until the store decides for every replica.
func (s *shop) awaitStore() {
	for _, r := range s.replicas {
		r.AwaitStore()
	}
}

// cutReplies ends the connection in place of every so many replies that match. It returns what waits for some cuts.
func cutReplies(t *testing.T, link *testserver.Link, gap, cuts int64, matches func(request, reply []byte) bool) (await func()) {
	var seen atomic.Int64
	link.SetCutter(func(request, reply []byte) (int, bool) {
		if !matches(request, reply) {
			return 0, false
		}
		n := seen.Add(1)
		return 0, n%gap == 0 && n <= gap*cuts
	})
	return func() {
		testserver.Eventually(t, "the replies are cut", func() bool { return seen.Load() >= gap*cuts })
	}
}

// afterABatch matches the answer to the commit of a batch, and of no other transaction.
func afterABatch() func(request, reply []byte) bool {
	var open atomic.Int64
	return func(request, reply []byte) bool {
		if bytes.Contains(request, []byte("sluice_usage_writers")) {
			open.Store(1)
		}
		return bytes.Contains(reply, []byte("COMMIT\x00")) && open.Swap(0) == 1
	}
}

func TestTheLedgerStaysExactThroughOutagesLostRepliesAndRestarts(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s := openLinkedShop(t, map[string]string{"free": "free", "pro": "pro", "metered": "metered", "large": "large", "enterprise": "enterprise"})
	s.startService()
	stop := s.traffic(waysWithoutRefund).start()
	s.awaitSales(200)

	// The store goes, then the ledger too, and they come back in the same order.
	s.redis.Link.Unplug()
	s.awaitSales(150)
	s.ledgerLink.Unplug()
	for _, r := range s.replicas {
		testserver.Eventually(t, "a write fails", func() bool { return strings.Contains(r.Output(), "cannot write to the ledger") })
		testserver.Eventually(t, "the gauge shows a backlog", func() bool { return r.Metric("sluice_usage_backlog") > 0 })
	}
	s.redis.Link.Plug(t)
	s.awaitStore()
	s.awaitSales(150)
	s.ledgerLink.Plug(t)

	// Each server does the work, and the gateway never hears so.
	const storeCuts = 10
	awaitStoreCuts := cutReplies(t, s.redis.Link, 25, storeCuts, func(request, _ []byte) bool { return bytes.Contains(request, []byte("evalsha")) })
	cutReplies(t, s.ledgerLink.Link, 1, 8, afterABatch())()
	awaitStoreCuts()

	for _, r := range s.replicas {
		s.restart(r, syscall.SIGTERM)
		s.awaitSales(100)
	}
	stop()
	s.awaitExact()

	// A replica that lost the store's answer does not know how that request was paid, and bills it as included.
	row := s.row("metered")
	due := row.Used - included["metered"]
	t.Logf("the overage is %d of %d", row.Overage, due)
	// The outage and each cut can take one answer from each caller.
	if unheard := int64((1 + storeCuts) * callers * dearest); row.Overage > due || row.Overage < due-unheard {
		t.Errorf("the overage is %d, and %d were beyond the plan", row.Overage, due)
	}
}

func TestWhatAStoreOutageAdmitsBeyondThePlanIsOverage(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s := openLinkedShop(t, map[string]string{"crossing": "pro", "over": "pro", "credited": "pro"})
	s.credit("credited", 10)
	// Each replica sees the balances, and so has a share of them.
	for i := range s.replicas {
		s.buy(i, "crossing", 98)
		s.buy(i, "over", 110)
		s.buy(i, "credited", 100)
	}
	s.redis.Link.Unplug()
	for i := range 9 {
		for _, id := range s.customers() {
			s.buy(i, id, 4, "X-Settle: 3")
		}
	}
	s.redis.Link.Plug(t)

	s.awaitExact()
	for id, want := range map[string]parts{"crossing": {overage: 21}, "over": {overage: 57}, "credited": {credit: 10, overage: 17}} {
		await(t, "the parts of "+id, func() parts { return partsOf(s.row(id)) }, want)
		s.awaitQuota(id, quota{Used: s.upstream.usedBy(id), Overage: want.overage})
	}
}

func TestAReplicaThatStopsWithoutItsLedgerLogsUsageThatCanBeImportedTwice(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	plans := map[string]string{}
	// So many customers need several lines.
	for i := range 15 {
		plans[fmt.Sprint("customer-", i)] = "metered"
	}
	s := openLinkedShop(t, plans)
	traffic := s.traffic([]string{"proxy", "llm", "take", "refund", "envoy"})
	traffic.send(300)
	s.awaitExact()

	// From now on the ledger commits a batch and no replica hears so. Their logs will have those batches too.
	committed := afterABatch()
	var cuts atomic.Int64
	s.ledgerLink.SetCutter(func(request, reply []byte) (int, bool) {
		if cuts.Load() > 0 || committed(request, reply) {
			cuts.Add(1)
		}
		return 0, cuts.Load() > 0
	})
	traffic.send(300)
	testserver.Eventually(t, "a commit's answer is lost", func() bool { return cuts.Load() > 0 })
	s.ledgerLink.Unplug()
	traffic.send(300)
	var logs string
	for _, r := range s.replicas {
		r.Stop(syscall.SIGTERM)
		expect(t, "the exit code", r.ExitCode(t), 0)
		expectIn(t, r.Output(), "sluice usage import")
		logs += r.Output()
	}
	// A gateway starts while its ledger is down.
	s.restart(s.replicas[0], syscall.SIGTERM)
	s.buy(0, "customer-0", 7)
	s.ledgerLink.SetCutter(func(_, _ []byte) (int, bool) { return 0, false })
	s.ledgerLink.Plug(t)
	s.awaitWritten()
	if s.billed().String() == s.upstream.tally().String() {
		t.Fatal("the ledger lacks nothing, so the test shows nothing")
	}

	first := succeed(t, testserver.Sluice("usage", "import", fileWith(t, "replicas.log", logs), "--config", s.replicas[0].File()))
	t.Log(first)
	s.awaitExact()
	again := testserver.Sluice("usage", "import", "-", "--config", s.replicas[0].File())
	again.Stdin = strings.NewReader(logs)
	expectIn(t, succeed(t, again), fmt.Sprintf("Lines added: 0. Lines that the ledger had: %d.", strings.Count(logs, `{"sluice_usage":`)))
	s.awaitExact()
	for _, id := range s.customers() {
		expect(t, "the overage of "+id, s.row(id).Overage, max(0, s.upstream.usedBy(id)-included["metered"]))
	}
}

func TestAReplicaThatEndsWithoutItsStoreAndItsLedgerLosesNothing(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	redis, link := testserver.LinkedRedis(t), testserver.PostgresProxy(t, testserver.Postgres(t))
	s := openShop(t, 1, terms{store: onRedis(redis.PublicAddr()), usage: ledgerAt(link.URL), plans: map[string]string{"crossing": "pro"}})
	r := s.replicas[0]
	s.buy(0, "crossing", 290)
	s.awaitExact()
	redis.Link.Unplug()
	link.Unplug()
	s.buy(0, "crossing", 37)
	for kind, text := range map[string]string{"debts": `"n":37`, "usage": `"used":37`} {
		testserver.Eventually(t, "the spool has the "+kind, func() bool {
			paths, _ := filepath.Glob(strings.TrimSuffix(r.File(), ".yaml") + ".spool/" + kind + "-*")
			return len(paths) == 1 && strings.Contains(string(must(os.ReadFile(paths[0]))), text)
		})
	}
	s.restart(r, syscall.SIGKILL)
	s.buy(0, "crossing", 2)
	redis.Link.Plug(t)
	s.awaitQuota("crossing", quota{Used: 329, Overage: 29})
	r.Stop(syscall.SIGTERM)
	log := r.Output()
	link.Plug(t)
	s.restart(r, syscall.SIGTERM)

	s.awaitExact()
	await(t, "the parts", func() parts { return partsOf(s.row("crossing")) }, parts{overage: 29})
	expectIn(t, succeed(t, testserver.Sluice("usage", "import", fileWith(t, "replica.log", log), "--config", r.File())), "Lines added: 0.")
}

func TestAKilledReplicaLosesOnlyItsLastSecondAndNeverCountsTooMuch(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	// A busy machine gets as long again to finish a write.
	const atRisk = 2 * time.Second
	s := openShop(t, 3, terms{
		store: onRedis(testserver.Redis(t).Addr), usage: ledgerAt(testserver.Postgres(t).URL), plans: map[string]string{"0": "metered", "1": "metered", "2": "metered"},
	})
	// Each replica has a customer of its own, so each loss can be told apart.
	killed, done := make([]time.Time, len(s.replicas)), make(chan struct{}, len(s.replicas))
	for i, r := range s.replicas {
		go func() {
			c := call{shop: s, via: r, random: rand.New(rand.NewPCG(*seed, uint64(i))), customer: fmt.Sprint(i), cost: 9}
			for ways["proxy"](c) {
				time.Sleep(5 * time.Millisecond)
			}
			done <- struct{}{}
		}()
	}
	start := time.Now()
	testserver.Eventually(t, "there is more to lose than the last second", func() bool { return time.Since(start) > 2*atRisk })
	for i, r := range s.replicas {
		s.awaitSales(70)
		killed[i] = time.Now()
		r.Kill()
		<-done
	}
	s.restart(s.replicas[0], syscall.SIGKILL)

	for i := range s.replicas {
		id := fmt.Sprint(i)
		sales := slices.DeleteFunc(slices.Clone(s.upstream.sold()), func(sold sale) bool { return sold.customer != id })
		row, kept := s.row(id), int64(0)
		if row.Requests > int64(len(sales)) {
			t.Fatalf("the ledger has %d requests of %d", row.Requests, len(sales))
		}
		for _, sold := range sales[:row.Requests] {
			kept += sold.used
		}
		// An estimate that was never settled would show here.
		expect(t, "what the requests before the loss have used", row.Used, kept)
		var age time.Duration
		if lost := sales[row.Requests:]; len(lost) > 0 {
			age = killed[i].Sub(lost[0].at)
		}
		t.Logf("replica %d lost %d requests of %d, from its last %v", i, int64(len(sales))-row.Requests, len(sales), age.Round(time.Millisecond))
		if age > atRisk {
			t.Errorf("replica %d lost its last %v", i, age)
		}
	}
}

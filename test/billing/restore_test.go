package billing

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func customersWithAPast() map[string]string {
	return map[string]string{"plain": "pro", "over": "pro", "reset": "pro", "credited": "pro", "saver": "pro", "granted": "pro"}
}

// makeAPast gives each of those customers something to lose, and returns the quotas that the store then has.
func (s *shop) makeAPast() map[string]quota {
	s.buy(0, "plain", 40)
	s.buy(1, "plain", 10, "X-Settle: 2")
	s.buy(1, "over", 290)
	s.buy(2, "over", 60)
	s.buy(0, "reset", 320)
	s.reset("reset")
	s.buy(1, "reset", 7)
	s.credit("credited", 50)
	s.buy(2, "credited", 320)
	s.credit("saver", 25)
	grant := s.replicas[0].Grant("quota", "api_key:granted", 30)
	s.buy(0, "granted", 30, grant)
	s.buy(1, "granted", 4, grant)
	s.awaitExact()

	past := map[string]quota{
		"plain": {Used: 42}, "over": {Used: 350, Overage: 50}, "reset": {Used: 7},
		"credited": {Used: 320, Credit: 30}, "saver": {Credit: 25}, "granted": {Used: 4},
	}
	s.expectQuotas(past)
	return past
}

func (s *shop) expectQuotas(want map[string]quota) {
	s.t.Helper()
	for id, q := range want {
		expect(s.t, "the quota of "+id, s.quotaOf(id), q)
	}
}

func (s *shop) awaitQuotas(want map[string]quota) {
	s.t.Helper()
	for id, q := range want {
		s.awaitQuota(id, q)
	}
}

// awaitLossNoticed waits until each replica has found its store empty for the nth time, and so restores it.
func (s *shop) awaitLossNoticed(n float64) {
	for _, r := range s.replicas {
		testserver.Eventually(s.t, "a replica notices the loss", func() bool { return r.Metric("sluice_store_resets_total") >= n })
	}
}

func (s *shop) restoreByHand() string {
	return succeed(s.t, testserver.Sluice("usage", "restore", "--config", s.replicas[0].File()))
}

func TestGatewaysRestoreAStoreThatIsFlushedUnderThem(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s := openLinkedShop(t, customersWithAPast())
	past := s.makeAPast()
	s.redis.Command(t, "flushall")
	s.awaitLossNoticed(1)
	s.awaitQuotas(past)

	// A replica must not take the restored records for those of an earlier release, and refuse to start.
	s.restart(s.replicas[0], syscall.SIGTERM)

	// The quotas go on from where they were.
	expect(t, "the overage", s.buy(0, "over", 150).Header.Get("Sluice-Overage"), "200")
	s.replicas[1].Expect("429·0", "/", "X-API-Key: over-secret", "X-Cost: 1")
	s.buy(2, "credited", 31)
	s.awaitExact()
	expect(t, "the parts of over", partsOf(s.row("over")), parts{overage: 200})
	expect(t, "the parts of credited", partsOf(s.row("credited")), parts{credit: 50, overage: 1})
}

func TestARestoreCountsAnOutagesDebtsOnce(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s := openLinkedShop(t, map[string]string{"acme": "large"})
	for i := range s.replicas {
		s.buy(i, "acme", 100)
	}
	s.redis.Link.Unplug()
	// A take that is sent on a dying connection may have run, and so leaves no debt.
	for _, r := range s.replicas {
		await(t, "the store's state", func() float64 { return r.Metric("sluice_store_up") }, 0)
	}
	for i := range 6 {
		s.buy(i, "acme", 5)
	}
	// The ledger has the outage's usage while the replicas still owe it to the store.
	await(t, "the ledger", func() string { return s.billed().String() }, s.upstream.tally().String())
	s.redis.Command(t, "flushall")
	s.redis.Link.Plug(t)

	s.awaitLossNoticed(1)
	s.awaitWritten()
	s.awaitQuota("acme", quota{Used: 330})
	// A later pass could add no more than this one does.
	expectIn(t, s.restoreByHand(), "Restored: 0.")
	expect(t, "the quota", s.quotaOf("acme"), quota{Used: 330})
	s.awaitExact()
}

func TestAGatewayThatStartsOnAnEmptyStoreRestoresIt(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	s := openShop(t, 1, terms{store: onRedis(redis.Addr), usage: ledgerAt(testserver.Postgres(t).URL), plans: customersWithAPast()})
	past := s.makeAPast()
	s.replicas[0].Stop(syscall.SIGTERM)
	redis.Restart(t)
	s.restart(s.replicas[0], syscall.SIGTERM)
	s.awaitQuotas(past)
}

func TestRestoringANewStoreUndoesNoReset(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	plans := map[string]string{}
	for i := range 40 {
		plans[fmt.Sprint("customer-", i)] = "large"
	}
	s := openShop(t, 2, terms{store: onRedis(testserver.Redis(t).Addr), usage: ledgerAt(testserver.Postgres(t).URL), plans: plans})
	for id := range plans {
		s.buy(0, id, 350)
	}
	// For the first seconds, the second replica always has a reset that the ledger lacks.
	for id := range plans {
		s.reset(id)
		time.Sleep(60 * time.Millisecond)
	}
	s.awaitExact()
	for id := range plans {
		expect(t, "the quota of "+id, s.quotaOf(id), quota{})
	}
}

func TestTheCommandRestoresAClusterThatHasAKeySecret(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	cluster := testserver.RedisCluster(t)
	s := openShop(t, 1, terms{
		store: onRedis(cluster.Addrs[0]) + ", topology: cluster, key_secret: the secret that protects the stored keys",
		usage: ledgerAt(testserver.Postgres(t).URL), plans: customersWithAPast(),
	})
	g, past := s.replicas[0], s.makeAPast()
	// The secret changes how the store and the ledger spell a key that is a hash, or is long.
	unusual := []string{"header:sha256-" + strings.Repeat("ab", 16), "account:" + strings.Repeat("long", 100)}
	decide := func(key string) (answer struct{ Remaining int64 }) {
		body := fmt.Sprintf(`{"claims": [{"rule": "quota", "key": %q, "cost": 30}]}`, key)
		call{shop: s}.send(must(http.NewRequest(http.MethodPost, "http://"+g.decisions+"/v1/take", strings.NewReader(body))), &answer)
		return answer
	}
	for _, key := range unusual {
		expect(t, "what remains at first", decide(key).Remaining, 70)
	}
	g.Stop(syscall.SIGTERM)
	for _, node := range cluster.Nodes {
		node.Command(t, "flushall")
	}

	expectIn(t, s.restoreByHand(), "Quotas in the ledger: 8. Restored: 8.")
	expectIn(t, s.restoreByHand(), "Quotas in the ledger: 8. Restored: 0.")
	// Under another secret, it would write records that no gateway finds.
	other := fileWith(t, "other.yaml", strings.Replace(s.config(), "the secret that protects", "a wrong secret that protects", 1))
	expectIn(t, fail(t, testserver.Sluice("usage", "restore", "--config", other)), "another key_secret")
	// This gateway has no ledger, so all that it finds is the command's work.
	s.usage = ledgerAt("file:" + filepath.Join(t.TempDir(), "empty.db"))
	g.Gateway = testserver.Serve(t, testserver.Sluice(), s.configOf(g))
	s.awaitListeners(g)
	s.expectQuotas(past)
	for _, key := range unusual {
		expect(t, "what remains afterwards", decide(key).Remaining, 40)
	}
}

func TestTheDefaultFileKeepsTheLedgerThroughARestartAndACopy(t *testing.T) {
	t.Parallel()
	s := openShop(t, 1, terms{plans: customersWithAPast()})
	g, past := s.replicas[0], s.makeAPast()
	// A clean stop writes even the last request.
	s.buy(0, "plain", 1)
	past["plain"] = quota{Used: 43}
	s.restart(g, syscall.SIGTERM)
	expect(t, "the ledger after a restart", s.billed().String(), s.upstream.tally().String())
	s.expectQuotas(past)

	// A second copy must add nothing.
	backup := "file:" + filepath.Join(t.TempDir(), "backup.db")
	for range 2 {
		succeed(t, testserver.Sluice("store", "copy", "file:"+strings.TrimSuffix(g.File(), ".yaml")+".db", backup))
	}
	g.Stop(syscall.SIGTERM)
	s.store = "url: '" + backup + "'"
	g.Gateway = testserver.Serve(t, testserver.Sluice(), s.configOf(g))
	s.awaitListeners(g)
	expect(t, "the ledger in the copy", s.billed().String(), s.upstream.tally().String())
	s.expectQuotas(past)
	s.buy(0, "over", 5)
	s.awaitExact()
	expect(t, "the overage", s.row("over").Overage, 55)
}

func TestABackupOfAConfigurationHasTheLedgerThatItNames(t *testing.T) {
	t.Parallel()
	elsewhere := func() terms {
		return terms{
			plans: customersWithAPast(), store: onRedis(testserver.Redis(t).Addr), usage: ledgerAt("file:" + filepath.Join(t.TempDir(), "usage.db")),
		}
	}
	s, backup := openShop(t, 1, elsewhere()), "file:"+filepath.Join(t.TempDir(), "backup.db")
	g, past := s.replicas[0], s.makeAPast()
	g.Stop(syscall.SIGTERM)
	expectIn(t, succeed(t, testserver.Sluice("store", "copy", g.File(), backup)), "Rows of the ledger")

	s.terms = elsewhere()
	succeed(t, testserver.Sluice("store", "copy", backup, fileWith(t, "sluice.yaml", s.config())))
	g.Gateway = testserver.Serve(t, testserver.Sluice(), s.configOf(g))
	s.awaitListeners(g)
	expect(t, "the restored ledger", s.billed().String(), s.upstream.tally().String())
	s.expectQuotas(past)
}

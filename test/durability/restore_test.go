package durability

import (
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func (s *service) billedOn(t *testing.T, limit, store string) string {
	return s.under(limit) + fmt.Sprintf("store: {url: %q, timeout: 10s}\nusage: {url: %q}", store, fileURL(t))
}

func awaitBalance(t *testing.T, g *testserver.Gateway, key string, want int64) {
	t.Helper()
	testserver.Eventually(t, fmt.Sprint(key, " has ", want), func() bool { return g.Balance("quota", "param:"+key) == want })
}

func adjust(g *testserver.Gateway, verb, key string, fields map[string]any) {
	fields["rule"], fields["key"] = "quota", "param:"+key
	g.Admin(http.MethodPost, "/v1/buckets/"+verb, fields, nil)
}

func TestARestoreBringsBackEachQuotaOfAPolicy(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	server := testserver.Redis(t)
	g := serve(t, newService(t).billedOn(t, "[5/day in UTC, 100/month]", server.URL))
	passed(4, "/a", g)
	adjust(g, "credit", "a", map[string]any{"tokens": 2, "limit": "day"})
	g.Stop(syscall.SIGTERM)
	server.Command(t, "flushall")
	g.Restart(syscall.SIGTERM)
	awaitLog(t, g, "restored quotas")
	expect(t, "admitted", passed(9, "/a", g), 3)
	awaitBilled(t, g, "param:a", 7)
}

// changeAround changes some keys before a backup and after it, and returns what awaits their right balances.
func changeAround(t *testing.T, g *testserver.Gateway, backUp func()) (awaitRight func()) {
	passed(6, "/used", g)
	passed(30, "/reset", g)
	adjust(g, "credit", "credited", map[string]any{"tokens": 50})
	backUp()
	passed(5, "/used", g)
	adjust(g, "reset", "reset", map[string]any{})
	passed(2, "/reset", g)
	adjust(g, "reset", "credited", map[string]any{"remove_credit": true})
	return func() {
		awaitBalance(t, g, "used", 89)
		awaitBalance(t, g, "reset", 98)
		awaitBalance(t, g, "credited", 100)
	}
}

func TestAStoreThatIsRolledBackWhileItsGatewayIsStoppedGetsTheRightCounts(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	t.Run("Redis", func(t *testing.T) {
		server := testserver.Redis(t, "--dir", t.TempDir())
		g := serve(t, newService(t).billedOn(t, "100/month", server.URL))
		awaitRight := changeAround(t, g, func() { server.Command(t, "save") })
		g.Stop(syscall.SIGTERM)
		server.Restart(t)
		expect(t, "the records in the snapshot", server.Command(t, "exists", "sluice:quota@month:param:reset"), "1")
		g.Restart(syscall.SIGTERM)
		awaitRight()
	})
	t.Run("a file", func(t *testing.T) {
		g := serve(t, newService(t).under("100/month")+fmt.Sprintf("usage: {url: %q}", fileURL(t)))
		var snapshot []byte
		awaitRight := changeAround(t, g, func() {
			g.Stop(syscall.SIGTERM)
			snapshot = must(os.ReadFile(stateOf(g)))
			g.Restart(syscall.SIGTERM)
		})
		g.Stop(syscall.SIGTERM)
		write(t, stateOf(g), string(snapshot))
		g.Restart(syscall.SIGTERM)
		awaitRight()
	})
}

func TestABackupThatIsCopiedInUndoesNoReset(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	server, backup := testserver.Redis(t), fileURL(t)
	g := serve(t, newService(t).billedOn(t, "100/month", server.URL))
	awaitRight := changeAround(t, g, func() { copyStore(t, server.URL, backup) })
	copyStore(t, backup, server.URL)
	awaitRight()
}

func TestABackupAddsToWhatWasUsedSinceAFileWasLostWithItsLedger(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	g, backup := serve(t, newService(t).under("100/month")+"usage: {}"), fileURL(t)
	passed(6, "/a", g)
	g.Stop(syscall.SIGTERM)
	copyStore(t, g.File(), backup)
	check(t, os.Remove(stateOf(g)))
	g.Restart(syscall.SIGTERM)
	passed(5, "/a", g)
	for range 2 {
		g.Stop(syscall.SIGTERM)
		copyStore(t, backup, g.File())
		g.Restart(syscall.SIGTERM)
		expect(t, "used", used(g, "param:a"), 11)
		awaitBilled(t, g, "param:a", 11)
	}
}

package pgstore

import (
	"strconv"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/storetest"
)

func (w *world) suite() storetest.Suite {
	pool := connect(w.T, w.url+"&pool_max_conns=8")
	return storetest.Suite{Open: func(shared sluice.StoreConfig) (*sluice.Store, error) {
		cfg := w.config
		cfg.StoreConfig = shared
		return New(pool, cfg)
	}}
}

func TestConformance(t *testing.T) {
	runScenarios(t, []scenario{{"suite", func(w *world) {
		if w.config.Locking != Row {
			testserver.Long(w.T)
		}
		w.suite().Run(w.T)
	}}})
}

func TestTraces(t *testing.T) {
	runScenarios(t, []scenario{{"traces", func(w *world) { w.suite().RunTraces(w.T) }}})
}

// expectExactCounts races 200 callers on four replicas, for five keys of 30 tokens.
func (w *world) expectExactCounts() {
	w.Helper()
	var replicas [4]*sluice.Limiter
	for i := range replicas {
		replicas[i] = w.limiter(w.store(), "30/3650d")
	}
	expect(w, "admitted", w.race(200, func(i int) (sluice.Decision, error) {
		return replicas[i%4].Take(w.Context(), strconv.Itoa(i%5), 1)
	}), 150)
}

func TestSerializableByDefault(t *testing.T) {
	runScenarios(t, []scenario{{"counts are exact", func(w *world) {
		expect(w, "isolation", query[string](w, `SHOW transaction_isolation`), "serializable")
		w.expectExactCounts()
	}}}, "default_transaction_isolation=serializable")
}

func TestPgBouncer(t *testing.T) {
	runScenarios(t, []scenario{
		{"200 callers on a pool of 4 get exact counts", func(w *world) {
			w.url = testserver.PgBouncer(w, w.pg, "default_pool_size=4").URL + "&application_name=" + w.config.Table
			w.expectExactCounts()
			used := query[int](w, `SELECT count(*) FROM pg_stat_activity WHERE application_name = $1`, w.config.Table)
			if used < 1 || used > 4 {
				w.Fatalf("%d connections, want 1 to 4", used)
			}
		}},
		{"the next client of a session inherits nothing", func(w *world) {
			w.url, w.config.AsyncCommit = testserver.PgBouncer(w, w.pg, "default_pool_size=1").URL, true
			w.admin = connect(w.T, w.url)
			const session = `SELECT pg_backend_pid() || string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings`
			before := query[string](w, session)
			w.take(w.limiter(w.store(), "5/h"), "key")
			expect(w, "session", query[string](w, session), before)
			expect(w, "advisory locks", query[int](w, `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'`), 0)
		}},
		{"a pool that prepares statements is told the cure", func(w *world) {
			bouncer := testserver.PgBouncer(w, w.pg, "default_pool_size=1", "server_reset_query_always=1", "server_reset_query=DEALLOCATE ALL")
			w.createTable()
			w.url = w.pg.URLAt(bouncer.Addr)
			d, err := w.limiter(w.storeOn(w.backend()), "5/h").Take(w.Context(), "key", 1)
			w.check(err)
			if !d.Degraded() {
				w.Skip("this PgBouncer carries prepared statements")
			}
			w.expectMention(d.Cause(), "default_query_exec_mode=exec")
		}},
	})
}

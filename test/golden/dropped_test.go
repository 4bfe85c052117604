package golden

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/pgstore"
)

func TestDroppedLimitsOnRedis(t *testing.T) { checkDropped(t, loadRedis(t, "format4/dropped")) }

func TestDroppedLimitsOnPostgreSQL(t *testing.T) {
	pool := connect(t, testserver.Postgres(t))
	t.Run("row", func(t *testing.T) { checkDropped(t, loadPostgres(t, pool, "format4/dropped", pgstore.Row)) })
	t.Run("advisory", func(t *testing.T) { checkDropped(t, loadPostgres(t, pool, "format4/dropped", pgstore.Advisory)) })
}

func checkDropped(t *testing.T, store *sluice.Store) {
	var hours, days []string
	for i := 1; i <= 8; i++ {
		hours, days = append(hours, fmt.Sprintf("%d/%dh interval", 10*i, i)), append(days, fmt.Sprintf("%d/%dd interval", 100*i, i))
	}
	ctx, stranger := t.Context(), limiter(store, "api", parse("7/h"))
	for key, want := range map[string]string{
		"removed": "1d=92", "replaced": "1d=149", "debt": "1d=74",
		"sixteen": "1d=99 2d=199 3d=299 4d=399 5d=499 6d=599 7d=699 8d=799",
	} {
		if got := balances(must(stranger.Inspect(ctx, key)), 0); got != want {
			t.Errorf("%s holds %s, want %s", key, got, want)
		}
	}
	for _, c := range []struct {
		key             string
		stored, earlier sluice.Policy
		want            string
	}{
		{"removed", parse("100/day aligned"), parse("100/day aligned", "10/10m"), "10m=3 1d=100"},
		{"replaced", parse("1000/day aligned"), parse("100/day aligned"), "1d=15"},
		{"replaced", parse("100/day aligned"), parse("10/day aligned"), "1d=2"},
		{"debt", parse("100/day aligned"), parse("100/day aligned", "10/h interval"), "1d=100 1h=-15"},
		{"sixteen", parse(days...), parse(hours...), "1h=7 2h=17 3h=27 4h=37 5h=47 6h=57 7h=67 8h=77"},
	} {
		// The limits in force are filled, so any lower balance is that of a dropped limit.
		must(limiter(store, "api", c.stored).Refund(ctx, c.key, 1000))
		// Redis's script reads a bucket apart from Go, and only what it writes shows how.
		must(limiter(store, "api", c.earlier).Charge(ctx, c.key, 1))
		if got := balances(must(stranger.Inspect(ctx, c.key)), 1); got != c.want {
			t.Errorf("back under %s, %s had %s, want %s", c.earlier, c.key, got, c.want)
		}
	}
}

package golden

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/filestore"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/pgstore"
)

func banning(store *sluice.Store) *sluice.Limiter {
	return must(sluice.NewLimiter(sluice.Config{Name: "login", Policy: parse("1/min"), Store: store, Ban: sluice.Ban{After: 2, For: time.Hour}}))
}

// The folder stopped has a file as a clean stop leaves it, and killed has one whose records are still in its log.
func TestFormat5InAFile(t *testing.T) {
	for _, folder := range []string{"stopped", "killed"} {
		dir, ctx := t.TempDir(), t.Context()
		if err := os.CopyFS(dir, os.DirFS("testdata/format5/"+folder)); err != nil {
			t.Fatal(err)
		}
		store := closing(t, must(sluice.NewMemoryStore(halfAMinuteLater)))
		must(filestore.Attach(store, filepath.Join(dir, "sluice.db"), nil))
		for _, c := range []struct{ policy, key, want string }{
			{"100/month", "spent", "month=60"}, {"100/month", "credited", "month=125"}, {"100/month", "a key with spaces", "month=99"},
			{"10/h interval", "slow", "1h=3"}, {"5/s", "rich", "1s=12"},
		} {
			if got := balances(must(limiter(store, "api", parse(c.policy)).Peek(ctx, c.key, 0)), 0); got != c.want {
				t.Errorf("%s: %s holds %s, want %s", folder, c.key, got, c.want)
			}
		}
		if left, _ := must(banning(store).Take(ctx, "banned", 1)).Ban(); left != time.Hour-30*time.Second {
			t.Errorf("%s: the ban has %v left", folder, left)
		}
		overrides := fleet.NewOverrides(fleet.RecordsOf(store))
		err := overrides.Sync(ctx)
		if found, _ := overrides.Find("api", "rude"); err != nil || len(found.Limits) != 1 || found.Limits[0] != "blocked" {
			t.Errorf("%s: the override is %v, with error %v", folder, found, err)
		}
		checkQuotaNames(t, store)
	}
}

func checkQuotaNames(t *testing.T, store *sluice.Store) {
	err := fleet.EditQuotas(t.Context(), fleet.RecordsOf(store), func(names []string) ([]string, error) {
		if len(names) != 1 || names[0] != "api" {
			t.Errorf("the quotas are %q", names)
		}
		return names, nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestFormat5OnRedis(t *testing.T) { checkFormat5(t, loadRedis(t, "format5")) }

func TestFormat5OnPostgreSQL(t *testing.T) {
	checkFormat5(t, loadPostgres(t, connect(t, testserver.Postgres(t)), "format5", pgstore.Row))
}

// deliver charges a quota 7 tokens, under some number of the sender 42.
func deliver(t *testing.T, store *sluice.Store, number int64) {
	profile := claim.NewProfile("api", meter.NewPolicy(core.Policy(parse("100/month")).Limits(), meter.Terms{Keep: 60e6}))
	d := &remote.Delivery{Profile: profile, Key: profile.StoredKey("owing"), Op: meter.Op{Verb: meter.Surcharge, N: 7}, Number: number}
	if (*core.Store)(store).Remote().Deliver(t.Context(), 42, []*remote.Delivery{d}); d.Err != nil {
		t.Fatal(d.Err)
	}
}

func checkFormat5(t *testing.T, store *sluice.Store) {
	for _, c := range [][2]int64{{5, 93}, {4, 93}, {6, 86}} {
		deliver(t, store, c[0])
		if left := must(limiter(store, "api", parse("100/month")).Peek(t.Context(), "owing", 0)).Remaining(); left != c[1] {
			t.Errorf("after the number %d, %d are left, want %d", c[0], left, c[1])
		}
	}
	if lost, err := fleet.NewMarks(store).Check(t.Context(), halfAMinuteLater.Clock()); lost || err != nil {
		t.Errorf("the mark is lost: %t, with error %v", lost, err)
	}
	checkQuotaNames(t, store)
}

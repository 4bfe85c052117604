package golden

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// In the samples, two regions share a ledger. In eu, user:ann has used 30, has had 10 refunded, and has 25 of credit.
// In us, she has used 7. The journal has a take of 1 in eu by each of 201 keys, and the file's log has one of 5.
const daily = "50/day in UTC, 100/month"

func TestTheLedgerOfFormat11OnPostgreSQL(t *testing.T) {
	server := testserver.Postgres(t)
	must(connect(t, server).Exec(t.Context(), fixture("format11/ledger/postgresql.sql")))
	checkRegions(t, server.URL, map[string]string{"eu user:ann": "30 105", "us user:ann": "43 93", "eu user:200": "49 99", "us user:200": "50 100"})
}

func TestTheLedgerOfFormat11InAFile(t *testing.T) {
	address := "file:" + filepath.Join(copyOf(t, "format11/ledger"), "usage.db")
	l := openLedger(address, ledger.Options{Now: halfAMinuteLater.Clock})
	must(l.Import(t.Context(), strings.NewReader(fixture("format11/ledger/unsent.log"))))
	l.Close(t.Context())
	checkRegions(t, address, map[string]string{
		"eu user:ann": "30 105", "us user:ann": "43 93", "eu user:200": "49 99", "us user:200": "50 100", "eu user:logged": "45 95", "us user:logged": "50 100",
	})
}

func copyOf(t *testing.T, format string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/"+format)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// checkRegions takes what remains of the day and of the month, by region and key.
func checkRegions(t *testing.T, address string, remaining map[string]string) {
	for _, region := range []string{"eu", "us"} {
		empty := &stores.Store{Address: region, Store: closing(t, must(sluice.NewMemoryStore(halfAMinuteLater)))}
		if err := empty.Attach(filepath.Join(t.TempDir(), "sluice.db"), slog.New(slog.DiscardHandler)); err != nil {
			t.Fatal(err)
		}
		l := openLedger(address, ledger.Options{Now: halfAMinuteLater.Clock})
		must(l.Restore(t.Context(), empty))
		l.Close(t.Context())
		for name, want := range remaining {
			key, found := strings.CutPrefix(name, region+" ")
			left := func(limit string) int64 {
				return must(limiter(empty.Store, "api", parse(limit)).Peek(t.Context(), key, 0)).Remaining()
			}
			if day, month, _ := strings.Cut(daily, ", "); found && fmt.Sprint(left(day), left(month)) != want {
				t.Errorf("%s has %d and %d, want %s", name, left(day), left(month), want)
			}
		}
	}
}

func TestTheLineageOfFormat11OnRedis(t *testing.T) {
	got := must(fleet.EditLineage(t.Context(), fleet.RecordsOf(loadRedis(t, "format11/ledger")), "", func(*fleet.Lineage) {}))
	if !got.Equal(fleet.Lineage{ID: 6313767801320436, Written: 1798286400000000, Copied: []int64{7}}) {
		t.Errorf("the lineage is %+v", got)
	}
}

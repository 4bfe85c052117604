package golden

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/filestore"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/pgstore"
)

// In the samples, user:over has had 10 tokens of credit and has used 130, by a take with an idempotency key.
// user:rich has used 30, and has 25 of credit. The journal has a take of 1 by each of 201 keys.
const billed = "100/month with overage 50"

func billedCharge(store *sluice.Store, book engine.Ledger, key string, cost int64) []engine.Charge {
	policies := engine.Policies{Own: core.Policy(parse("5/month")), Plans: map[string]core.Policy{"pro": core.Policy(parse(billed))}}
	rule := must(engine.NewRule(engine.Terms{Ledger: book}, policies, core.Settings{Store: (*core.Store)(store), Name: "api"}))
	return []engine.Charge{rule.Resolve(engine.Subject{Key: key, Customer: engine.Customer{Plan: "pro"}}, cost)}
}

func TestFormat7OnRedis(t *testing.T) { checkFormat7(t, loadRedis(t, "format7")) }

func TestFormat7OnPostgreSQL(t *testing.T) {
	server := testserver.Postgres(t)
	checkFormat7(t, loadPostgres(t, connect(t, server), "format7", pgstore.Row))
	checkLedger(t, server.URL)
}

func TestFormat7InAFile(t *testing.T) {
	checkLedger(t, "file:"+filepath.Join(copyOf(t, "format7"), "usage.db"))
}

func TestACopyOfTheLedgerOfFormat7(t *testing.T) {
	from, to := ledger.Location{URL: "file:" + filepath.Join(copyOf(t, "format7"), "usage.db")}, ledger.Location{URL: "file:" + filepath.Join(t.TempDir(), "usage.db")}
	// It fails for the journal, which no replica is left to fold.
	if _, err := ledger.Copy(t.Context(), from, to); !strings.Contains(fmt.Sprint(err), "a replica was killed") {
		t.Errorf("the copy gives %v", err)
	}
	checkRegions(t, to.URL, map[string]string{"eu user:rich": "50 95"})
}

func checkFormat7(t *testing.T, store *sluice.Store) {
	var e engine.Engine
	for call, want := range map[string]error{"the call": core.ErrRepeated, "another": core.ErrOtherCall} {
		request := engine.Request{Charges: billedCharge(store, nil, "user:over", 130), Once: e.NewOnce(engine.Takes, "order-1", call)}
		if err := e.Admit(t.Context(), request).Err; !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", call, err, want)
		}
	}
	checkOverage(t, store)
}

func checkOverage(t *testing.T, store *sluice.Store) {
	for key, left := range map[string]int64{"user:over": 30, "user:rich": 145} {
		for cost, want := range map[int64]bool{left: true, left + 1: false} {
			if got := must(limiter(store, "api", parse(billed)).Peek(t.Context(), key, cost)).Allowed(); got != want {
				t.Errorf("%s may take %d: %t", key, cost, got)
			}
		}
	}
}

func openLedger(address string, options ledger.Options) *ledger.Ledger {
	options.Logger = slog.New(slog.DiscardHandler)
	settings := ledger.Settings{Rules: map[string]ledger.Rule{"api": {Name: "api", Notify: []int64{80}}}}
	return must(ledger.Open(ledger.Location{URL: address}, settings, options))
}

func checkLedger(t *testing.T, address string) {
	l, ctx := openLedger(address, ledger.Options{Now: halfAMinuteLater.Clock}), t.Context()
	defer l.Close(ctx)
	empty := must(stores.Open(stores.Config{}, slog.New(slog.DiscardHandler)))
	empty.Store = closing(t, must(sluice.NewMemoryStore(halfAMinuteLater)))
	must(filestore.Attach(empty.Store, filepath.Join(t.TempDir(), "sluice.db"), nil))
	if restored := must(l.Restore(ctx, empty)); restored.Changed != 203 {
		t.Errorf("the restore gives %+v", restored)
	}
	checkOverage(t, empty.Store)
	for _, want := range []ledger.Imported{{Added: 1}, {Known: 1}} {
		if got := must(l.Import(ctx, strings.NewReader(fixture("format7/unsent.log")))); got != want {
			t.Errorf("the import gives %+v, want %+v", got, want)
		}
	}
	rows := map[string]string{}
	for _, r := range must(l.Read(ctx, must(ledger.ParseQuery(url.Values{"by": {"period,day,plan"}})))).Usage {
		rows[r.Key] = fmt.Sprintln(r.Rule, *r.Plan, r.PeriodStart.Format("Jan 2"), r.Day, r.Requests, r.Used, r.CreditUsed, r.Overage)
	}
	for key, want := range map[string]string{"user:over": "1 130 10 20", "user:rich": "1 30 0 0", "user:200": "1 1 0 0", "user:logged": "1 105 0 5"} {
		if rows[key] != "api pro Dec 1 2026-12-26 "+want+"\n" || len(rows) != 204 {
			t.Errorf("of %d rows, that of %s is %q, want %s", len(rows), key, rows[key], want)
		}
	}
	if resent := must(l.Resend(ctx, "evt_016a79eb30e655ccaf1c8a4a632a7a39")); resent != 1 {
		t.Errorf("%d events have the id of the threshold of user:over", resent)
	}
}

package golden

import (
	"fmt"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/spool"
	"github.com/sluice/sluice/internal/store/claim"
)

// In the sample, an outage has admitted 2 for user:over, whose usage was then written. A spool's usage is format 7.
func TestFormat11SpooledDebts(t *testing.T) {
	store := loadRedis(t, "format7")
	l := openLedger("file:"+filepath.Join(t.TempDir(), "usage.db"), ledger.Options{Now: halfAMinuteLater.Clock})
	defer l.Close(t.Context())
	for range 2 {
		if err := (*core.Store)(store).Fallback().Pay(t.Context(), []byte(fixture("format11/spool/debts")), l); err != nil {
			t.Fatal(err)
		}
	}
	if err := l.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	var got string
	for _, cost := range []int64{28, 29} {
		got += fmt.Sprintln(must(limiter(store, "api", parse(billed)).Peek(t.Context(), "user:over", cost)).Allowed())
	}
	for _, r := range must(l.Read(t.Context(), must(ledger.ParseQuery(url.Values{})))).Usage {
		got += fmt.Sprintln(r.Key, r.Overage)
	}
	if want := "true\nfalse\nuser:over 2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFormat11SpooledOverrides(t *testing.T) {
	for name, secret := range map[string]claim.Secret{"overrides": nil, "overrides-encrypted": claim.Secret("a secret of thirty-two bytes, or more")} {
		o := fleet.NewOverrides(nil)
		err := o.Recall([]byte(fixture("format11/spool/"+name)), secret)
		if got := fmt.Sprint(o.All()); err != nil || got != "[{api user:rude [blocked]  1798286430000 0 0}]" {
			t.Errorf("%s has %s, with the error %v", name, got, err)
		}
	}
}

// The file of the kind replicas has only a number in decimal. That of the kind quotas has a stored name on each line.
func TestFormat11SpoolNames(t *testing.T) {
	if got := spool.Name("debts", "redis://redis:6379", "", "", ""); got != "debts-dbdd229274db9db6" {
		t.Errorf("the name is %s", got)
	}
}

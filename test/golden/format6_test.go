package golden

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/pgstore"
)

var (
	keySecret = claim.Secret("the-key-secret-of-the-golden-samples")
	hashedKey = "header:sha256-" + strings.Repeat("0123456789abcdef", 4)
)

func TestFormat6OnRedis(t *testing.T) { checkFormat6(t, loadRedis(t, "format6")) }

func TestFormat6OnPostgreSQL(t *testing.T) {
	checkFormat6(t, loadPostgres(t, connect(t, testserver.Postgres(t)), "format6", pgstore.Row))
}

func checkFormat6(t *testing.T, store *sluice.Store) {
	(*core.Store)(store).SetSecret(keySecret)
	for key, want := range map[string]int64{hashedKey: 90, "user:ann + route:search": 80, "user:ann": 70} {
		if left := must(limiter(store, "api", parse("100/month")).Peek(t.Context(), key, 0)).Remaining(); left != want {
			t.Errorf("%s has %d left, want %d", key, left, want)
		}
	}
	records := fleet.RecordsOf(store)
	overrides := fleet.NewOverrides(fleet.Encrypted(records, keySecret))
	err := overrides.Sync(t.Context())
	if found, _ := overrides.Find("api", hashedKey); err != nil || strings.Join(found.Limits, ",") != "blocked" {
		t.Errorf("the override is %v, with error %v", found, err)
	}
	for secret, want := range map[string]error{string(keySecret): nil, "another": fleet.ErrOtherSecret} {
		if err := fleet.CheckSecret(t.Context(), records, claim.Secret(secret), func() (bool, error) { return true, nil }); !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", secret, err, want)
		}
	}
}

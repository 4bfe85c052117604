package golden

import (
	"reflect"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/pgstore"
)

func TestClientsTermsOnRedis(t *testing.T) { checkClientsTerms(t, loadRedis(t, "format4/clients")) }

func TestClientsTermsOnPostgreSQL(t *testing.T) {
	pool := connect(t, testserver.Postgres(t))
	for name, locking := range map[string]pgstore.Locking{"row": pgstore.Row, "advisory": pgstore.Advisory} {
		t.Run(name, func(t *testing.T) {
			checkClientsTerms(t, loadPostgres(t, pool, "format4/clients", locking))
			var rows int
			if err := pool.QueryRow(t.Context(), "SELECT count(*) FROM sluice_buckets").Scan(&rows); err != nil || rows != 2 {
				t.Errorf("after the reads the table has %d rows, with error %v, want 2", rows, err)
			}
		})
	}
}

func checkClientsTerms(t *testing.T, store *sluice.Store) {
	clients := fleet.NewClients(fleet.ClientsConfig{Store: store, Timeout: time.Minute})
	for id, want := range map[string]*fleet.Terms{
		"acme": {
			ID: "acme", Plan: "pro", Tenant: "acme-inc", BillingStart: "2026-01-02", Zone: "Europe/Berlin",
			Limits: map[string][]string{"api": {"100/h", "3/day"}, "quota": {"50/month from billing"}},
		},
		"Zoë + co": {ID: "Zoë + co"},
		"nobody":   nil,
	} {
		if got, err := clients.Find(t.Context(), id); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s has %+v with error %v, want %+v", id, got, err, want)
		}
	}
}

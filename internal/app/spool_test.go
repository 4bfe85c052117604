package app_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api/decide"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/spool"
)

// downStore fails every call.
type downStore struct{ onClose func() }

func (downStore) Update(context.Context, []string, func(time.Time, []sluice.Record) error) error {
	return errors.New("down")
}

func (s downStore) Close(context.Context) error {
	s.onClose()
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNoHeirGetsTheDebtsWhileTheirOwnerCanStillPay(t *testing.T) {
	cfg := must(config.Parse("sluice.yaml", []byte("decisions: {}\nrules: {quota: {key: ip, limit: 1000/month}}"), config.Options{}))
	folder := t.TempDir()
	cfg.DefaultFile = filepath.Join(folder, "sluice.db")
	heir := spool.Folder(filepath.Join(folder, "sluice.spool")).File(spool.Name("debts", cfg.Store.Redacted(), "", cfg.Store.Prefix, cfg.Store.Table))
	var adopted []string
	adopt := func(when string) {
		if err := heir.Adopt(func([]byte) error { adopted = append(adopted, when); return nil }); err != nil {
			t.Error(err)
		}
	}
	logger := slog.New(slog.DiscardHandler)
	store := must(stores.Open(cfg.Store, logger))
	store.Store = must(sluice.NewStore(downStore{func() { adopt("during the close") }}, sluice.StoreConfig{Logger: logger}))
	a := must(app.New(cfg, app.Options{Logger: logger, Store: store, Spools: true}))
	for range 10 {
		take := httptest.NewRequest(http.MethodPost, "/v1/take", strings.NewReader(`{"claims": [{"rule": "quota", "key": "k"}]}`))
		decide.New(a).ServeHTTP(httptest.NewRecorder(), take)
	}
	if err := a.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if adopt("afterwards"); len(adopted) != 1 || adopted[0] != "afterwards" {
		t.Errorf("the debts were adopted %q", adopted)
	}
}

package sluice_test

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

var parse = sluice.MustParsePolicy

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func limiterOn(store *sluice.Store, name string, limits ...string) *sluice.Limiter {
	return must(sluice.NewLimiter(sluice.Config{Name: name, Policy: parse(limits...), Store: store}))
}

// retryingBackend runs every update first on records that turn out to be stale.
type retryingBackend struct{ mapBackend }

func (r *retryingBackend) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	stale := make([]sluice.Record, len(keys))
	stale[0].Value = []byte("damaged")
	if err := fn(time.Now(), stale); err != nil {
		return err
	}
	return r.mapBackend.Update(ctx, keys, fn)
}

// faultyBackend records its batches, and can fail them or hold them up.
type faultyBackend struct {
	mapBackend

	control sync.Mutex
	err     error
	gate    chan struct{}
	seen    [][]string
}

func (f *faultyBackend) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	f.control.Lock()
	f.seen = append(f.seen, keys)
	err, gate := f.err, f.gate
	f.control.Unlock()
	if gate != nil {
		<-gate // deaf to ctx, as some clients are
	}
	if err != nil {
		return err
	}
	return f.mapBackend.Update(ctx, keys, fn)
}

func (f *faultyBackend) fail(err error) {
	f.control.Lock()
	defer f.control.Unlock()
	f.err = err
}

func (f *faultyBackend) freeze() (thaw func()) {
	f.control.Lock()
	defer f.control.Unlock()
	f.gate = make(chan struct{})
	return func() {
		f.control.Lock()
		defer f.control.Unlock()
		close(f.gate)
		f.gate = nil
	}
}

func (f *faultyBackend) batches() [][]string {
	f.control.Lock()
	defer f.control.Unlock()
	return slices.Clone(f.seen)
}

func openStore(t *testing.T, backend sluice.Backend, cfg sluice.StoreConfig) *sluice.Store {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	store := must(sluice.NewStore(backend, cfg))
	t.Cleanup(func() { expect(t, "error of Close", store.Close(context.Background()), nil) })
	return store
}

package sluice_test

import (
	"context"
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

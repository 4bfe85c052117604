package sluice_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

var errDown = errors.New("the network is down")

func withFallback(store *sluice.Store, name string, mode sluice.OnStoreError) *sluice.Limiter {
	return must(sluice.NewLimiter(sluice.Config{Name: name, Policy: parse("10/day"), Store: store, OnStoreError: mode}))
}

func TestAFrozenStoreOpensTheBreakerAndItsReturnClosesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		backend := &faultyBackend{}
		store := openStore(t, backend, sluice.StoreConfig{Timeout: 300 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		limiter, thaw := withFallback(store, "l", sluice.Deny), backend.freeze()
		for _, want := range []time.Duration{300, 300, 300, 0, 0} {
			start := time.Now()
			d := must(limiter.Take(t.Context(), "k", 1))
			expect(t, "time to decide", time.Since(start), want*time.Millisecond)
			expect(t, "unavailable for a second", d.Unavailable() && !d.Allowed() && d.RetryAfter() == time.Second, true)
			expectError(t, d.Cause(), "no answer within 300ms")
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		if sent := len(backend.batches()); store.Stats().Up || sent > 120 {
			t.Errorf("up is %t after %d batches, want down and one probe at a time", store.Stats().Up, sent)
		}

		thaw()
		time.Sleep(time.Second)
		synctest.Wait()
		expect(t, "lines when it went", strings.Count(log.String(), "is down"), 1)
		expect(t, "lines when it returned", strings.Count(log.String(), "is back"), 1)
		expect(t, "errors", store.Stats().Errors, 5)
		d := must(limiter.Take(t.Context(), "k", 1))
		expect(t, "degraded, with no call in between", d.Degraded(), false)
		expect(t, "left after three takes that timed out, each charged once", d.Remaining(), 6)
	})
}

func TestOnStoreError(t *testing.T) {
	backend, ctx := &faultyBackend{}, t.Context()
	backend.fail(errDown)
	store := openStore(t, backend, sluice.StoreConfig{Replicas: 3, Timeout: time.Minute})
	local, allow, deny := withFallback(store, "local", sluice.Local), withFallback(store, "allow", sluice.Allow), withFallback(store, "deny", sluice.Deny)

	d := must(allow.Take(ctx, "k", 99))
	expect(t, "Allow admits, and says why", d.Allowed() && errors.Is(d.Cause(), errDown), true)
	expect(t, "Allow gives all that was asked for", must(allow.TakeUpTo(ctx, "k", 99)).Taken(), 99)

	d = must(sluice.TakeAll(ctx, local.Claim("k", 1), allow.Claim("k", 1), deny.Claim("k", 1)))
	expect(t, "Deny wins a take-all", d.Unavailable() && !d.Allowed() && d.Degraded(), true)
	expectError(t, deny.Wait(ctx, "k", 1), "while the store is down")

	d = must(sluice.TakeAll(ctx, allow.Claim("k", 99), local.Claim("k", 3)))
	expect(t, "left of a third of 10, rounded up", d.Remaining(), 1)
	d = must(local.Take(ctx, "k", 2))
	expect(t, "Local refuses as a limit does", !d.Allowed() && d.Degraded() && !d.Unavailable(), true)

	_, refund := local.Refund(ctx, "k", 1)
	_, credit := allow.Credit(ctx, "k", 1)
	_, reset := local.Reset(ctx, "k")
	for _, err := range []error{refund, credit, reset, local.Delete(ctx, "k")} {
		expect(t, "an amendment reports the failure", errors.Is(err, errDown), true)
	}
}

func TestASettlementGoesToWhereTheChargeWasMade(t *testing.T) {
	backend, ctx := &faultyBackend{}, t.Context()
	limiter := withFallback(openStore(t, backend, sluice.StoreConfig{Timeout: time.Minute}), "l", sluice.Local)
	shared := must(limiter.Take(ctx, "k", 4))

	backend.fail(errDown)
	fallback := must(limiter.Take(ctx, "k", 3))
	_, err := sluice.Settle(ctx, shared, 0)
	expect(t, "a shared charge cannot be settled locally", errors.Is(err, errDown), true)

	backend.fail(nil)
	expect(t, "left in the fallback, which began with the 6 that it had seen", must(sluice.Settle(ctx, fallback, 1)).Remaining(), 5)
	expect(t, "left in the store", must(limiter.Peek(ctx, "k", 0)).Remaining(), 6)
}

func TestTheFallbackPaysACostThatOnlyTheWholePolicyHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, ctx := &faultyBackend{}, t.Context()
		backend.fail(errDown)
		limiter := limiterOn(openStore(t, backend, sluice.StoreConfig{Replicas: 5}), "l", "10/10s")
		expect(t, "left of a share of 2", must(limiter.Take(ctx, "k", 6)).String(), "allowed without the store, -4 remaining")
		expect(t, "wait at a fifth of the rate", must(sluice.TakeAll(ctx, limiter.Claim("k", 6))).RetryAfter(), 30*time.Second)
		expect(t, "a cost past the whole capacity never fits", must(limiter.Take(ctx, "other", 11)).Never(), true)
	})
}

// distantBackend needs a long first call to connect, and starts over if that is cut short.
type distantBackend struct {
	mapBackend

	connect, roundTrip time.Duration
	connected          atomic.Bool
}

func (b *distantBackend) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	takes := b.roundTrip
	if !b.connected.Load() {
		takes += b.connect
	}
	select {
	case <-time.After(takes):
		b.connected.Store(true)
		return b.mapBackend.Update(ctx, keys, fn)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAStoreComesUpIfOnlyConnectingIsSlow(t *testing.T) {
	for roundTrip, wantUp := range map[time.Duration]bool{100 * time.Millisecond: true, 300 * time.Millisecond: false} {
		synctest.Test(t, func(t *testing.T) {
			store := openStore(t, &distantBackend{connect: 3 * roundTrip, roundTrip: roundTrip}, sluice.StoreConfig{})
			limiter := limiterOn(store, "l", "9/h")
			for range 3 {
				must(limiter.Take(t.Context(), "k", 1))
				synctest.Wait()
			}
			time.Sleep(5 * time.Second)
			expect(t, "up", store.Stats().Up, wantUp)
			expect(t, "degraded", must(limiter.Take(t.Context(), "k", 1)).Degraded(), !wantUp)
		})
	}
}

func TestABackendThatIgnoresDeadlinesHoldsFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &faultyBackend{}
		store := openStore(t, backend, sluice.StoreConfig{})
		limiter, thaw := limiterOn(store, "l", "9/h"), backend.freeze()
		for range 3 {
			must(limiter.Take(t.Context(), "k", 1))
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		expect(t, "calls that hang", len(backend.batches()), 64)
		thaw()
		time.Sleep(time.Second)
		expect(t, "up", store.Stats().Up, true)
	})
}

func TestFailuresThatOpenNoBreakerAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		backend := &mapBackend{values: map[string][]byte{"l:secret": {2}}}
		limiter := limiterOn(openStore(t, backend, sluice.StoreConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))}), "l", "9/h")
		for range 90 {
			must(limiter.Take(t.Context(), "secret", 1))
			time.Sleep(time.Second)
		}
		expect(t, "warnings", strings.Count(log.String(), "fails some calls"), 2)
		expect(t, "names the key", strings.Contains(log.String(), "secret"), false)
	})
}

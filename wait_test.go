package sluice_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

func onBucketAndLimiter(t *testing.T, limit string, test func(t *testing.T, wait func(context.Context, int64) error)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, sluice.NewBucket(parse(limit)).Wait) })
	synctest.Test(t, func(t *testing.T) {
		limiter := limiterOn(nil, "", limit)
		test(t, func(ctx context.Context, n int64) error { return limiter.Wait(ctx, "k", n) })
	})
}

func TestWaitPacesCallers(t *testing.T) {
	onBucketAndLimiter(t, "2/s", func(t *testing.T, wait func(context.Context, int64) error) {
		start := time.Now()
		for _, step := range []struct {
			n    int64
			when time.Duration
		}{{2, 0}, {1, 500 * time.Millisecond}, {5, 3 * time.Second}} {
			expect(t, "error", wait(t.Context(), step.n), nil)
			expect(t, "time", time.Since(start), step.when)
		}
	})
}

func TestWaitPastTheDeadlineFailsAtOnceAndSpendsNothing(t *testing.T) {
	onBucketAndLimiter(t, "1/min", func(t *testing.T, wait func(context.Context, int64) error) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 59*time.Second)
		defer cancel()
		expect(t, "error", wait(ctx, 1), nil)
		for range 2 {
			refused, ok := errors.AsType[*sluice.RefusedError](wait(ctx, 1))
			if !ok || refused.Decision.RetryAfter() != time.Minute || time.Since(start) != 0 {
				t.Fatalf("got %v after %s, want a refusal for a minute at once", refused, time.Since(start))
			}
		}
		expectError(t, wait(t.Context(), 1e15), "never")
	})
}

func TestCancellingTheLastWaitGivesItsPlaceBack(t *testing.T) {
	onBucketAndLimiter(t, "1/s", func(t *testing.T, wait func(context.Context, int64) error) {
		start := time.Now()
		expect(t, "error", wait(t.Context(), 1), nil)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(300*time.Millisecond, cancel)
		expect(t, "error", wait(ctx, 1), context.Canceled)
		expect(t, "error", wait(t.Context(), 1), nil)
		expect(t, "time", time.Since(start), time.Second)
	})
}

func TestGivingUpAWaitMintsNoTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		limiter := limiterOn(nil, "", "10/s")
		left := func(key string) int64 { return must(limiter.Peek(t.Context(), key, 0)).Remaining() }

		must(limiter.Take(t.Context(), "reserved", 10))
		reserved := must(limiter.Reserve(t.Context(), "reserved", 5, time.Hour))
		must(limiter.Take(t.Context(), "claimed", 10))
		claimed := must(sluice.TakeAll(t.Context(), limiter.Claim("claimed", 5).WithMaxWait(time.Hour)))
		charged := must(limiter.Charge(t.Context(), "charged", 15))
		for _, d := range []sluice.Decision{reserved, reserved, claimed, claimed, claimed.Claims()[0], charged} {
			expect(t, "error", d.Wait(ended), context.Canceled)
		}
		expect(t, "balances", [3]int64{left("reserved"), left("claimed"), left("charged")}, [3]int64{0, 0, -5})
	})
}

func TestALateWaitSleepsOnlyForTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		d := must(sluice.NewBucket(parse("1/s")).Reserve(3, time.Hour))
		expect(t, "text", d.String(), "allowed after 2s, -2 remaining")
		time.Sleep(1500 * time.Millisecond)
		for range 2 {
			expect(t, "error", d.Wait(t.Context()), nil)
			expect(t, "time", time.Since(start), 2*time.Second)
		}
	})
}

package remote

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// slowExecutor takes a set time over each batch, and keeps deadlines.
type slowExecutor struct {
	delay time.Duration
	sizes []int
}

func (*slowExecutor) KeepsDeadlines() bool { return true }

func (e *slowExecutor) Execute(ctx context.Context, batch Batch) error {
	e.sizes = append(e.sizes, len(batch.Calls))
	select {
	case <-time.After(e.delay):
		NewLedger(batch.Calls).Run(0)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// quietRemote returns a Remote whose next caller may send its own call.
func quietRemote(t *testing.T, delay time.Duration) (*Remote, *slowExecutor) {
	e := &slowExecutor{}
	r := New(e, Config{Local: claim.NewClock(nil), Timeout: time.Second, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { r.Close(context.Background()) })
	if err := peekOn(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	e.delay, e.sizes = delay, nil
	return r, e
}

func peekOn(ctx context.Context, r *Remote) error {
	return r.Do(ctx, []claim.Claim{{Profile: probeProfile, Op: meter.Op{Verb: meter.Peek}}}, meter.Instant{})
}

func TestDirectCallHoldsBackTheQueueAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, e := quietRemote(t, 100*time.Millisecond)
		ctx, cancel := context.WithCancel(t.Context())
		errs := make(chan error)
		for _, ctx := range []context.Context{ctx, t.Context(), t.Context()} {
			go func() { errs <- peekOn(ctx, r) }()
			synctest.Wait()
		}
		cancel() // the first call has left, so it gets its answer
		start := time.Now()
		if err := errors.Join(r.Close(t.Context()), <-errs, <-errs, <-errs); err != nil {
			t.Fatal(err)
		}
		if took := time.Since(start); took != 2*e.delay || !slices.Equal(e.sizes, []int{1, 2}) {
			t.Fatalf("batches of %v took %s, want one of 1 and then one of 2", e.sizes, took)
		}
	})
}

func TestEarlyDeadlineIsKeptOnAnIdleNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := quietRemote(t, 100*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		start := time.Now()
		if err := peekOn(ctx, r); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Millisecond {
			t.Fatalf("got %v after %s, want the caller's deadline", err, time.Since(start))
		}
	})
}

func TestDirectTimeoutCountsTowardsTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := quietRemote(t, time.Hour)
		for i := range failuresToOpen {
			start := time.Now()
			err := peekOn(t.Context(), r)
			if _, failed := errors.AsType[*Failure](err); !failed || time.Since(start) != r.Timeout {
				t.Fatalf("call %d: got %v after %s, want a failure at the timeout", i, err, time.Since(start))
			}
			synctest.Wait()
		}
		if r.Stats.Outages.Load() != 1 {
			t.Fatal("the breaker is still closed")
		}
	})
}

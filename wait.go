package sluice

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/internal/meter"
)

// RefusedError is the error of a wait that was not admitted.
type RefusedError struct {
	_ [0]func()

	// Decision is the refusal, with the wait that it would have taken.
	Decision Decision
}

func (e *RefusedError) Error() string {
	switch d := e.Decision; {
	case d.Unavailable():
		return "sluice: refused while the store is down: " + d.Cause().Error()
	case d.Never():
		return "sluice: refused: the wait would never end"
	default:
		return fmt.Sprintf("sluice: refused: the wait would be %s", d.RetryAfter())
	}
}

// Wait sleeps for the Delay of a reservation or a take-all. It returns a
// [*RefusedError] if d is a refusal. If ctx ends first it returns ctx's error
// and refunds what later reservations have not built on, so that giving up and
// asking again releases no burst.
func (d Decision) Wait(ctx context.Context) error {
	if !d.Allowed() {
		return &RefusedError{Decision: d}
	}
	if d.Delay() == 0 {
		return nil
	}
	timer := time.NewTimer(d.Delay())
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		d.release(context.WithoutCancel(ctx))
		return ctx.Err()
	}
}

// release gives up a reservation. If the store fails the tokens stay spent.
func (d *Decision) release(ctx context.Context) {
	for i := range d.parts {
		d.parts[i].release(ctx)
	}
	if d.charged() {
		due := d.claim.Now.Micros + min(d.claim.Result.Wait, meter.MaxWait)
		_, _ = d.amend(ctx, meter.Op{Verb: meter.Release, N: d.Taken(), Time: due})
	}
}

// untilDeadline returns the longest wait that ctx allows.
func untilDeadline(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(0, time.Until(deadline))
	}
	return math.MaxInt64
}

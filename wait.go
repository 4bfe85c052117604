package sluice

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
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

// reservation is what all copies of a delayed Decision share.
type reservation struct {
	due time.Time
	// over is set once there is nothing to give back.
	over atomic.Bool
}

// schedule notes when the Delay of d, just decided, ends.
func (d *Decision) schedule() {
	if d.claim.Result.Wait > 0 && d.claim.Result.OK {
		d.reserve()
	}
}

func (d *Decision) reserve() {
	d.reservation = &reservation{due: time.Now().Add(d.Delay())}
	verb := d.claim.Op.Verb
	d.reservation.over.Store(verb == meter.Charge || verb == meter.Surcharge)
}

// Wait sleeps until the Delay of a reservation or a take-all has passed since
// it was decided. It returns a [*RefusedError] if d is a refusal. If ctx ends
// first it returns ctx's error and refunds, once, what later reservations have
// not built on, so that giving up and asking again releases no burst. A Charge
// is not refunded.
func (d Decision) Wait(ctx context.Context) error {
	if !d.Allowed() {
		return &RefusedError{Decision: d}
	}
	if d.reservation == nil || !time.Now().Before(d.reservation.due) {
		return nil
	}
	timer := time.NewTimer(time.Until(d.reservation.due))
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
	if d.reservation != nil && d.reservation.over.Swap(true) {
		return
	}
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

package sluice

import (
	"context"
	"fmt"
	"math"
	"time"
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

// Wait sleeps until the Delay of a reservation or a take-all has passed since
// it was decided. It returns a [*RefusedError] if d is a refusal.
//
// If ctx ends first, Wait returns ctx's error and gives the tokens back, once,
// unless other callers have queued behind it. Their waits were computed with
// those tokens spent, so the tokens stay spent. A take-all gets back the tokens
// of all its claims or of none. A Charge is not given back. Slots are released.
func (d Decision) Wait(ctx context.Context) error {
	if !d.Allowed() {
		return &RefusedError{Decision: d}
	}
	return d.results().Wait(ctx)
}

// untilDeadline returns the longest wait that ctx allows.
func untilDeadline(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(0, time.Until(deadline))
	}
	return math.MaxInt64
}

package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
)

// Peek gives the enforced charges the results that Admit would, and changes nothing.
func Peek(ctx context.Context, charges []Charge) (err error) {
	if enforced := enforcedAmong(nil, charges); len(enforced) > 0 {
		_, err = step{op: meter.Op{Verb: meter.Peek}, mayWait: true}.run(ctx, enforced...)
	}
	return err
}

// Spend charges each bucket whatever its balance, and reports that as one
// request. An enforced charge that the store failed is left without a Result.
func Spend(ctx context.Context, charges []Charge, observer Observer) {
	start := time.Now()
	adjustEach(ctx, charges, meter.Op{Verb: meter.Charge}, observer)
	verdict, spent := Verdict{Outcome: Allowed, Elapsed: time.Since(start)}, make([]Charge, 0, len(charges))
	for _, c := range charges {
		if c.Enforced() && (c.Result == nil || !c.Result.Allowed()) {
			verdict.Outcome = Unavailable
		} else {
			spent = append(spent, c)
		}
	}
	observer.ObserveRequest(verdict)
	observer.ObserveUsage(spent)
}

// Refund gives each charge's cost back. An enforced charge that the store failed
// is left without a Result.
func Refund(ctx context.Context, charges []Charge) {
	adjustEach(ctx, charges, meter.Op{Verb: meter.Refund}, nil)
}

// Pause stops each charge's bucket for a time. An enforced charge that the store failed is left without a Result.
func Pause(ctx context.Context, charges []Charge, d time.Duration) {
	adjustEach(ctx, charges, meter.Op{Verb: meter.Pause, Time: core.MicrosUp(d)}, nil)
}

// adjustEach runs an operation that no limit refuses. Only the store can stop it
// for one charge and not another: a caller who hangs up cannot.
func adjustEach(ctx context.Context, charges []Charge, op meter.Op, observer Observer) {
	ctx = context.WithoutCancel(ctx)
	run := func(c *Charge) {
		if _, err := (step{op: op}).run(ctx, c); err == nil && observer != nil {
			observer.ObserveRule(c)
		}
	}
	for i := range charges {
		switch c := &charges[i]; {
		case c.Budget.Unlimited:
		case c.Rule.Shadow && c.Rule.Remote:
			go run(new(*c))
		default:
			run(c)
		}
	}
}

// Apply runs an operator's operation on c's own records, and gives c its Result. Unlike a request, it
// returns the store's failure.
func (c *Charge) Apply(ctx context.Context, op meter.Op) error {
	c.Cost = op.N
	results, err := step{op: op}.run(ctx, c)
	return cmp.Or(err, results.Cause())
}

// Read gives c the Result of a peek that asks for nothing. It shows the key as its next request would find it.
func (c *Charge) Read(ctx context.Context) error { return c.Apply(ctx, meter.Op{Verb: meter.Peek}) }

// Inspect is Read for an operator who is guessing the key's plan. It shows the records as they are stored.
func (c *Charge) Inspect(ctx context.Context) error {
	stored := *c
	stored.inherits = false
	err := stored.Apply(ctx, meter.Op{Verb: meter.Inspect})
	c.Result = stored.Result
	return err
}

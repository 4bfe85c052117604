package sluice

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/memory"
)

// Bucket is one token bucket in this process. It is safe for concurrent use.
// Its operations are those of [Limiter], without a key, and fail only on bad input.
// It cannot have an in-flight limit.
type Bucket struct {
	_ [0]func()

	clock *claim.Clock
	// err is set if the Bucket was made from an invalid Policy, and refuses everything.
	err error

	records memory.Single
	store   *core.Store
	budget  atomic.Pointer[core.Budget]
}

// NewBucket returns a bucket that starts now. With the zero Policy or an in-flight
// limit, the bucket allows nothing, and its operations return an error.
func NewBucket(policy Policy) *Bucket { return NewBucketWithClock(policy, nil) }

// NewBucketWithClock returns a bucket that reads the time from clock, for tests
// and simulations. Wait still sleeps in real time.
func NewBucketWithClock(policy Policy, clock func() time.Time) *Bucket {
	b := &Bucket{clock: claim.NewClock(clock)}
	b.store = core.NewSingleStore(&b.records, b.clock)
	b.err = b.SetPolicy(policy)
	return b
}

// Allow takes one token, and reports whether there was one.
func (b *Bucket) Allow() bool {
	if b.err != nil {
		return false
	}
	if rates := b.budget.Load().Rates(); rates != nil {
		return b.records.TakeOne(rates, b.clock.Now())
	}
	d, _ := b.Take(1) // it fails only on bad input
	return d.Allowed()
}

// Take spends n tokens if they are available, and otherwise nothing.
func (b *Bucket) Take(n int64) (Decision, error) { return b.do(meter.Op{Verb: meter.Take, N: n}) }

// Peek answers as Take would, and changes nothing. A peek of 0 just reads.
func (b *Bucket) Peek(n int64) (Decision, error) { return b.do(meter.Op{Verb: meter.Peek, N: n}) }

// TakeUpTo spends as many of n tokens as are available; see [Decision.Taken].
func (b *Bucket) TakeUpTo(n int64) (Decision, error) {
	return b.do(meter.Op{Verb: meter.TakeUpTo, N: n})
}

// Reserve spends n tokens now, into debt, if that is repaid within maxWait.
func (b *Bucket) Reserve(n int64, maxWait time.Duration) (Decision, error) {
	return b.do(reserveOp(n, maxWait))
}

// Wait reserves n tokens up to ctx's deadline, and sleeps until they are due.
func (b *Bucket) Wait(ctx context.Context, n int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d, err := b.Reserve(n, untilDeadline(ctx))
	if err != nil {
		return err
	}
	return d.Wait(ctx)
}

// Charge always spends n tokens, into debt.
func (b *Bucket) Charge(n int64) (Decision, error) { return b.do(meter.Op{Verb: meter.Charge, N: n}) }

// Refund adds n tokens, up to the capacity.
func (b *Bucket) Refund(n int64) (Decision, error) { return b.do(meter.Op{Verb: meter.Refund, N: n}) }

// Credit adds n tokens, past the capacity, as [Limiter.Credit] does.
func (b *Bucket) Credit(n int64) (Decision, error) {
	if b.err != nil {
		return Decision{}, b.err
	}
	op, _ := b.budget.Load().CreditOp(n, "")
	return b.do(op)
}

// Reset sets the balance to the capacity, and ends a pause.
func (b *Bucket) Reset() (Decision, error) { return b.do(meter.Op{Verb: meter.Reset}) }

// Pause admits nothing for d. Of two pauses, the later end stands.
func (b *Bucket) Pause(d time.Duration) (Decision, error) { return b.do(pauseOp(d)) }

// SetPolicy converts the bucket to another policy, as its OnChange says.
func (b *Bucket) SetPolicy(policy Policy) error {
	if b.err != nil {
		return b.err
	}
	if core.Policy(policy).InFlight() {
		return errors.New("sluice: an in-flight limit needs a Limiter")
	}
	budget, err := policy.compile(core.Settings{Store: b.store, Keep: core.Duration(meter.MaxWait)})
	if err != nil {
		return err
	}
	b.budget.Store(budget)
	// A pause of no length creates or converts the records, so that their refills are timed from now.
	_, err = b.do(pauseOp(0))
	return err
}

func (b *Bucket) do(op meter.Op) (d Decision, err error) {
	if b.err != nil {
		return d, b.err
	}
	err = core.Do(context.Background(), []core.Claim{{Budget: b.budget.Load(), Op: op}}, d.results(), core.Options{})
	return d, err
}

package sluice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/money"
)

const (
	maxLimiterNameBytes = 200
	shortestLease       = time.Millisecond
	longestLease        = time.Minute
)

// Limiter applies a policy to one bucket per key. A key is any bytes, of any
// length. A Limiter is immutable, cheap to make and safe for concurrent use.
//
// An operation returns an error for bad input, an ended context or a closed
// store, and then a zero Decision. When the store fails, Take, Peek, TakeUpTo,
// Reserve, Wait, Charge and Pause return a [Decision.Degraded] decision. The other
// operations return the failure.
type Limiter struct {
	config Config
	budget *core.Budget
	// inFlight is that of the policy.
	inFlight bool
}

// NewLimiter returns a limiter. It does no I/O.
func NewLimiter(cfg Config) (*Limiter, error) {
	switch {
	case cfg.Name == "" && cfg.Store != nil:
		return nil, errors.New("sluice: a limiter with a Store needs a Name, which keeps its buckets apart")
	case cfg.Store != nil && !cfg.Store.core().Valid():
		return nil, errors.New("sluice: Store must come from a constructor")
	case cfg.Keep < 0:
		return nil, fmt.Errorf("sluice: keep cannot be negative, as %s is", cfg.Keep)
	case cfg.Lease != 0 && (cfg.Lease < shortestLease || cfg.Lease > longestLease):
		return nil, fmt.Errorf("sluice: a lease must be from 1ms to 1m, not %s", cfg.Lease)
	case cfg.OnStoreError > Deny:
		return nil, fmt.Errorf("sluice: unknown OnStoreError %d", cfg.OnStoreError)
	}
	if err := checkName(cfg.Name, maxLimiterNameBytes); err != nil {
		return nil, fmt.Errorf("sluice: %w", err)
	}
	if cfg.Lease > 0 && !core.Policy(cfg.Policy).Leasable() {
		return nil, fmt.Errorf("sluice: a lease needs greedy limits, unlike %s", cfg.Policy)
	}
	cfg.Name = cmp.Or(cfg.Name, "default")
	if cfg.Store == nil {
		cfg.Store, _ = NewMemoryStore(StoreConfig{}) // the zero config is valid
	}
	budget, err := cfg.Policy.compile(core.Settings{
		Store: cfg.Store.core(), Name: money.StoredName(cfg.Name, core.Policy(cfg.Policy).IsMoney()),
		Keep: cfg.Keep, Lease: cfg.Lease, OnStoreError: core.OnStoreError(cfg.OnStoreError),
		Ban: core.Ban{After: cfg.Ban.After, Within: cfg.Ban.Within, For: cfg.Ban.For},
	})
	if err != nil {
		return nil, err
	}
	return &Limiter{cfg, budget, budget.Policy.InFlight()}, nil
}

// Config returns l's configuration, with its Name and Store filled in. Change it
// and pass it to NewLimiter to derive a limiter.
func (l *Limiter) Config() Config { return l.config }

// WithPolicy returns a limiter on the same buckets under another policy. Each
// bucket converts when the new limiter first uses it.
func (l *Limiter) WithPolicy(policy Policy) (*Limiter, error) {
	cfg := l.config
	cfg.Policy = policy
	return NewLimiter(cfg)
}

// Take spends n tokens if they are available, and otherwise nothing.
func (l *Limiter) Take(ctx context.Context, key string, n int64) (_ Decision, err error) {
	var e Event
	err = l.take(ctx, key, n, &e)
	return e.Decision, err
}

// take keeps Take small enough to be inlined, which spares its caller a copy of the Decision.
//
//go:noinline
func (l *Limiter) take(ctx context.Context, key string, n int64, e *Event) error {
	if l.inFlight {
		return errNeedsAcquire
	}
	return l.decide(ctx, key, meter.Op{Verb: meter.Take, N: n}, e)
}

// Peek answers as Take would, and changes nothing. A peek of 0 just reads.
func (l *Limiter) Peek(ctx context.Context, key string, n int64) (Decision, error) {
	return l.do(ctx, key, meter.Op{Verb: meter.Peek, N: n})
}

// TakeUpTo spends as many of n tokens as are available; see [Decision.Taken]. It
// is a refusal if there are none.
func (l *Limiter) TakeUpTo(ctx context.Context, key string, n int64) (Decision, error) {
	return l.do(ctx, key, meter.Op{Verb: meter.TakeUpTo, N: n})
}

// Reserve spends n tokens now, into debt, if that is repaid within maxWait. The
// caller acts after [Decision.Delay]. Here n may exceed the capacity.
func (l *Limiter) Reserve(ctx context.Context, key string, n int64, maxWait time.Duration) (Decision, error) {
	return l.do(ctx, key, reserveOp(n, maxWait))
}

// Wait reserves n tokens up to ctx's deadline, and sleeps until they are due. It
// returns an error whenever it does not admit; see [Decision.Wait].
func (l *Limiter) Wait(ctx context.Context, key string, n int64) error {
	d, err := l.Reserve(ctx, key, n, untilDeadline(ctx))
	if err != nil {
		return err
	}
	return d.Wait(ctx)
}

// Acquire takes n slots of an in-flight limit, which are held until
// [Decision.Release]. If they are not free it waits for up to maxWait, behind
// this store's earlier callers. A refusal is a Decision, and not an error.
//
// Under any other policy, Acquire reserves n tokens and sleeps until they are due.
func (l *Limiter) Acquire(ctx context.Context, key string, n int64, maxWait time.Duration) (Decision, error) {
	var e Event
	err := l.decide(ctx, key, meter.Op{Verb: meter.Take, N: n, Time: core.MicrosDown(maxWait)}, &e)
	if results := e.Decision.results(); err == nil && results.Allowed() {
		if err = results.Wait(ctx); err != nil {
			return Decision{}, err
		}
	}
	return e.Decision, err
}

// Charge always spends n tokens, into debt.
func (l *Limiter) Charge(ctx context.Context, key string, n int64) (Decision, error) {
	return l.do(ctx, key, meter.Op{Verb: meter.Charge, N: n})
}

// Pause admits nothing for d, and spends nothing. Of two pauses, the later end stands.
func (l *Limiter) Pause(ctx context.Context, key string, d time.Duration) (Decision, error) {
	return l.do(ctx, key, pauseOp(d))
}

// Refund adds n tokens, up to the capacity, and creates no bucket. To undo a
// particular decision, prefer [Settle].
func (l *Limiter) Refund(ctx context.Context, key string, n int64) (Decision, error) {
	return l.do(ctx, key, meter.Op{Verb: meter.Refund, N: n})
}

// Credit adds n tokens, past the capacity. They go to the policy's longest
// Calendar limit or, if it has none, to each of its limits.
func (l *Limiter) Credit(ctx context.Context, key string, n int64) (Decision, error) {
	op, _ := l.budget.CreditOp(n, "")
	return l.do(ctx, key, op)
}

// Reset sets the balance to the capacity, and ends a pause or a ban. A Calendar
// limit keeps its unspent credit, which only Delete removes.
func (l *Limiter) Reset(ctx context.Context, key string) (Decision, error) {
	return l.do(ctx, key, meter.Op{Verb: meter.Reset})
}

// Inspect reads a bucket under the policy that it has, and writes nothing.
func (l *Limiter) Inspect(ctx context.Context, key string) (Decision, error) {
	return l.do(ctx, key, meter.Op{Verb: meter.Inspect})
}

// Delete forgets a bucket, even one whose stored state is unreadable.
func (l *Limiter) Delete(ctx context.Context, key string) error {
	_, err := l.do(ctx, key, meter.Op{Verb: meter.Delete})
	return err
}

var errNeedsAcquire = errors.New("sluice: the slots of an in-flight limit are taken with Acquire or TakeAll, and given back with Decision.Release")

func (l *Limiter) do(ctx context.Context, key string, op meter.Op) (Decision, error) {
	// The caller would not know to release its slots, and a refund or a credit would free those of others.
	if l.inFlight && (op.Verb.Has(meter.Spends|meter.Returns) || op.Verb == meter.Credit) {
		return Decision{}, errNeedsAcquire
	}
	var e Event
	err := l.decide(ctx, key, op, &e)
	return e.Decision, err
}

// decide fills in the Decision of a zero Event. A Decision is large, so it is made where the observer needs it.
func (l *Limiter) decide(ctx context.Context, key string, op meter.Op, e *Event) error {
	store, results := l.config.Store.core(), e.Decision.results()
	start := store.Uptime()
	err := l.budget.Do(ctx, key, op, (*[1]core.Result)(results), start)
	if err == nil && l.config.Observer != nil && op.Verb.Has(meter.Observed) {
		e.Name, e.Key, e.Allowed, e.Elapsed = l.config.Name, key, results.Allowed(), store.Elapsed(start)
		l.config.Observer(*e)
	}
	return err
}

func reserveOp(n int64, maxWait time.Duration) meter.Op {
	return meter.Op{Verb: meter.Reserve, N: n, Time: core.MicrosDown(maxWait)}
}

func pauseOp(d time.Duration) meter.Op { return meter.Op{Verb: meter.Pause, Time: core.MicrosUp(d)} }

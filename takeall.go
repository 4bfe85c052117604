package sluice

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// Claim is one bucket's part in a [TakeAll].
type Claim struct {
	_       [0]func()
	limiter *Limiter
	key     string
	n       int64
	maxWait time.Duration
}

// Claim returns a claim for n tokens from key's bucket.
func (l *Limiter) Claim(key string, n int64) Claim {
	return Claim{limiter: l, key: key, n: n}
}

// WithMaxWait returns a claim that may be reserved, into debt, if its own wait
// is at most d. The caller then acts after [Decision.Wait]. Slots cannot be
// reserved, so TakeAll itself waits for those, as [Limiter.Acquire] does.
func (c Claim) WithMaxWait(d time.Duration) Claim {
	c.maxWait = d
	return c
}

// TakeAll takes 1 to 64 claims as one: all are charged or none is, and the wait
// is the longest. Claims on one bucket add up, under the first one's policy.
// Their limiters must all use memory stores, or all use the same store.
// If any has an in-flight limit, the caller must call [Decision.Release].
func TakeAll(ctx context.Context, claims ...Claim) (Decision, error) {
	return decideAll(ctx, claims, meter.Take)
}

// PeekAll answers as TakeAll would, and changes nothing.
func PeekAll(ctx context.Context, claims ...Claim) (Decision, error) {
	return decideAll(ctx, claims, meter.Peek)
}

func decideAll(ctx context.Context, claims []Claim, verb meter.Verb) (Decision, error) {
	if len(claims) < 1 || len(claims) > claim.MaxClaims {
		return Decision{}, fmt.Errorf("sluice: a take-all has 1 to %d claims, not %d", claim.MaxClaims, len(claims))
	}
	const usual = 4
	plain, results := make([]core.Claim, 0, usual), make(core.Results, len(claims))
	var start time.Time
	for _, c := range claims {
		if c.limiter == nil {
			return Decision{}, errors.New("sluice: a Claim must come from Limiter.Claim")
		} else if c.limiter.config.Observer != nil && start.IsZero() && verb.Has(meter.Observed) {
			start = time.Now()
		}
		plain = append(plain, core.Claim{Budget: c.limiter.budget, Key: c.key, Op: meter.Op{Verb: verb, N: c.n, Time: core.MicrosDown(c.maxWait)}})
	}
	if err := core.Do(ctx, plain, results, core.Options{}); err != nil {
		return Decision{}, err
	}
	if !start.IsZero() {
		observeAll(claims, results, time.Since(start))
	}
	return Decision(core.Together(results)), nil
}

func observeAll(claims []Claim, results core.Results, elapsed time.Duration) {
	for i, c := range claims {
		if cfg := &c.limiter.config; cfg.Observer != nil {
			cfg.Observer(Event{Name: cfg.Name, Key: c.key, Allowed: results.Allowed(), Decision: Decision(core.Alone(&results[i])), Elapsed: elapsed})
		}
	}
}

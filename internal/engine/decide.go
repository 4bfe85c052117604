package engine

import (
	"context"

	"github.com/sluice/sluice"
)

// Ask is what one rule asks of one request.
type Ask struct {
	Rule *Rule
	// Budget is the rule's for Key, and is not Unlimited.
	Budget Budget
	Key    string
	Cost   int64
	// Grant, if set, pays when it covers the whole cost. Decide clears it otherwise.
	Grant *Grant
}

// Decide takes all the asks or none. The result's Claims pair with them.
func Decide(ctx context.Context, asks []Ask) (sluice.Decision, error) {
	claims := make([]sluice.Claim, 0, 4)
	for {
		claims = claims[:0]
		for i := range asks {
			claim, err := asks[i].claim()
			if err != nil {
				return sluice.Decision{}, err
			}
			claims = append(claims, claim)
		}
		d, err := sluice.TakeAll(ctx, claims...)
		if err != nil || d.Allowed() || !dropRefusedGrants(asks, d.Claims()) {
			return d, err
		}
	}
}

// Peek answers as Decide would for asks without grants, and spends nothing.
func Peek(ctx context.Context, asks []Ask) (sluice.Decision, error) {
	claims := make([]sluice.Claim, len(asks))
	for i := range asks {
		claims[i] = asks[i].bucketClaim()
	}
	return sluice.PeekAll(ctx, claims...)
}

func (a *Ask) bucketClaim() sluice.Claim {
	return a.Budget.Limiter.Claim(a.Key, a.Cost).WithMaxWait(a.Rule.maxWait)
}

func (a *Ask) claim() (sluice.Claim, error) {
	if a.Grant != nil && a.Grant.Tokens < a.Cost {
		a.Grant = nil
	}
	if a.Grant == nil {
		return a.bucketClaim(), nil
	}
	limiter, err := a.Grant.limiter(a.Rule)
	if err != nil {
		return sluice.Claim{}, err
	}
	return limiter.Claim(a.Grant.key, a.Cost), nil
}

func dropRefusedGrants(asks []Ask, results []sluice.Decision) (dropped bool) {
	for i := range asks {
		if asks[i].Grant != nil && !results[i].Allowed() {
			asks[i].Grant, dropped = nil, true
		}
	}
	return dropped
}

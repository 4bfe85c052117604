package engine

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
)

// SpendLate is Spend for a request that was served while Sluice was down. As after an outage of the store, only
// quotas, rolling windows and the ledger count it. A rate would refuse its key for a load that has passed.
// response may be nil. It returns the charges that it has spent.
func SpendLate(ctx context.Context, charges []Charge, response *Response, observer Observer, once *Once) (spent []Charge, _ error) {
	for _, c := range charges {
		if response != nil {
			if cost, changed := c.realCost(*response); changed && (response.Whole || cost > c.Cost) {
				c.Cost = cost
			}
		}
		c.Budget, c.Grant, c.inherits = c.lastingBudget(), nil, false
		if c.Cost > 0 && !c.Rule.Shadow && (!c.Budget.Unlimited || c.Rule.Ledger != nil) {
			spent = append(spent, c)
		}
	}
	if spent == nil {
		return nil, nil
	}
	return spent, Spend(ctx, spent, observer, once)
}

// lastingBudget returns c's budget without the limits that refill or come back.
func (c *Charge) lastingBudget() Budget {
	return c.Rule.derive(derivation{base: c.Budget.Budget, lasting: true}, func() Budget {
		policy, err := core.NewPolicy(slices.DeleteFunc(slices.Clone(c.Budget.Policy.Limits()), func(l meter.Limit) bool { return !l.Kind.Has(meter.Pinned) })...)
		if err != nil {
			policy = core.Unlimited // none is left
		}
		budget, _ := compile(policy, c.Budget.Settings) // NewRule has compiled these settings
		budget.Plan = c.Budget.Plan
		return budget
	})
}

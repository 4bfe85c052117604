package httplimit

import (
	"context"
	"net/http"
	"slices"

	"github.com/sluice/sluice"
)

// Unanswered implements web.Admission.
func (e *exchange) Unanswered(reached bool) { e.unanswered, e.unsent = true, !reached }

// Finish settles the charges by the response, and then adds the limit headers,
// so that they show the balances that the next request will meet.
func (e *exchange) Finish(status int, header http.Header) {
	results := e.decision.Claims()
	if e.amends {
		results = e.settle(status, header)
	}
	limitHeaders{header: header, status: status, charges: e.charges, results: results}.write()
}

func (e *exchange) settle(status int, header http.Header) []sluice.Decision {
	// The handler may still hold the decision, so its claims stay as they are.
	results := slices.Clone(e.decision.Claims())
	ctx := context.WithoutCancel(e.request.Context())
	for i := range e.charges {
		// If the store fails, it counts the error and the first charge stands.
		if settled, err := sluice.Settle(ctx, results[i], e.actualCost(&e.charges[i], status, header)); err == nil {
			results[i] = settled
		}
	}
	for i := range e.shadows {
		c := &e.shadows[i]
		if cost := e.actualCost(c, status, header); cost != c.Cost {
			c.shadow.Settle(cost)
		}
	}
	for _, r := range e.config.Rules {
		if r.SettleHeader != "" && !r.Shadow {
			header.Del(r.SettleHeader)
		}
	}
	return results
}

func (e *exchange) actualCost(c *charge, status int, header http.Header) int64 {
	refund := c.rule.RefundOn != nil && c.rule.RefundOn(status)
	switch {
	case e.unsent && (refund || c.rule.SettleHeader != ""):
		return 0
	case e.unanswered:
		return c.Cost
	}
	cost := c.Cost
	if stated, ok := tokenCount(header.Values(c.rule.SettleHeader)); refund {
		cost = 0
	} else if ok {
		cost = stated
	}
	if e.request.Context().Err() != nil {
		// The response may be the handler's reaction to a client that hung up.
		return max(cost, c.Cost)
	}
	return cost
}

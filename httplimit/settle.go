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
	e.status, e.results = status, e.decision.Claims()
	if e.amends {
		// The handler may still hold the decision, so its claims stay as they are.
		e.results = slices.Clone(e.results)
		for i := range e.charges {
			e.settle(i, e.actualCost(&e.charges[i], status, header))
		}
		for i := range e.shadows {
			if c := &e.shadows[i]; c.rule.SettleHeader != "" || c.rule.RefundOn != nil {
				c.shadow.Settle(e.actualCost(c, status, header))
			}
		}
		e.hideSettleHeaders(header)
	}
	limitHeaders{header: header, status: status, charges: e.charges, results: e.results}.write()
}

// settleByTrailers is for a stream, whose cost is known only at its end.
func (e *exchange) settleByTrailers(header http.Header) {
	for i := range e.charges {
		c := &e.charges[i]
		if c.rule.SettleHeader == "" {
			continue
		}
		name := http.CanonicalHeaderKey(c.rule.SettleHeader)
		if stated := slices.Concat(header[name], header[http.TrailerPrefix+name]); len(stated) > 0 {
			e.settle(i, e.actualCost(c, e.status, http.Header{name: stated}))
		}
	}
	e.hideSettleHeaders(header)
}

// settle corrects a charge. If the store fails, it counts the error and the charge stands.
func (e *exchange) settle(i int, cost int64) {
	c, ctx, before := &e.charges[i], context.WithoutCancel(e.request.Context()), e.results[i].Taken()
	settled, err := sluice.Settle(ctx, e.results[i], cost)
	if err != nil {
		return
	}
	e.results[i] = settled
	// A grant never repays a debt, so the rule's own bucket takes it on.
	if uncovered := min(-settled.Remaining(), cost-before); c.Grant != nil && uncovered > 0 {
		_, _ = c.Budget.Limiter.Charge(ctx, c.Key, uncovered)
	}
}

func (e *exchange) hideSettleHeaders(header http.Header) {
	for i := range e.config.Rules {
		if r := &e.config.Rules[i]; r.SettleHeader != "" && !r.Shadow {
			name := http.CanonicalHeaderKey(r.SettleHeader)
			delete(header, name)
			delete(header, http.TrailerPrefix+name)
		}
	}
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

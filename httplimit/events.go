package httplimit

import (
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/middleware"
)

// Outcome is what became of a request.
type Outcome string

// The outcomes.
const (
	Allowed     = Outcome(engine.Allowed)
	Limited     = Outcome(engine.Limited)
	MissingKey  = Outcome(engine.MissingKey)
	Unavailable = Outcome(engine.Unavailable)
	// Blocked is a request whose policy is sluice.Blocked.
	Blocked = Outcome(engine.Blocked)
	// Invalid is a request whose cost is unreadable or whose key is ambiguous.
	Invalid = Outcome(engine.Invalid)
	// Abandoned is a request that ended before it was admitted, such as one whose
	// client hung up during MaxWait.
	Abandoned = Outcome(engine.Abandoned)
)

// RequestEvent reports the verdict on a request, after any wait and before it is answered.
type RequestEvent struct {
	_ [0]func()

	Request *http.Request
	Outcome Outcome
	// Rule is the one that refused the request, if any, and Key is its key.
	Rule, Key string
	// Elapsed is the time that the take-all took, or 0 if there was none.
	Elapsed time.Duration
}

// RuleEvent reports one rule's decision. When a request is refused, the rules
// that would have admitted it report nothing. A shadow rule on a shared store
// reports from another goroutine, possibly after the request has ended.
type RuleEvent struct {
	_ [0]func()

	// Route is the request's Pattern.
	Route, Rule, Key string
	// Plan is set if one of the rule's Plans applied.
	Plan   string
	Shadow bool
	// Granted says that a burst grant paid, and Decision is of its balance.
	Granted  bool
	Decision sluice.Decision
}

// observer passes one request's events to a Middleware's hooks.
type observer struct {
	middleware *Middleware
	exchange   *middleware.Exchange
	// route is read early, since a shadow rule may report after the request has ended.
	route string
}

func (o *observer) ObserveRequest(v engine.Verdict) {
	if observe := o.middleware.observeRequest; observe != nil {
		observe(RequestEvent{Request: o.exchange.Request(), Outcome: Outcome(v.Outcome), Rule: v.Rule, Key: v.Key, Elapsed: v.Elapsed})
	}
}

func (o *observer) ObserveRule(c *engine.Charge) {
	if observe := o.middleware.observeRule; observe != nil {
		observe(RuleEvent{
			Route: o.route, Rule: c.Rule.Name, Key: c.ShownKey, Plan: c.Budget.Plan,
			Shadow: c.Rule.Shadow, Granted: c.Grant != nil, Decision: middleware.DecisionOf(c),
		})
	}
}

func (*observer) ObserveUsage([]engine.Charge) {}

package httplimit

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

// Middleware limits requests by its rules. It is immutable and safe for concurrent use.
type Middleware struct {
	config Config
	rules  []*rule
}

// Wrap returns a handler that passes next the requests that the rules admit.
// Flushing and hijacking work through it.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return resolver{m, func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{caller: caller{request: r, config: &m.config}}
		e.charges = e.firstCharges[:0]
		if !e.resolve(w, m.rules) || !e.decide(w) {
			return
		}
		if len(e.charges) == 0 && !e.amends {
			next.ServeHTTP(w, e.request)
			return
		}
		e.Writer = web.Writer{ResponseWriter: w, Finisher: e}
		next.ServeHTTP(&e.Writer, e.request.WithContext(context.WithValue(r.Context(), web.AdmissionKey{}, e)))
		if e.FinishOnce(http.StatusOK, w.Header()); e.amends {
			e.settleByTrailers(w.Header())
		}
	}}
}

// DecisionFrom returns the take-all that admitted the request of ctx. Its Claims
// are those of the enforced rules that applied, in order. It reports false if none did.
func DecisionFrom(ctx context.Context) (sluice.Decision, bool) {
	if e, ok := web.AdmissionOf(ctx).(*exchange); ok && len(e.charges) > 0 {
		return e.decision, true
	}
	return sluice.Decision{}, false
}

// exchange is one request's way through the middleware.
type exchange struct {
	caller
	web.Writer

	// charges are those of the enforced rules, and pair with decision.Claims.
	charges      []charge
	firstCharges [2]charge
	shadows      []charge
	decision     sluice.Decision
	// status is the response's, and results are the claims as it has settled them.
	status  int
	results []sluice.Decision

	// amends reports whether any rule, applied or not, looks at the response.
	amends bool
	// unanswered and unsent are a proxy's word that the response is its own error.
	unanswered, unsent bool
}

// resolve finds the request's charges, or answers it and reports false.
func (e *exchange) resolve(w http.ResponseWriter, rules []*rule) bool {
	for _, r := range rules {
		e.amends = e.amends || r.SettleHeader != "" || r.RefundOn != nil
		switch c, objection := r.resolve(&e.caller); {
		case objection != nil && !r.Shadow:
			e.observe(RequestEvent{Outcome: objection.outcome, Rule: r.engine.Name})
			e.object(w, objection)
			return false
		case c.rule == nil:
		case r.Shadow:
			e.shadows = append(e.shadows, c)
		default:
			e.charges = append(e.charges, c)
		}
	}
	return true
}

// decide takes the charges and holds the request until they are due, or answers
// it and reports false.
func (e *exchange) decide(w http.ResponseWriter) bool {
	var elapsed time.Duration
	if len(e.charges) > 0 {
		start := time.Now()
		if err := e.takeAll(); err != nil {
			e.observe(RequestEvent{Outcome: Unavailable})
			e.abort(w)
			return false
		}
		elapsed = time.Since(start)
	}
	e.observeRules()
	if len(e.charges) > 0 && !e.decision.Allowed() {
		e.refuse(w, elapsed)
		return false
	}
	e.observe(RequestEvent{Outcome: Allowed, Elapsed: elapsed})
	if e.decision.Delay() > 0 && e.decision.Wait(e.request.Context()) != nil {
		e.abort(w)
		return false
	}
	return true
}

func (e *exchange) takeAll() (err error) {
	asks := make([]engine.Ask, 0, 4)
	for i := range e.charges {
		asks = append(asks, e.charges[i].Ask)
	}
	e.decision, err = engine.Decide(e.request.Context(), asks)
	for i := range asks {
		e.charges[i].Grant = asks[i].Grant
	}
	return err
}

func (e *exchange) observe(event RequestEvent) {
	if e.config.ObserveRequest != nil {
		event.Request = e.request
		e.config.ObserveRequest(event)
	}
}

// observeRules reports the enforced rules' decisions, and starts the shadow rules'.
func (e *exchange) observeRules() {
	observer, route := e.config.ObserveRule, e.request.Pattern
	for i := range e.shadows {
		c := &e.shadows[i]
		event := c.event(route)
		c.shadow = engine.StartShadow(c.Ask, func(d sluice.Decision, granted bool) {
			if event.Decision, event.Granted = d, granted; observer != nil {
				observer(event)
			}
		})
	}
	if observer == nil {
		return
	}
	results := e.decision.Claims()
	for i := range results {
		if e.decision.Allowed() || !results[i].Allowed() {
			event := e.charges[i].event(route)
			event.Decision = results[i]
			observer(event)
		}
	}
}

func (c *charge) event(route string) RuleEvent {
	return RuleEvent{
		Route: route, Rule: c.Rule.Name, Key: c.shownKey, Plan: c.Budget.Plan, Shadow: c.Rule.Shadow, Granted: c.Grant != nil,
	}
}

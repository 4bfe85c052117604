package httplimit

import (
	"context"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/middleware"
)

// Middleware limits requests by its rules. It is immutable and safe for concurrent use.
type Middleware struct {
	limits         *middleware.Limits
	observeRequest func(RequestEvent)
	observeRule    func(RuleEvent)
}

// Wrap returns a handler that passes next the requests that the rules admit.
// Flushing and hijacking work through it. Under an in-flight limit, a request
// holds its slots until its response ends, or until a connection that it hijacked is closed.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, skips := w.(middleware.Identifying); skips {
			next.ServeHTTP(w, r)
			return
		}
		e := &middleware.Exchange{}
		e.Begin(m.limits.Site, w, r)
		defer e.End()
		if e.Admit(m.limits, &observer{m, e, r.Pattern}) {
			e.Serve(next)
		}
	})
}

// DecisionFrom returns the take-all that admitted the request of ctx. Its Claims
// are those of the enforced rules that applied, in order, and then any of
// Config.PreflightLimit. It reports false if there are none.
func DecisionFrom(ctx context.Context) (sluice.Decision, bool) { return middleware.DecisionFrom(ctx) }

package middleware

import (
	"net/http"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/response"
)

// Identifying is a ResponseWriter that asks a Wrap to apply no rules, and only to say who is calling.
type Identifying struct{ http.ResponseWriter }

// SettleHeaders returns the names under which a handler's response w can state a cost. Each is true if the client must not see it.
func SettleHeaders(w http.ResponseWriter) (names map[string]bool) {
	e := exchangeOf(w)
	if e == nil {
		return nil
	}
	for _, use := range e.limits.Uses {
		if use.SettleHeader == "" {
			continue
		}
		if names == nil {
			names = map[string]bool{}
		}
		names[use.SettleHeader] = names[use.SettleHeader] || !use.Shadow
	}
	return names
}

// RefuseUnsettled is for a gRPC interceptor, which never sees a response's body and may not see its
// headers. If an enforced rule needs either to learn the real cost, RefuseUnsettled answers 500, and that
// rule's cost is refunded.
func RefuseUnsettled(w http.ResponseWriter, seesHeaders bool) (refused bool) {
	e := exchangeOf(w)
	if e == nil {
		return false
	}
	for i := range e.Admission.Charges {
		c := &e.Admission.Charges[i]
		var fault string
		switch {
		case !c.Enforced():
			continue
		case c.CountsBody():
			fault = "reads its cost from the response's body, and rules do not see gRPC's messages"
		case c.Rule.SettleHeader != "" && !seesHeaders:
			fault = "has a settle_header, and a single message has no headers"
		default:
			continue
		}
		e.Origin = engine.NeverSent
		response.Problemf(http.StatusInternalServerError, "the rule %q %s", c.Rule.Name, fault).Write(w)
		return true
	}
	return false
}

// exchangeOf returns the exchange that has given a handler w, or nil if no rule looks at the response.
func exchangeOf(w http.ResponseWriter) *Exchange {
	if own, ok := w.(*response.Writer); ok {
		if e, ok := own.Finisher.(*Exchange); ok && e.limits.Settles {
			return e
		}
	}
	return nil
}

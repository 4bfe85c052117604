package httplimit

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

// charge is what one rule asks of a request.
type charge struct {
	engine.Ask
	rule *rule
	// shownKey is the key as observers see it.
	shownKey string
	scope    string
	// shadow is a shadow rule's take, once it has started.
	shadow *engine.Shadow
}

// objection refuses a request before any bucket is touched.
type objection struct {
	outcome Outcome
	status  int
	detail  string
}

// resolve returns what r asks of the caller. It is the zero charge if the rule
// does not apply.
func (r *rule) resolve(c *caller) (charge, *objection) {
	preflight := web.PreflightMethod(c.request) != ""
	if preflight && !r.CountPreflight && !r.Key.impersonal || len(r.Exempt) > 0 && web.Contains(r.Exempt, c.address()) {
		return charge{}, nil
	}
	key := r.Key.find(c)
	switch {
	case key.err != nil:
		return charge{}, invalid(key.err)
	case key.text == "" && r.SkipMissingKey:
		return charge{}, nil
	case key.text == "":
		return charge{}, r.missingKey(c)
	}
	var plan string
	if r.engine.HasPlans() {
		plan = c.plan(key.scope)
	}
	budget := r.engine.Budget(key.text, plan)
	if budget.Unlimited {
		return charge{}, nil
	}
	cost, err := r.Cost.of(c, preflight)
	if err != nil {
		return charge{}, invalid(err)
	}
	if !r.RevealKey {
		key.revealed = key.text
	}
	grant := c.config.Grants.find(c.request, r.engine.Name, key.text)
	return charge{
		Ask:  engine.Ask{Rule: r.engine, Budget: budget, Key: key.text, Cost: cost, Grant: grant},
		rule: r, shownKey: key.revealed, scope: cmp.Or(r.Scope, key.scope),
	}, nil
}

func (r *rule) missingKey(c *caller) *objection {
	status := http.StatusForbidden
	if r.Key.needsIdentity && c.who().Rejected {
		status = http.StatusUnauthorized
	}
	return &objection{MissingKey, cmp.Or(r.MissingKeyStatus, status), "This request needs " + r.Key.wanted}
}

func invalid(err error) *objection {
	if errors.Is(err, errBodyTooLarge) {
		return &objection{Invalid, http.StatusRequestEntityTooLarge, err.Error()}
	}
	return &objection{Invalid, http.StatusBadRequest, err.Error()}
}

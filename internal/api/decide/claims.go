package decide

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/middleware"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

const maxClaims = middleware.MaxRules

type claim struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	// APIKey and Token are a caller's own credentials, which stand in for Key.
	APIKey string `json:"api_key"`
	Token  string `json:"token"`
	Cost   int64  `json:"cost"`
	Unit   string `json:"unit"`
	Plan   string `json:"plan"`

	Leave   string `json:"leave"`
	ShareBy string `json:"share_by"`

	BillingStart string `json:"billing_start"`
	Zone         string `json:"zone"`
}

// call is a JSON call that has been checked.
type call struct {
	charges []engine.Charge
	// styles pairs with charges.
	styles []*response.Style
	// ttl is that of the permit, for a take, and the length of a pause.
	ttl    time.Duration
	hasTTL bool
	// header may name the trace that the call belongs to.
	header http.Header
	// once is nil without an Idempotency-Key.
	once *engine.Once
}

// asked spells what a repeat of the call has too. A client's plan may change in between, so it is left out.
func (c *call) asked() string {
	var text []byte
	for i := range c.charges {
		charge := &c.charges[i]
		text = fmt.Appendf(text, "%q %q %d\n", charge.Rule.StoredName(), charge.Key, charge.Cost)
	}
	return string(text)
}

// readCall checks every claim of a call, before any is acted on.
func readCall(gen *app.Generation, c jsonapi.Call, mayBeFree bool) (*call, *response.Problem) {
	var body struct {
		// The decoder skips what an array has no room for, so a flood of claims takes no memory.
		Claims [maxClaims + 1]json.RawMessage `json:"claims"`
		TTL    any                            `json:"ttl"`
	}
	if problem := c.Decode(&body); problem != nil {
		return nil, problem
	}
	switch {
	case body.Claims[0] == nil:
		return nil, response.Problemf(http.StatusBadRequest, `claims is required, as in {"claims": [{"rule": "api", "key": "user:alice"}]}`)
	case body.Claims[maxClaims] != nil:
		return nil, response.Problemf(http.StatusBadRequest, "a call can have at most %d claims", maxClaims)
	}
	read := &call{hasTTL: body.TTL != nil}
	for i := 0; body.Claims[i] != nil; i++ {
		next, problem := readClaim(c.Context(), gen, body.Claims[i], mayBeFree)
		if problem != nil {
			problem.Detail = fmt.Sprintf("claims[%d]: %s", i, problem.Detail)
			return nil, problem
		}
		next.Index = i
		read.charges, read.styles = append(read.charges, next), append(read.styles, gen.ByName[next.Rule.Name].Style())
	}
	var problem *response.Problem
	read.ttl, problem = permitTTL(body.TTL)
	return read, problem
}

func readClaim(ctx context.Context, gen *app.Generation, text []byte, mayBeFree bool) (engine.Charge, *response.Problem) {
	c := claim{Cost: 1}
	if problem := jsonapi.Decode("the claim", text, &c); problem != nil {
		return engine.Charge{}, problem
	}
	t, problem := c.target(ctx, gen)
	if problem != nil {
		return engine.Charge{}, problem
	}
	if t.Rule.InFlight && len(t.Key) > maxPermitKeyBytes {
		return engine.Charge{}, response.Problemf(http.StatusBadRequest, "under an in-flight limit a key has at most %d bytes, as the permit holds it", maxPermitKeyBytes)
	}
	stated := engine.Customer{Plan: c.Plan, Account: calendar.Account{Start: c.BillingStart, Zone: c.Zone}}
	if err := stated.Account.Check(); err != nil {
		return engine.Charge{}, response.Problemf(http.StatusBadRequest, "%v", err)
	}
	if c.Cost != 0 || !mayBeFree {
		problem = jsonapi.CheckTokens("cost", c.Cost)
	}
	charge := t.Charge(stated, c.Cost)
	c.Plan = cmp.Or(c.Plan, t.Plan)
	return charge, cmp.Or(problem, jsonapi.CheckUnit(t.Rule, c.Unit), c.prioritize(gen.ByName[c.Rule], &charge))
}

func (c *claim) target(ctx context.Context, gen *app.Generation) (app.Target, *response.Problem) {
	rule, problem := jsonapi.FindRule(gen, c.Rule)
	switch {
	case problem != nil:
		return app.Target{}, problem
	case c.APIKey+c.Token == "":
		if err := gen.CheckSpendable(ctx, rule, c.Key); err != nil {
			return app.Target{}, response.Problemf(http.StatusBadRequest, "%.400s", err)
		}
		t, problem := jsonapi.FindTarget(ctx, gen, c.Rule, c.Key)
		return t, cmp.Or(problem, t.CheckID())
	case c.Key != "":
		return app.Target{}, response.Problemf(http.StatusBadRequest, "give either key, or api_key or token")
	}
	return gen.TargetOfCredentials(ctx, rule, c.APIKey, c.Token)
}

func (c *claim) prioritize(rule *middleware.Rule, charge *engine.Charge) *response.Problem {
	var valid bool
	charge.Leave, valid = request.ParseLeave(cmp.Or(c.Leave, "0%"))
	switch charge.Tenant = rule.Tenant(c.ShareBy, c.Plan); {
	case rule.Adaptive():
		return response.Problemf(http.StatusBadRequest, "the rule %q is adaptive, so it must see each answer; use it in the gateway or the middleware", rule.Name)
	case !valid:
		return response.Problemf(http.StatusBadRequest, `leave must be a whole percentage from "0%%" to "99%%", not %.40q`, c.Leave)
	case c.Leave != "" && rule.InFlight:
		return response.Problemf(http.StatusBadRequest, "the rule %q limits what is in flight, and leave is for rates and windows", rule.Name)
	case charge.Leave > 0 && charge.Budget.Policy.Quota() != nil && !charge.Budget.Policy.Has(meter.Floored):
		return response.Problemf(http.StatusBadRequest, "the rule %q has only quotas, and leave is for rates and windows", rule.Name)
	case c.ShareBy != "" && charge.Tenant == nil:
		return response.Problemf(http.StatusBadRequest, "the rule %q has no share_by", rule.Name)
	case len(c.ShareBy) > maxPermitKeyBytes:
		return response.Problemf(http.StatusBadRequest, "share_by has at most %d bytes", maxPermitKeyBytes)
	}
	return nil
}

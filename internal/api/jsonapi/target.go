package jsonapi

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

const wholeIPv6 = 128

// Target is the rule and the key that a call is about.
type Target struct {
	Rule *engine.Rule
	// Key is canonical, so whatever may be a secret is hashed.
	Key string
	// Account and Limits are those of the key's client, if it has any.
	Account calendar.Account
	Limits  *engine.Override
	// Unseen says that the key names a client whose terms neither this replica nor the store can give.
	Unseen bool
}

// Budget returns what applies to the target under a plan.
func (t Target) Budget(plan string) engine.Budget {
	return t.Rule.ClientBudget(t.Key, plan, t.Limits).For(t.Account)
}

// Of returns the target with a client's own billing dates and limits.
func (t Target) Of(client identity.Client) Target {
	t.Account, t.Limits = client.Account, client.Limits[t.Rule.Name]
	return t
}

// ClientPart returns the part of a key that names a client, such as api_key:alice, or "".
func ClientPart(key string) string {
	for _, part := range request.SplitKey(key) {
		if strings.HasPrefix(part, "api_key:") {
			return part
		}
	}
	return ""
}

// FindRule returns the rule that a call names.
func FindRule(gen *app.Generation, name string) (*engine.Rule, *response.Problem) {
	if name == "" {
		return nil, response.Problemf(http.StatusBadRequest, "rule is required")
	}
	rule := gen.ByName[name]
	if rule == nil {
		names := slices.Collect(maps.Keys(gen.ByName))
		return nil, response.Problemf(http.StatusNotFound, "no rule is named %.64q%s", name, config.Suggest(name, names))
	}
	return rule.Rule.Rule, nil
}

// FindTarget returns the rule and the key that a call names.
func FindTarget(gen *app.Generation, ruleName, key string) (Target, *response.Problem) {
	rule, problem := FindRule(gen, ruleName)
	if problem != nil {
		return Target{}, problem
	}
	if strings.TrimSpace(key) == "" {
		return Target{}, response.Problemf(http.StatusBadRequest, "key is required, spelled as in ip:203.0.113.9 or api_key:alice")
	}
	t := Target{Rule: rule, Key: request.CanonicalKey(key, gen.ByName[ruleName].Spelling())}
	if client, isAddress := engine.NetworkOf(request.CanonicalKey(key, request.Spelling{Prefixes: request.Prefixes{IPv6: wholeIPv6}})); isAddress && client.IsSingleIP() {
		// A blocked network may be smaller than the one that shares the key.
		if budget, network := rule.BlockedAt(client.Addr()); budget.Blocked && !rule.Budget(t.Key, "").Blocked {
			t.Key = network
		}
	}
	if keys, client := gen.Config.Identity.APIKeys, ClientPart(t.Key); keys != nil && client != "" {
		// The store's timeout bounds the wait. After an error the client counts as unseen.
		if clients, _ := gen.Identifier.Clients(context.Background(), client); clients != nil {
			t = t.Of(clients[0])
		} else {
			t.Unseen = keys.Lookup != nil
		}
	}
	return t, nil
}

// PlanName returns the name by which an API call can choose a budget. The rule's own limit is "default",
// or "~default" if the rule lists a plan of that name. No listed plan can have a ~.
func PlanName(rule *engine.Rule, plan string) string {
	switch {
	case plan != "" || !rule.HasPlans():
		return plan
	case rule.Budget("", "default").Plan == "":
		return "default"
	default:
		return "~default"
	}
}

// CheckTokens refuses a field's count if it is out of range.
func CheckTokens(field string, tokens int64) *response.Problem {
	if tokens < 1 || tokens > meter.MaxTokens {
		return response.Problemf(http.StatusBadRequest, "%s must be a whole number from 1 to 10^15, not %d", field, tokens)
	}
	return nil
}

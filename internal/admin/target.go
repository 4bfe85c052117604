package admin

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/meter"
)

// target is the rule and the key that a call is about.
type target struct {
	rule *engine.Rule
	// key is canonical, so whatever may be a secret is hashed.
	key string
}

func findRule(gen *gateway.Generation, name string) (*engine.Rule, *Problem) {
	if name == "" {
		return nil, problemf(http.StatusBadRequest, "rule is required")
	}
	rule := gen.Router.Rules[name]
	if rule == nil {
		names := slices.Collect(maps.Keys(gen.Router.Rules))
		return nil, problemf(http.StatusNotFound, "no rule is named %.64q%s", name, config.Suggest(name, names))
	}
	return rule, nil
}

func findTarget(gen *gateway.Generation, ruleName, key string) (target, *Problem) {
	rule, problem := findRule(gen, ruleName)
	if problem == nil && strings.TrimSpace(key) == "" {
		problem = problemf(http.StatusBadRequest, "key is required, spelled as in ip:203.0.113.9 or api_key:alice")
	}
	return target{rule, engine.CanonicalKey(key, gen.Config.Proxies.IPv6Prefix)}, problem
}

// planName names a budget so that a call can choose it. Any unlisted plan gets
// the rule's own limit, and no plan that is listed can have a ~.
func planName(rule *engine.Rule, plan string) string {
	switch {
	case plan != "" || !rule.HasPlans():
		return plan
	case rule.Budget("", "default").Plan == "":
		return "default"
	default:
		return "~default"
	}
}

func checkTokens(tokens int64) *Problem {
	if tokens < 1 || tokens > meter.MaxTokens {
		return problemf(http.StatusBadRequest, "tokens must be a whole number from 1 to 10^15, not %d", tokens)
	}
	return nil
}

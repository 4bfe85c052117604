// Package engine is rules without HTTP: which bucket a caller spends from under
// plans, overrides and grants, and what shadow rules would have done.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

const (
	// Anonymous is the plan of a caller with no identity.
	Anonymous = "anonymous"
	// LongestMaxWait bounds how long a request is held.
	LongestMaxWait = time.Minute

	// The limiters of plans and grants are named after their rule's, past a "~".
	planInfix = "~plan~"
)

// RuleConfig describes a Rule.
type RuleConfig struct {
	Limiter   *sluice.Limiter
	Plans     map[string]sluice.Policy
	Overrides map[string]sluice.Policy
	// IPv6Prefix is for reading the keys of Overrides.
	IPv6Prefix int
	MaxWait    time.Duration
	Shadow     bool
}

// Rule is a named budget. It is immutable.
type Rule struct {
	Name   string
	Shadow bool
	// Shared reports whether the rule's store is remote.
	Shared bool

	maxWait   time.Duration
	base      Budget
	plans     map[string]Budget
	overrides map[string]Budget
}

// Budget is the limiter that applies to a caller.
type Budget struct {
	Limiter *sluice.Limiter
	// Plan is set if the limiter is a listed plan's.
	Plan string
	// Unlimited reports that the limiter has no buckets.
	Unlimited bool
}

// NewRule returns a rule that is named after its limiter.
func NewRule(cfg RuleConfig) (*Rule, error) {
	if cfg.Limiter == nil {
		return nil, errors.New("a rule needs a Limiter")
	}
	base := cfg.Limiter.Config()
	if strings.Contains(base.Name, "~") {
		return nil, fmt.Errorf("rule %q: a name cannot contain ~", base.Name)
	}
	if cfg.MaxWait < 0 || cfg.MaxWait > LongestMaxWait {
		return nil, fmt.Errorf("rule %q: max wait must be from 0 to 1m, not %s", base.Name, cfg.MaxWait)
	}
	r := &Rule{
		Name: base.Name, Shadow: cfg.Shadow, Shared: base.Store.Stats().Shared, maxWait: cfg.MaxWait,
		base:  Budget{Limiter: cfg.Limiter, Unlimited: len(base.Policy.Limits()) == 0},
		plans: map[string]Budget{}, overrides: map[string]Budget{},
	}
	for plan, policy := range cfg.Plans {
		// Each plan has its own buckets, so callers of mixed plans convert none.
		folded := strings.ToLower(plan)
		if err := r.derive(r.plans, folded, folded, policy); err != nil {
			return nil, fmt.Errorf("rule %q, plan %q: %w", r.Name, plan, err)
		}
	}
	for key, policy := range cfg.Overrides {
		key = CanonicalKey(key, cmp.Or(cfg.IPv6Prefix, DefaultIPv6Prefix))
		if err := r.derive(r.overrides, key, "", policy); err != nil {
			return nil, fmt.Errorf("rule %q, override %q: %w", r.Name, key, err)
		}
	}
	return r, nil
}

func (r *Rule) derive(into map[string]Budget, name, plan string, policy sluice.Policy) error {
	if _, taken := into[name]; taken || name == "" {
		return errors.New("the name is empty, or another spelling of it is listed too")
	}
	cfg := r.base.Limiter.Config()
	if cfg.Policy = policy; plan != "" {
		cfg.Name += planInfix + plan
	}
	limiter, err := sluice.NewLimiter(cfg)
	into[name] = Budget{Limiter: limiter, Plan: plan, Unlimited: len(policy.Limits()) == 0}
	return err
}

// HasPlans reports whether a caller's plan can matter.
func (r *Rule) HasPlans() bool { return len(r.plans) > 0 }

// Budget returns what applies to a canonical key under a plan. An override wins.
func (r *Rule) Budget(key, plan string) Budget {
	if budget, found := r.overrides[key]; found {
		return budget
	}
	if budget, found := r.plans[strings.ToLower(plan)]; found {
		return budget
	}
	return r.base
}

// Budgets returns every budget that a canonical key may have a bucket under.
func (r *Rule) Budgets(key string) []Budget {
	if budget, found := r.overrides[key]; found {
		return []Budget{budget}
	}
	budgets := []Budget{r.base}
	for _, plan := range slices.Sorted(maps.Keys(r.plans)) {
		budgets = append(budgets, r.plans[plan])
	}
	return budgets
}

package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
)

// maxDerived bounds the budgets that one rule keeps for overrides, billing days and grants.
const maxDerived = 16_384

// Customer is the terms that a key's limits follow. The zero Customer gets a rule's own limit.
type Customer struct {
	Plan    string
	Account calendar.Account
	// Limits are a client's own, by rule.
	Limits map[string]*core.Policy
}

// Subject is whom a rule charges.
type Subject struct {
	// Key is canonical.
	Key string
	Customer
	// Doubt is the store's failure, if that has left the customer's terms unknown. The rule's
	// on_store_error then decides, so that no record is written under the wrong terms.
	Doubt error
}

// Resolve returns what the rule charges a subject. Every front end gets its charges here.
func (r *Rule) Resolve(s Subject, cost int64) Charge {
	budget, listed := r.plans[strings.ToLower(s.Plan)]
	if !listed {
		budget = r.own
	}
	d := derivation{base: budget.Budget, listed: r.listed.find(s.Key), live: r.liveOverride(s.Key)}
	if d.listed == nil && s.Limits != nil {
		// A lookup, or the terms that it has left in the store, may still have the rule's earlier name.
		d.own = cmp.Or(s.Limits[r.Name], s.Limits[cmp.Or(r.StoredAs, r.Name)])
	}
	d.ended = r.hadOverride(s.Key)
	if s.Account != (calendar.Account{}) && d.byBilling() {
		d.account = s.Account
	}
	if d != (derivation{base: d.base}) {
		budget = r.derive(d, func() Budget { return r.change(budget, &d) })
	}
	c := Charge{
		Rule: r, Budget: budget, Key: s.Key, ShownKey: s.Key, Cost: cost,
		doubt: s.Doubt, inherits: listed && r.Remote && r.listed.byKey[s.Key] != nil,
	}
	if r.Ledger != nil {
		c.plan, c.calendar = strings.ToLower(s.Plan), r.calendarFor(budget, s.Account)
	}
	return c
}

// Plans returns the plans that the rule lists, in lower case and in order.
func (r *Rule) Plans() []string { return slices.Sorted(maps.Keys(r.plans)) }

// Lists reports whether the rule lists a plan, which is in lower case.
func (r *Rule) Lists(plan string) bool { return r.plans[plan].Budget != nil }

// HasPlans reports whether the rule lists any.
func (r *Rule) HasPlans() bool { return len(r.plans) > 0 }

// ReadsCustomer reports whether a caller's plan or billing day can matter.
func (r *Rule) ReadsCustomer() bool {
	live := r.live.Load()
	return r.HasPlans() || r.own.Policy.ByBilling() || r.listed.byBilling || live != nil && live.byBilling
}

// derivation is all that a budget can depend on beside its plan. The overrides are by identity.
type derivation struct {
	base *core.Budget
	// From the weakest to the strongest: the client's own limits, the file's override, and one set at run time.
	own, listed, live *core.Policy
	account           calendar.Account
	// ended is set if a run-time override has ended. The balance goes back as it came, whatever on_change says.
	ended bool
	// grant is the key of the grant that pays, if one does.
	grant string
	// lasting is set for the part of base that a late charge spends.
	lasting bool
}

func (d *derivation) byBilling() bool {
	return slices.ContainsFunc([]*core.Policy{&d.base.Policy, d.own, d.listed, d.live}, func(p *core.Policy) bool { return p != nil && p.ByBilling() })
}

func (r *Rule) derive(d derivation, build func() Budget) Budget {
	budget, found := r.derived.Get(d)
	if !found {
		// The text may be a slice of a much larger request.
		d.account = calendar.Account{Start: strings.Clone(d.account.Start), Zone: strings.Clone(d.account.Zone)}
		budget = build()
		r.derived.Add(d, budget)
	}
	return budget
}

// change computes a key's policy. The key keeps the bucket that its plan gives it. An override that does
// not fit, or an account that is not valid, counts as none.
func (r *Rule) change(base Budget, d *derivation) Budget {
	policy, version, overridden := base.Policy, base.Policy.Terms().Version, d.listed != nil
	if overridden {
		policy, version = *d.listed, max(version, d.listed.Terms().Version)
	}
	var applied [2]bool
	for i, partial := range []*core.Policy{d.own, d.live} {
		if partial == nil || len(partial.Limits()) > 0 && (partial.InFlight() != r.InFlight || partial.IsMoney() != r.Money) {
			continue
		}
		if merged, err := partial.Over(policy); err == nil {
			policy, overridden, applied[i] = merged, true, true
		}
	}
	if overridden || d.ended {
		policy = policy.WithTerms(version, meter.Overriding)
	}
	if billed, err := policy.WithBilling(d.account); err == nil && d.account != (calendar.Account{}) {
		policy = billed
	}
	budget, _ := compile(policy, base.Settings) // NewRule has compiled these settings
	budget.Plan, budget.Overridden = base.Plan, overridden
	budget.Listed, budget.Own, budget.Live = d.listed != nil, applied[0], applied[1]
	return budget
}

// Inherits reports whether c's bucket takes over from the key's bucket under the rule's own limit.
func (c *Charge) Inherits() bool { return c.inherits }

type keyOnPlan struct{ key, plan string }

// ready returns the store's failure if c's records cannot be used yet. See core.Budget.Inherit.
func (c *Charge) ready(ctx context.Context) error {
	if c.doubt != nil || !c.inherits {
		return c.doubt
	}
	r, id := c.Rule, keyOnPlan{c.Key, c.Budget.Plan}
	if _, done := r.inherited.Load(id); done || c.Budget.Unlimited || c.Budget.Blocked {
		return nil
	}
	err := c.Budget.Inherit(ctx, r.own.Budget, c.Key)
	if err == nil {
		r.inherited.Store(id, true)
	}
	return err
}

package middleware

import (
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/request"
)

const preflightRule = "(preflight)"

// DefaultPreflightLimit is what one address may send of CORS preflights.
var DefaultPreflightLimit, _ = sluice.NewPolicy(sluice.Limit{Capacity: 50, Period: time.Second}) // a constant limit is valid

// NewPreflightRule returns a rule for Site.Preflights.
func NewPreflightRule(limit sluice.Policy, store *sluice.Store) (*Rule, error) {
	return NewBuiltInRule(sluice.Config{Name: preflightRule, Policy: limit, Store: store}, request.Source{Kind: "ip"}.Key(), request.Reading{CountPreflight: true})
}

// chargePreflight adds the preflight rule's charge if the request is a CORS preflight that has skipped an
// enforced rule.
func (e *Exchange) chargePreflight(l *Limits, charges []engine.Charge) []engine.Charge {
	c := &e.Caller
	skipped := func(use Use) bool { return !use.Shadow && !use.CountPreflight && !use.Exempts(c) }
	e.SkippedRules = c.IsPreflight() && slices.ContainsFunc(l.Uses, skipped)
	if l.Site.Preflights == nil || !e.SkippedRules {
		return charges
	}
	charge, _ := l.Site.Preflights.Resolve(c, &request.Cost{}) // its one objection is to be skipped
	if charge.Rule == nil {
		return charges
	}
	charge.Index = len(l.Uses)
	return append(charges, charge)
}

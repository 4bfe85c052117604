package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/meter"
)

// Policy is one to eight limits, or none. It is immutable, and its zero value is valid nowhere.
type Policy struct {
	limits             []meter.Limit
	terms              meter.Terms
	unlimited, blocked bool
}

// Unlimited admits everything, and Blocked nothing. Neither has records.
var (
	Unlimited = Policy{unlimited: true}
	Blocked   = Policy{blocked: true}
)

// NewPolicy returns the policy of limits that are each valid.
func NewPolicy(limits ...meter.Limit) (Policy, error) {
	if len(limits) < 1 || len(limits) > meter.MaxLimits {
		return Policy{}, fmt.Errorf("a policy has 1 to %d limits, not %d", meter.MaxLimits, len(limits))
	}
	for i, l := range limits {
		switch earlier := limits[:i]; {
		case l.Kind.Has(meter.Held) && len(limits) > 1:
			return Policy{}, errors.New("an in-flight limit cannot be listed with other limits; give it a rule or a limiter of its own")
		case l.Money != limits[0].Money:
			return Policy{}, errors.New("the limits must be all in dollars, or none; use two rules to get both")
		case l.Calendar != nil && slices.ContainsFunc(earlier, func(o meter.Limit) bool { return unitOf(&o) == l.Calendar.Unit }):
			return Policy{}, fmt.Errorf("two limits are by the %s, and a key has one count for each unit", l.Calendar.Unit)
		case l.Kind.Has(meter.Logged) && slices.ContainsFunc(earlier, func(o meter.Limit) bool { return o.Kind == l.Kind && o.Period == l.Period }):
			return Policy{}, fmt.Errorf("two rolling windows are of %s, and a key has one log for each period", durations.Format(Duration(l.Period)))
		case l.Overage > 0 && (Policy{limits: limits}).Quota() != &limits[i]:
			return Policy{}, errors.New("only the longest quota can have an overage, since that is the one that is billed")
		// HTTP clients compare these names without regard to case.
		case slices.ContainsFunc(earlier, func(o meter.Limit) bool { return strings.EqualFold(o.Name, l.Name) }):
			return Policy{}, fmt.Errorf("two limits have the name %q (a name defaults to the period); give each its own", l.Name)
		}
	}
	return Policy{limits: limits}, nil
}

func unitOf(l *meter.Limit) calendar.Unit {
	if l.Calendar == nil {
		return ""
	}
	return l.Calendar.Unit
}

// Check returns an error for the zero Policy.
func (p Policy) Check() error {
	if len(p.limits) == 0 && !p.unlimited && !p.blocked {
		return errors.New("policy has no limits; make it with NewPolicy or ParsePolicy")
	}
	return nil
}

// Limits returns p's limits in their order. The caller must not change them.
func (p Policy) Limits() []meter.Limit { return p.limits }

// Quota returns p's longest calendar limit, or nil.
func (p Policy) Quota() (longest *meter.Limit) {
	for i := range p.limits {
		if l := &p.limits[i]; l.Calendar != nil && (longest == nil || l.Period > longest.Period) {
			longest = l
		}
	}
	return longest
}

// ShorterQuotas yields each quota but the longest.
func (p Policy) ShorterQuotas(yield func(*meter.Limit) bool) {
	for i := range p.limits {
		if l := &p.limits[i]; l.Calendar != nil && l != p.Quota() && !yield(l) {
			return
		}
	}
}

// IsUnlimited reports whether p is Unlimited.
func (p Policy) IsUnlimited() bool { return p.unlimited }

// IsBlocked reports whether p is Blocked.
func (p Policy) IsBlocked() bool { return p.blocked }

// InFlight reports whether p is an in-flight limit.
func (p Policy) InFlight() bool { return len(p.limits) > 0 && p.limits[0].Kind.Has(meter.Held) }

// Adaptive reports whether p is an in-flight limit that finds itself.
func (p Policy) Adaptive() bool { return len(p.limits) > 0 && p.limits[0].Least > 0 }

// Has reports whether any of p's limits has a trait.
func (p Policy) Has(trait meter.KindTrait) bool {
	return slices.ContainsFunc(p.limits, func(l meter.Limit) bool { return l.Kind.Has(trait) })
}

// IsMoney reports whether p's limits are in millionths of a dollar.
func (p Policy) IsMoney() bool { return len(p.limits) > 0 && p.limits[0].Money }

// Leasable reports whether all of p's limits are greedy.
func (p Policy) Leasable() bool {
	return !slices.ContainsFunc(p.limits, func(l meter.Limit) bool { return !l.Kind.Has(meter.Continuous) })
}

// ByBilling reports whether any of p's limits follows a customer's own billing day.
func (p Policy) ByBilling() bool {
	return slices.ContainsFunc(p.limits, func(l meter.Limit) bool { return l.Calendar != nil && l.Calendar.ByBilling })
}

// Terms returns p's version and its way to convert buckets.
func (p Policy) Terms() meter.Terms { return p.terms }

// WithTerms returns p with another version and way to convert buckets.
func (p Policy) WithTerms(version uint32, how meter.Carryover) Policy {
	p.terms = meter.Terms{Version: version, OnChange: how}
	return p
}

// Edited returns p with each of its limits changed. They must stay valid.
func (p Policy) Edited(edit func(*meter.Limit)) Policy {
	p.limits = slices.Clone(p.limits)
	for i := range p.limits {
		edit(&p.limits[i])
	}
	return p
}

// WithBilling returns p on one customer's billing dates.
func (p Policy) WithBilling(account calendar.Account) (_ Policy, err error) {
	p = p.Edited(func(l *meter.Limit) {
		if err == nil && l.Calendar != nil && l.Calendar.ByBilling {
			l.Calendar, err = account.Apply(l.Calendar)
		}
	})
	return p, err
}

// Over applies p to the limits that a key would otherwise have. Each of p's limits replaces the limit of
// the same period. Failing that, it replaces the base's rate if that is the base's only limit, or else it
// is added. For example, "500/min" over "100/min, 1000/day" gives "500/min, 1000/day".
//
// A new limit takes the name of the one that it replaces, so that the balance carries over.
func (p Policy) Over(base Policy) (Policy, error) {
	if len(p.limits) == 0 || len(base.limits) == 0 {
		return p, nil
	}
	merged := slices.Clone(base.limits)
	alone := len(merged) == 1 && !standsApart(&merged[0]) && !slices.ContainsFunc(p.limits, func(l meter.Limit) bool { return samePeriod(&l, &merged[0]) })
	for _, l := range p.limits {
		// A rate and a window may have one period, and each then replaces its like.
		i := slices.IndexFunc(base.limits, func(old meter.Limit) bool {
			return samePeriod(&l, &old) && old.Kind.Has(meter.Logged) == l.Kind.Has(meter.Logged)
		})
		if i < 0 && !slices.ContainsFunc(p.limits, func(other meter.Limit) bool { return other != l && samePeriod(&l, &other) }) {
			i = slices.IndexFunc(base.limits, func(old meter.Limit) bool { return samePeriod(&l, &old) })
		}
		switch {
		case i >= 0:
			merged[i] = successor(l, merged[i])
		case alone && !standsApart(&l):
			alone, l.Name = false, merged[0].Name
			merged[0] = l
		default:
			merged = append(merged, l)
		}
	}
	return NewPolicy(merged...)
}

// standsApart reports whether l counts tokens in a record of its own, as a quota does.
func standsApart(l *meter.Limit) bool { return !l.Kind.Has(meter.Rate | meter.Held) }

// samePeriod takes 24 hours and a calendar day for one period.
func samePeriod(a, b *meter.Limit) bool {
	daily := func(l *meter.Limit) bool {
		return unitOf(l) == calendar.Day || l.Period == durations.Day.Microseconds()
	}
	return daily(a) && daily(b) || a.Period == b.Period && unitOf(a) == unitOf(b)
}

// successor keeps the old limit's way of refilling, its dates and its overage, unless the new one gives its own.
func successor(l, old meter.Limit) meter.Limit {
	undated := l.Calendar != nil && old.Calendar != nil && l.Calendar.From() == "" && l.Calendar.Zone.String() == "UTC"
	if old.Overage = cmp.Or(l.Overage, old.Overage); l.Kind != meter.Greedy && !undated {
		if l.Name = old.Name; l.Calendar != nil {
			l.Overage = old.Overage
		}
		return l
	}
	if old.Initial == old.Capacity || old.Initial > l.Capacity {
		old.Initial = l.Capacity
	}
	old.Capacity, old.Tokens = l.Capacity, l.Tokens
	return old
}

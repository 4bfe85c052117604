package sluice

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
)

// OnChange is the way that a bucket's balance carries over to a changed policy.
// The result is capped at the new capacity, and any credit is then added.
type OnChange uint8

// The ways to carry a balance over.
const (
	// Proportional keeps the same share of the capacity. It is the default.
	Proportional = OnChange(meter.Proportional)
	// AsIs keeps the same tokens.
	AsIs = OnChange(meter.AsIs)
	// Additive keeps the same tokens, and adds any growth in capacity.
	Additive = OnChange(meter.Additive)
	// Reset starts a changed limit as a new bucket does, and every limit if the version is raised.
	Reset = OnChange(meter.Afresh)
)

// String returns the way as a configuration file spells it.
func (o OnChange) String() string {
	if o > Reset {
		return fmt.Sprintf("OnChange(%d)", uint8(o))
	}
	return [...]string{Proportional: "proportional", AsIs: "as_is", Additive: "additive", Reset: "reset"}[o]
}

// Policy is one to eight limits. A bucket spends from all of them or from none.
// A Policy is immutable, and its zero value is valid nowhere.
type Policy core.Policy

// Unlimited returns the policy of no limits. It admits everything and has no
// buckets, so a Limiter with it never calls its store.
func Unlimited() Policy { return Policy(core.Unlimited) }

// Blocked returns the policy that refuses everything, for good. It has no buckets
// either, and a take-all that includes it never calls its store.
func Blocked() Policy { return Policy(core.Blocked) }

// NewPolicy returns the policy of the given limits. Its error names the field at fault.
func NewPolicy(limits ...Limit) (Policy, error) {
	compiled := make([]meter.Limit, len(limits))
	for i, l := range limits {
		var err error
		if compiled[i], err = l.compile(); err != nil {
			return exportPolicy(core.Policy{}, err)
		}
	}
	return exportPolicy(core.NewPolicy(compiled...))
}

func exportPolicy(p core.Policy, err error) (Policy, error) {
	if err != nil {
		return Policy{}, fmt.Errorf("sluice: %w", err)
	}
	return Policy(p), nil
}

// WithVersion returns p with a version. A caller whose version is lower than a
// stored bucket's uses the stored policy and leaves it in place, so raise the
// version with a change, and again with its rollback. The default is 0.
func (p Policy) WithVersion(version uint32) Policy {
	return Policy(core.Policy(p).WithTerms(version, core.Policy(p).Terms().OnChange))
}

// WithOnChange returns p with a way to convert buckets stored under other limits.
func (p Policy) WithOnChange(how OnChange) Policy {
	return Policy(core.Policy(p).WithTerms(core.Policy(p).Terms().Version, meter.Carryover(how)))
}

// WithBilling returns p for one customer. Each limit whose From is "billing" gets
// that start and zone, which are written as [Limit].From and Zone are. An empty
// start is the default one, and an empty zone is the limit's own.
func (p Policy) WithBilling(start, zone string) (Policy, error) {
	return exportPolicy(core.Policy(p).WithBilling(calendar.Account{Start: start, Zone: zone}))
}

// Limits returns p's limits in their order, with defaults filled in. Only
// Unlimited has none. Blocked has one, whose Capacity is 0.
func (p Policy) Limits() []Limit {
	if core.Policy(p).IsBlocked() {
		return []Limit{{Name: "blocked"}}
	}
	limits := []Limit{}
	for _, l := range core.Policy(p).Limits() {
		limits = append(limits, exportLimit(&l))
	}
	return limits
}

// String describes p in a few words for each limit.
func (p Policy) String() string {
	if core.Policy(p).IsUnlimited() {
		return "unlimited"
	}
	if core.Policy(p).IsBlocked() {
		return "blocked"
	}
	var texts []string
	for _, l := range p.Limits() {
		texts = append(texts, l.describe())
	}
	return strings.Join(texts, ", ")
}

func (p Policy) compile(settings core.Settings) (*core.Budget, error) {
	if how := OnChange(core.Policy(p).Terms().OnChange); how > Reset {
		return nil, fmt.Errorf("sluice: unknown OnChange %d", how)
	}
	budget, err := core.Compile(core.Policy(p), settings)
	if err != nil {
		return nil, fmt.Errorf("sluice: %w", err)
	}
	return budget, nil
}

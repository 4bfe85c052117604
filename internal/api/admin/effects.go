package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/fleet"
)

// overridden returns an override's target. Its rule may be gone.
func (a *api) overridden(o fleet.Override) (jsonapi.Target, *Problem) {
	t, problem := jsonapi.FindTarget(a.App.Current(), o.Rule, o.Key)
	t.Key = o.Key
	return t, problem
}

// warningsAbout says where a change that is about to be made will do less, or more, than it seems to.
func (a *api) warningsAbout(ctx context.Context, o fleet.Override) (warnings []string) {
	t, problem := a.overridden(o)
	if problem != nil {
		return nil
	}
	if t.Rule.Shadow {
		warnings = append(warnings, "the rule is in shadow mode, so it refuses nobody")
	}
	if t.Unseen {
		warnings = append(warnings, "this replica has not seen the client, so the limits shown leave out any of its own")
	}
	buckets, _ := readAll(ctx, t, nil) // the change itself meets any failure again
	var credit int64
	for i := range buckets {
		for l := range buckets[i].state.Limits() {
			if l.Limit.Refill != sluice.Calendar {
				credit = max(credit, l.Remaining-l.Limit.Capacity)
			}
		}
	}
	// An unlimited or blocked key does not touch its bucket.
	limited := !slices.ContainsFunc(o.Limits, func(limit string) bool { return !strings.ContainsAny(limit, "0123456789") })
	if credit > 0 && limited {
		warnings = append(warnings, fmt.Sprintf("the bucket had %d tokens of credit, which a change of its limits takes away; credit it again", credit))
	}
	if limited && slices.ContainsFunc(buckets, func(b bucket) bool { return jsonapi.BannedFor(&b.state) > 0 }) {
		warnings = append(warnings, "the key stays banned until you reset its bucket")
	}
	return warnings
}

// convert converts the key's buckets to their new limits at once, so that an operator who reads them sees
// the new limits. It returns those limits, by plan.
func (a *api) convert(ctx context.Context, o fleet.Override) map[string]string {
	byPlan := map[string]string{}
	t, problem := a.overridden(o)
	if problem != nil {
		return byPlan
	}
	plans, _ := a.plansFor(ctx, &t, "") // it refuses only a plan that is named
	known := plans != nil
	if !known {
		plans = append(slices.Collect(maps.Keys(t.Rule.Plans)), "")
	}
	for _, plan := range plans {
		budget := t.Budget(plan)
		policy := budget.Limiter.Config().Policy
		byPlan[jsonapi.PlanName(t.Rule, strings.ToLower(plan))] = policy.String()
		// If the key's plan is unknown, two cases are left to its next request. All plans share one quota,
		// which must not get the dates of the wrong plan. And the bucket of an unseen client must not lose
		// the client's own limits, or they would come back full.
		if known || !t.Unseen && !slices.ContainsFunc(policy.Limits(), func(l sluice.Limit) bool { return l.Unit != "" }) {
			_, _ = budget.Limiter.Peek(ctx, t.Key, 0) // otherwise the next request converts it
		}
	}
	if texts := slices.Compact(slices.Sorted(maps.Values(byPlan))); len(texts) == 1 {
		return map[string]string{"": texts[0]}
	}
	return byPlan
}

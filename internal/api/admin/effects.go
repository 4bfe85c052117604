package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fleet"
)

// overridden returns an override's target. Its rule may be gone.
func (a *api) overridden(ctx context.Context, o fleet.Override) (app.Target, *Problem) {
	t, problem := jsonapi.FindTarget(ctx, a.App.Current(), o.Rule, o.Key)
	t.Key = o.Key
	return t, problem
}

// warningsAbout says where a change that is about to be made will do less, or more, than it seems to.
func (a *api) warningsAbout(ctx context.Context, o fleet.Override) (warnings []string) {
	t, problem := a.overridden(ctx, o)
	if problem != nil {
		return nil
	}
	if t.Rule.Shadow {
		warnings = append(warnings, "the rule is in shadow mode, so it refuses nobody")
	}
	if t.Unseen {
		warnings = append(warnings, "no replica has seen the client, so the limits shown leave out any of its own")
	}
	buckets, _ := readAll(ctx, t, nil) // the change itself meets any failure again
	// An unlimited or blocked key does not touch its bucket.
	limited := !slices.ContainsFunc(o.Limits, func(limit string) bool { return !strings.ContainsAny(limit, "0123456789") })
	if limited && slices.ContainsFunc(buckets, func(b bucket) bool { return jsonapi.BannedFor(b.Result) > 0 }) {
		warnings = append(warnings, "the key stays banned until you reset its bucket")
	}
	return warnings
}

// limitsUnder returns the limits that an override's key has now, by plan.
func (a *api) limitsUnder(ctx context.Context, o fleet.Override) map[string]string {
	byPlan := map[string]string{}
	t, problem := a.overridden(ctx, o)
	if problem != nil {
		return byPlan
	}
	plans, _ := a.plansFor(t, "") // it refuses only a plan that is named
	if plans == nil {
		plans = append(t.Rule.Plans(), "")
	}
	for _, t.Plan = range plans {
		byPlan[jsonapi.PlanName(t.Rule, t.Plan)] = describeLimits(new(t.Charge(engine.Customer{}, 0)))
	}
	if texts := slices.Compact(slices.Sorted(maps.Values(byPlan))); len(texts) == 1 {
		return map[string]string{"": texts[0]}
	}
	return byPlan
}

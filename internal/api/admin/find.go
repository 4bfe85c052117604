package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/response"
)

// find reads the bucket of the named plan, or else of the client's own, or else the only one that exists, or else the rule's own.
func (a *api) find(ctx context.Context, name BucketName) (bucket, *Problem) {
	t, problem := a.target(ctx, name.Rule, name.Key)
	if problem != nil {
		return bucket{}, problem
	}
	found, problem := a.bucketsOf(ctx, t, name.Plan)
	if problem != nil {
		return bucket{}, problem
	} else if len(found) > 1 {
		return bucket{}, choosePlan("the key has several buckets", plansOf(found))
	}
	return found[0], nil
}

// bucketsOf returns one bucket, or several if the key has several and its plan is not known.
func (a *api) bucketsOf(ctx context.Context, t jsonapi.Target, plan string) ([]bucket, *Problem) {
	plans, problem := a.plansFor(ctx, &t, plan)
	if problem != nil {
		return nil, problem
	}
	all, problem := readAll(ctx, t, plans)
	if problem == nil && plan == "" && plans != nil && a.App.Current().Config.CallsBringKeys(t.Rule.Name) && !slices.ContainsFunc(all, bucket.isStored) {
		// A call of the JSON API or of Envoy names a plan of its own.
		if others, _ := readAll(ctx, t, nil); slices.ContainsFunc(others, bucket.isStored) {
			all = others
		}
	}
	if problem != nil {
		return nil, problem
	}
	limited := slices.DeleteFunc(slices.Clone(all), func(b bucket) bool { return b.budget.Unlimited || b.budget.Blocked })
	existing := lastUsedAmong(slices.DeleteFunc(slices.Clone(limited), func(b bucket) bool { return !b.state.Exists() }))
	switch {
	case len(existing) == 1 && len(all) > 1 && !t.Unseen:
		existing[0], problem = existing[0].reread(ctx)
		return existing, problem
	case len(existing) > 0:
		return existing, nil
	case len(limited) == 1:
		return limited, nil
	}
	shown := all[0]
	if banned := slices.IndexFunc(limited, bucket.isStored); banned >= 0 {
		shown = limited[banned]
	}
	shown.possible = plansOf(limited)
	return []bucket{shown}, nil
}

// readAll reads a key's bucket under each of some plans or, with none, under every plan.
func readAll(ctx context.Context, t jsonapi.Target, plans []string) ([]bucket, *Problem) {
	var budgets []engine.Budget
	for _, plan := range plans {
		if budget := t.Budget(plan); !slices.ContainsFunc(budgets, func(b engine.Budget) bool { return b.Plan == budget.Plan }) {
			budgets = append(budgets, budget)
		}
	}
	var err error
	if plans == nil {
		if budgets, err = t.Rule.Budgets(ctx, t.Key); err != nil {
			return nil, jsonapi.StoreProblem(err)
		}
	}
	all := make([]bucket, len(budgets))
	for i, budget := range budgets {
		budget = budget.For(t.Account)
		limiter := budget.Limiter
		if len(budgets) > 1 || t.Unseen {
			limiter = t.Rule.AsLastUsed(budget)
		}
		all[i] = bucket{Target: t, budget: budget}
		if all[i].state, err = limiter.Inspect(ctx, t.Key); err != nil {
			return nil, jsonapi.StoreProblem(err)
		}
	}
	return all, nil
}

// isStored reports whether the store holds the bucket, or a ban on its key.
func (b bucket) isStored() bool { return b.state.Exists() || jsonapi.BannedFor(&b.state) > 0 }

// reread returns the bucket as its own limits see it.
func (b bucket) reread(ctx context.Context) (bucket, *Problem) {
	var err error
	b.state, err = b.budget.Limiter.Inspect(ctx, b.Key)
	if err != nil {
		return bucket{}, jsonapi.StoreProblem(err)
	}
	return b, nil
}

// lastUsedAmong guesses a key's plan. All plans share its quota or its slots, which remember their last caller's capacity.
func lastUsedAmong(buckets []bucket) []bucket {
	var fitting []bucket
	oneRecord := len(buckets) > 0
	for _, b := range buckets {
		policy := b.budget.Limiter.Config().Policy
		fits, allShared := true, true
		for state := range b.state.Limits() {
			shared := state.Limit.Refill == sluice.Calendar || state.Limit.Refill == sluice.InFlight
			same := func(l sluice.Limit) bool { return l.Name == state.Limit.Name && l.Capacity == state.Limit.Tokens }
			fits, allShared = fits && (!shared || slices.ContainsFunc(policy.Limits(), same)), allShared && shared
		}
		oneRecord = oneRecord && allShared
		twin := func(other bucket) bool { return other.budget.Limiter.Config().Policy.String() == policy.String() }
		if fits && (!allShared || !slices.ContainsFunc(fitting, twin)) {
			fitting = append(fitting, b)
		}
	}
	switch {
	case fitting != nil:
		return fitting
	case oneRecord:
		// No plan has the stored capacity, so it must come from the client's own limits.
		return buckets[:1]
	}
	return buckets
}

func plansOf(buckets []bucket) (plans []string) {
	for i := range buckets {
		plans = append(plans, buckets[i].plan())
	}
	return plans
}

func choosePlan(why string, plans []string) *Problem {
	problem := response.Problemf(http.StatusConflict, "%s, so give its plan: one of %s", why, strings.Join(plans, ", "))
	problem.Plans = plans
	return problem
}

package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/top"
)

// BucketName says which bucket a call is about. Without a Plan it is whichever of the key's exists.
type BucketName struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	Plan string `json:"plan,omitempty"`
}

type creditRequest struct {
	Rule   string `json:"rule"`
	Key    string `json:"key"`
	Plan   string `json:"plan,omitempty"`
	Tokens int64  `json:"tokens"`
}

// Bucket is a bucket's state. If it does not exist, that is the state it would start with.
type Bucket struct {
	BucketName
	Exists    bool          `json:"exists"`
	Unlimited bool          `json:"unlimited,omitempty"`
	Remaining int64         `json:"remaining"`
	Limits    []BucketLimit `json:"limits"`
}

// BucketLimit is a bucket's balance under one limit. It is negative in debt.
type BucketLimit struct {
	Name         string `json:"name"`
	Capacity     int64  `json:"capacity"`
	Remaining    int64  `json:"remaining"`
	ResetAfterMS int64  `json:"reset_after_ms"`
}

// bucket is one of a key's buckets, as it was read.
type bucket struct {
	target
	budget engine.Budget
	state  sluice.Decision
	// possible is set if the key has no bucket yet, and could get any of these plans'.
	possible []string
}

func (a *api) inspect(c call) (any, *Problem) {
	query := c.URL.Query()
	b, problem := a.find(c.Context(), BucketName{query.Get("rule"), query.Get("key"), query.Get("plan")})
	if problem != nil {
		return nil, problem
	}
	return b.describe(), nil
}

func (a *api) reset(c call) (any, *Problem) {
	var name BucketName
	if problem := c.decode(&name); problem != nil {
		return nil, problem
	}
	b, problem := a.find(c.Context(), name)
	if problem != nil {
		return nil, problem
	}
	// With no bucket under any plan there is nothing to reset, and a guess would add one.
	if b.possible == nil {
		var err error
		if b.state, err = b.budget.Limiter.Reset(c.Context(), b.key); err != nil {
			return nil, storeProblem(err)
		}
	}
	a.audit(c, "bucket reset", b.target, "plan", b.plan())
	return b.describe(), nil
}

func (a *api) credit(c call) (any, *Problem) {
	var request creditRequest
	if problem := c.decode(&request); problem != nil {
		return nil, problem
	}
	if problem := checkTokens(request.Tokens); problem != nil {
		return nil, problem
	}
	b, problem := a.find(c.Context(), BucketName{request.Rule, request.Key, request.Plan})
	switch {
	case problem != nil:
		return nil, problem
	case b.possible != nil:
		return nil, choosePlan("the key has no bucket yet", b.possible)
	case b.budget.Unlimited:
		return nil, problemf(http.StatusConflict, "the key is unlimited, so it has no bucket to credit")
	}
	var err error
	if b.state, err = b.budget.Limiter.Credit(c.Context(), b.key, request.Tokens); err != nil {
		return nil, storeProblem(err)
	}
	a.audit(c, "bucket credited", b.target, "plan", b.plan(), "tokens", request.Tokens)
	return b.describe(), nil
}

// find reads the bucket of the named plan, or else the only one that exists, or else the rule's own.
func (a *api) find(ctx context.Context, name BucketName) (bucket, *Problem) {
	t, problem := findTarget(a.Gateway.Current(), name.Rule, name.Key)
	if problem != nil {
		return bucket{}, problem
	}
	budgets := t.rule.Budgets(t.key)
	if name.Plan != "" {
		budgets = []engine.Budget{t.rule.Budget(t.key, name.Plan)}
	}
	all := make([]bucket, len(budgets))
	for i, budget := range budgets {
		state, err := budget.Limiter.Inspect(ctx, t.key)
		if err != nil {
			return bucket{}, storeProblem(err)
		}
		all[i] = bucket{target: t, budget: budget, state: state}
	}
	limited := slices.DeleteFunc(slices.Clone(all), func(b bucket) bool { return b.budget.Unlimited })
	existing := slices.DeleteFunc(slices.Clone(limited), func(b bucket) bool { return !b.state.Exists() })
	switch {
	case len(existing) > 1:
		return bucket{}, choosePlan("the key has several buckets", plansOf(existing))
	case len(existing) == 1:
		return existing[0], nil
	case len(limited) == 1:
		return limited[0], nil
	default:
		all[0].possible = plansOf(limited)
		return all[0], nil
	}
}

func plansOf(buckets []bucket) (plans []string) {
	for i := range buckets {
		plans = append(plans, buckets[i].plan())
	}
	return plans
}

func choosePlan(why string, plans []string) *Problem {
	problem := problemf(http.StatusConflict, "%s, so give its plan: one of %s", why, strings.Join(plans, ", "))
	problem.Plans = plans
	return problem
}

func storeProblem(err error) *Problem {
	return problemf(http.StatusServiceUnavailable, "%s", strings.TrimPrefix(err.Error(), "sluice: "))
}

func (a *api) audit(c call, what string, t target, more ...any) {
	a.Logger.Info(what, append([]any{"rule", t.rule.Name, "key", top.Cut(t.key), "by", c.RemoteAddr}, more...)...)
}

func (b *bucket) plan() string { return planName(b.rule, b.budget.Plan) }

func (b *bucket) describe() Bucket {
	described := Bucket{
		BucketName: BucketName{b.rule.Name, b.key, b.plan()},
		Exists:     b.state.Exists(), Unlimited: b.budget.Unlimited, Remaining: b.state.Remaining(), Limits: []BucketLimit{},
	}
	for l := range b.state.Limits() {
		wait := l.ResetAfter.Milliseconds()
		if l.ResetAfter%time.Millisecond > 0 {
			wait++
		}
		described.Limits = append(described.Limits, BucketLimit{l.Limit.Name, l.Limit.Capacity, l.Remaining, wait})
	}
	return described
}

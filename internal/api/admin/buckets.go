package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/money"
	"github.com/sluice/sluice/internal/response"
)

// BucketName says which bucket a call is about. Without a Plan it is whichever of the key's exists.
type BucketName struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	Plan string `json:"plan,omitempty"`
}

// Amount is tokens or, in the unit of money, millionths of a dollar.
type Amount struct {
	Tokens int64  `json:"tokens"`
	Unit   string `json:"unit,omitempty"`
}

type creditRequest struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	Plan string `json:"plan,omitempty"`
	Amount
	// Limit names the limit that gets the tokens. The default is the longest quota, or else every rate.
	Limit string `json:"limit,omitempty"`
}

type resetRequest struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	Plan string `json:"plan,omitempty"`
	// RemoveCredit also removes the unspent credit of the key's quotas.
	RemoveCredit bool `json:"remove_credit,omitempty"`
}

// Bucket is a bucket's state. If it does not exist, that is the state it would start with.
type Bucket struct {
	BucketName
	// Unit is set if the rule is in money.
	Unit        string  `json:"unit,omitempty"`
	Exists      bool    `json:"exists"`
	Unlimited   bool    `json:"unlimited,omitempty"`
	Blocked     bool    `json:"blocked,omitempty"`
	BannedForMS int64   `json:"banned_for_ms,omitempty"`
	PausedForMS int64   `json:"paused_for_ms,omitempty"`
	Remaining   int64   `json:"remaining"`
	Limits      []Limit `json:"limits"`
	// Override is set if the key has a run-time override.
	Override *Override `json:"override,omitempty"`
	// Repeated says that an earlier call with the same Idempotency-Key has given the credit.
	Repeated bool `json:"repeated,omitempty"`
}

// Limit is a bucket's balance under one limit.
type Limit struct {
	jsonapi.Limit
	*Quota

	// floor returns the tokens that a request may not spend, if it leaves some percentage as headroom.
	floor func(percent int64) int64
}

// Quota is what a calendar limit has beside its balance.
type Quota struct {
	// Used includes what credit and overage have paid for in the running period. Credit is what is left of it.
	Used     int64     `json:"used"`
	Credit   int64     `json:"credit"`
	ResetsAt time.Time `json:"resets_at"`
	// Overage is a part of Used. OverageLeft is no part of the balance.
	Overage     int64 `json:"overage,omitempty"`
	OverageLeft int64 `json:"overage_left,omitempty"`
}

// bucket is one of a key's buckets, as it was read.
type bucket struct {
	engine.Charge
	// possible is set if the key has no bucket yet, and could get any of these plans'.
	possible []string
}

func (a *api) inspect(c jsonapi.Call) (any, *Problem) {
	query := c.URL.Query()
	if query.Get("rule") == app.EveryRoute {
		if blocks := a.blocksOf([]string{query.Get("key")}); blocks != nil {
			return blocks[0].Bucket, nil
		}
		return Bucket{BucketName: BucketName{Rule: app.EveryRoute, Key: query.Get("key")}, Unlimited: true, Limits: []Limit{}}, nil
	}
	b, problem := a.find(c.Context(), BucketName{query.Get("rule"), query.Get("key"), query.Get("plan")})
	if problem != nil {
		return nil, problem
	}
	return a.describe(&b), nil
}

func (a *api) reset(c jsonapi.Call) (any, *Problem) {
	var request resetRequest
	if problem := c.Decode(&request); problem != nil {
		return nil, problem
	}
	b, problem := a.find(c.Context(), BucketName{request.Rule, request.Key, request.Plan})
	if problem != nil {
		return nil, problem
	}
	if request.RemoveCredit && (b.Budget.Unlimited || b.Budget.Blocked) {
		return nil, response.Problemf(http.StatusConflict, "the key is %s, so its credit is out of reach until that ends", sluice.Policy(b.Budget.Policy))
	}
	// Finish the change even if the operator hangs up, so that it is not left half applied.
	ctx := context.WithoutCancel(c.Context())
	var err error
	// With no bucket under any plan there is nothing to reset, and a guess would add one. But a ban can
	// outlast its bucket.
	if request.RemoveCredit || b.possible != nil && b.isStored() {
		err = b.Apply(ctx, meter.Op{Verb: meter.Delete}, nil)
	}
	if err == nil && b.possible == nil {
		err = b.Apply(ctx, meter.Op{Verb: meter.Reset}, nil)
	}
	if err != nil {
		return nil, jsonapi.StoreProblem(err)
	}
	a.audit(c, "bucket reset", b.Rule, b.Key, "plan", b.plan(), "remove_credit", request.RemoveCredit)
	return a.describe(&b), nil
}

func (a *api) credit(c jsonapi.Call) (any, *Problem) {
	var request creditRequest
	if problem := c.Decode(&request); problem != nil {
		return nil, problem
	}
	if problem := jsonapi.CheckTokens("tokens", request.Tokens); problem != nil {
		return nil, problem
	}
	b, problem := a.find(c.Context(), BucketName{request.Rule, request.Key, request.Plan})
	if problem == nil {
		problem = cmp.Or(jsonapi.CheckUnit(b.Rule, request.Unit), refuseNetwork(a.App.Current(), b.Rule.Name, b.Key))
	}
	switch {
	case problem != nil:
		return nil, problem
	case b.Rule.InFlight:
		return nil, hasNoTokens()
	case b.possible != nil:
		return nil, choosePlan("the key has no bucket yet", b.possible)
	case b.Budget.Unlimited || b.Budget.Blocked:
		return nil, response.Problemf(http.StatusConflict, "the key is %s, so it has no bucket to credit", sluice.Policy(b.Budget.Policy))
	}
	op, found := b.Budget.CreditOp(request.Tokens, request.Limit)
	if !found {
		var names []string
		for _, l := range b.Budget.Policy.Limits() {
			names = append(names, l.Name)
		}
		return nil, response.Problemf(http.StatusBadRequest, "the key has no limit named %.64q; give one of %s", request.Limit, strings.Join(names, ", "))
	}
	once, problem := c.Once(a.App.Current(), engine.Credits, fmt.Sprintf("%q %q %d %q", b.Rule.StoredName(), b.Key, request.Tokens, strings.ToLower(request.Limit)))
	if problem != nil {
		return nil, problem
	}
	if err := b.Apply(context.WithoutCancel(c.Context()), op, once); err == nil {
		a.audit(c, "bucket credited", b.Rule, b.Key, "plan", b.plan(), "tokens", money.Show(request.Tokens, b.Rule.Money), "limit", request.Limit)
	} else if !b.Repeated {
		return nil, jsonapi.StoreProblem(err)
	}
	repeated := b.Repeated
	// The credit has only read the key's other records. If this fails, it has still been given.
	if again := b; again.Read(c.Context()) == nil {
		b = again
	}
	described := a.describe(&b)
	described.Repeated = repeated
	return described, nil
}

func hasNoTokens() *Problem {
	return response.Problemf(http.StatusConflict, "the rule limits requests in flight, so it has no tokens to add; give the key an override")
}

func (a *api) audit(c jsonapi.Call, what string, rule *engine.Rule, key string, more ...any) {
	a.App.Logger.Info(what, append([]any{"rule", rule.Name, "key", a.App.Logged(key), "by", c.RemoteAddr}, more...)...)
}

func (b *bucket) plan() string { return jsonapi.PlanName(b.Rule, b.Budget.Plan) }

func (a *api) describe(b *bucket) Bucket {
	described := Bucket{
		BucketName: BucketName{b.Rule.Name, b.Key, b.plan()}, Unit: money.UnitOf(b.Rule.Money),
		Exists: b.Result.Exists(), Unlimited: b.Budget.Unlimited, Remaining: b.Result.Left(), Limits: []Limit{},
		Blocked: b.Budget.Blocked, BannedForMS: jsonapi.BannedFor(b.Result), PausedForMS: jsonapi.Milliseconds(b.Result.PausedFor()),
	}
	for l := range b.Result.Spendable {
		limit := Limit{Limit: jsonapi.LimitOf(&l), floor: l.Limit.Floor}
		if l.Limit.Calendar != nil {
			limit.Quota = &Quota{l.Used, l.Credit, l.ResetsAt(time.Now()), l.Overage, l.OverageLeft}
		}
		described.Limits = append(described.Limits, limit)
	}
	if o, found := a.App.Override(b.Rule.Name, b.Key); found {
		described.Override = new(describeOverride(o))
	}
	return described
}

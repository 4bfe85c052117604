package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/fair"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/store/remote"
)

const (
	// DefaultMaxWaiting bounds the requests that are held under MaxWait at once.
	DefaultMaxWaiting = 10_000
	// usualRules sizes the slices that stay off the heap.
	usualRules = 4
)

// Outcome is what became of a request.
type Outcome string

// The outcomes.
const (
	Allowed     Outcome = "allowed"
	Limited     Outcome = "limited"
	Blocked     Outcome = "blocked"
	MissingKey  Outcome = "missing_key"
	Unavailable Outcome = "unavailable"
	Invalid     Outcome = "invalid"
	// Abandoned is a request whose client left before it was admitted.
	Abandoned Outcome = "abandoned"
)

// Verdict is the final outcome of a request.
type Verdict struct {
	Outcome Outcome
	// Rule is the one that refused the request, if any, and Key is its key as operators see it.
	Rule, Key string
	// Elapsed is the time that the take-all took, or 0 if there was none or it waited for slots.
	Elapsed time.Duration
}

// Observer counts what the engine decides. It must be quick, and safe for concurrent use.
type Observer interface {
	// ObserveRequest is called once for each request.
	ObserveRequest(Verdict)
	// ObserveRule is called for each rule that admitted or refused a request, with
	// the charge's Result set. For a shadow rule, the request may have ended by then.
	ObserveRule(*Charge)
	// ObserveUsage is called once for each admitted request, when it has ended. Its charges have their
	// Settled costs, those of unlimited keys too.
	ObserveUsage([]Charge)
}

// Engine holds what requests share, and outlives any one set of rules. The zero
// Engine is ready to use.
type Engine struct {
	// Logger, if set, gets a line for each ban. A front end that passes requests on needs one.
	Logger *slog.Logger
	// Simulation is set if the store's clock is not the real one.
	Simulation Simulation

	places      fair.Pool[string]
	waiting     atomic.Int64
	banLines    memory.Single
	unconfirmed unconfirmed
}

// Waiting returns the number of requests that are being held.
func (e *Engine) Waiting() int64 { return e.waiting.Load() }

// Request is a request as the engine sees it.
type Request struct {
	// Charges are in the order of the rules. The engine fills in their results.
	Charges []Charge
	// MaxWaiting bounds the requests that may wait at once, and Client says whose share of it this request
	// uses. Both matter only for rules that wait or adapt.
	Client     string
	MaxWaiting int64
	// Observer may be nil.
	Observer Observer
	// Permit, if set, holds the request's slots in place of this replica.
	Permit Permit
	// KeepsSlots says that the slots of an admitted request outlast Done, as a Permit's do.
	KeepsSlots bool
	// Once may be nil. If it shows a repeat, the Admission has an Err of core's and nothing else.
	Once *Once
}

// Admission is one request's life under its rules. It is for one goroutine.
type Admission struct {
	Request
	// Results are those of the enforced charges, as they were taken.
	Results core.Results
	// Verdict has no Outcome while the request has yet to wait.
	Verdict Verdict
	// Refuser is the charge with the longest wait, if the request was refused.
	Refuser *Charge
	// Err is why there are no Results: the request ended, or the store has closed.
	Err error
	// HoldsSlots reports that the request is under an in-flight limit.
	HoldsSlots bool

	engine *Engine
	// retaken holds the slots of a request that has waited for tokens.
	retaken core.Results
	// hasPlace is set while the request counts towards MaxWaiting.
	hasPlace bool
}

// Admit takes all the enforced charges or none, and starts the shadow ones. The
// caller defers Done, and goes ahead only if Wait says so.
func (e *Engine) Admit(ctx context.Context, request Request) (a Admission) {
	a.Request, a.engine = request, e
	if a.Permit.ID != 0 {
		a.usePermit()
	}
	enforced := enforcedAmong(make([]*Charge, 0, usualRules), a.Charges)
	for i := range a.Charges {
		a.Charges[i].openBill(meter.Op{Verb: meter.Take})
	}
	if a.Once != nil {
		a.Once.Permit = a.Permit.ID
		a.take(ctx, guarded(a.Charges))
	} else if len(enforced) > 0 {
		a.take(ctx, enforced)
	}
	if a.Once != nil && isRepeat(a.Err) {
		a.leavePlace()
		// On Redis Cluster, it may have taken from a quota and given that back.
		return Admission{Request: Request{Charges: a.Charges}, Err: a.Err}
	} else if a.Err != nil {
		a.conclude(outcomeOfError(ctx))
		return a
	}
	a.startShadows()
	switch {
	case !a.Results.Allowed():
		a.refuse(enforced)
	case a.Results.Delay() == 0:
		a.conclude(Allowed)
	}
	return a
}

// Screen checks whether Admit would refuse a request, and spends nothing. It lets a request be refused
// before its body is read, when its real costs can only be higher than those given. The Admission is zero
// unless the request is refused. With preview, the refusal is only that of Preview.
func (e *Engine) Screen(ctx context.Context, request Request, preview bool) (a Admission, refused bool) {
	if preview {
		charges := slices.Clone(request.Charges)
		for i := range charges {
			charges[i].Leave = 0
		}
		a = e.Preview(ctx, charges)
		return a, a.Refuser != nil
	}
	enforced := enforcedAmong(nil, request.Charges)
	if len(enforced) == 0 {
		return a, false
	}
	start := time.Now()
	results, err := step{op: meter.Op{Verb: meter.Screen}, mayWait: true}.run(ctx, enforced...)
	if err != nil || results.Allowed() {
		for _, c := range enforced {
			c.Result = nil
		}
		return a, false
	}
	a = Admission{Request: request, Results: results, Verdict: Verdict{Elapsed: time.Since(start)}, engine: e}
	a.startShadows()
	a.refuse(enforced)
	return a, true
}

func (a *Admission) startShadows() {
	for i := range a.Charges {
		c := &a.Charges[i]
		a.HoldsSlots = a.HoldsSlots || c.HoldsSlots()
		if c.shadowed() {
			c.startShadow(a.engine, a.Observer)
		}
	}
}

func (a *Admission) take(ctx context.Context, enforced []*Charge) {
	// If too many requests are waiting already, this one is decided as if its rules had no MaxWait.
	if slices.ContainsFunc(enforced, func(c *Charge) bool { return c.Rule.MaxWait > 0 }) {
		a.hasPlace = a.engine.places.Acquire(a.Client, 1, a.MaxWaiting)
	}
	// But under share_by it may wait in the place of another tenant's request, which then frees its own.
	crowded := !a.hasPlace && slices.ContainsFunc(enforced, func(c *Charge) bool { return c.Tenant != nil })
	if crowded {
		a.hasPlace = true
		a.engine.places.Overdraw(a.Client, 1)
	}
	taking := step{op: meter.Op{Verb: meter.Take}, mayWait: a.hasPlace, crowded: crowded, simulation: a.engine.Simulation, once: a.Once}
	var waited *bool
	if a.hasPlace {
		waited = new(bool)
		taking.waiting = a.engine.countWait(waited)
	}
	start := time.Now()
	a.Results, a.Err = taking.run(ctx, enforced...)
	if a.Err == nil && (waited == nil || !*waited) {
		a.Verdict.Elapsed = time.Since(start)
	} else if a.Err == nil {
		for _, c := range enforced {
			if c.Rule.MaxWait > 0 && (c.HoldsSlots() || c.Leave > 0) {
				c.Queued = time.Since(start)
			}
		}
	}
}

func outcomeOfError(ctx context.Context) Outcome {
	if ctx.Err() != nil {
		return Abandoned
	}
	return Unavailable
}

func (a *Admission) refuse(enforced []*Charge) { a.conclude(a.findRefuser(enforced)) }

func (a *Admission) findRefuser(enforced []*Charge) Outcome {
	a.Refuser = enforced[0]
	for _, c := range enforced {
		if c.Result.RetryAfter() > a.Refuser.Result.RetryAfter() {
			a.Refuser = c
		}
	}
	a.Verdict.Rule, a.Verdict.Key = a.Refuser.Rule.Name, a.Refuser.ShownKey
	switch {
	case a.Refuser.Budget.Blocked:
		return Blocked
	case a.Results.Unavailable():
		return Unavailable
	default:
		return Limited
	}
}

// Done reports the usage of an admitted request, and releases its slots. A request that has no outcome yet
// is reported as abandoned. Done does nothing to the zero Admission.
func (a *Admission) Done() {
	if a.engine != nil && a.Verdict.Outcome == "" {
		a.conclude(Abandoned)
	}
	admitted := a.Verdict.Outcome == Allowed
	if admitted && a.Observer != nil {
		a.Observer.ObserveUsage(a.Charges)
	}
	a.closeBills(admitted)
	switch {
	case admitted && (a.KeepsSlots || a.Permit.ID != 0):
	case a.Permit.ID != 0 && (a.Err != nil || remote.MayHaveRun(a.Results.Cause())):
		a.abandonPermit()
	default:
		a.Release()
	}
}

func (a *Admission) closeBills(admitted bool) {
	if a.Once != nil && admitted && a.Once.Unconfirmed {
		a.Once.confirm(meter.Op{Verb: meter.Inspect}, a.Charges, true)
		return
	} else if a.Once != nil && !admitted && a.Once.Marked {
		a.Once.forget(a.Charges)
	}
	for i := range a.Charges {
		a.Charges[i].closeBill(admitted)
	}
}

func (a *Admission) leavePlace() {
	if a.hasPlace {
		a.hasPlace = false
		a.engine.places.Release(a.Client, 1)
	}
}

// conclude reports the outcome as soon as it is known, since a response can last for hours.
func (a *Admission) conclude(outcome Outcome) {
	a.Verdict.Outcome = outcome
	a.leavePlace()
	for i := range a.Charges {
		// A rule that would have admitted a refused request has spent nothing, and says nothing.
		if c := &a.Charges[i]; c.Enforced() && !c.Rule.BuiltIn && c.Result != nil && (outcome == Allowed || !c.Result.Allowed()) {
			a.engine.report(c, a.Observer)
		}
	}
	if a.Observer != nil {
		a.Observer.ObserveRequest(a.Verdict)
	}
}

// mayLogBan bounds the lines, under all rules together, that clients can cause by getting many keys banned.
func (e *Engine) mayLogBan() bool {
	return e.banLines.TakeOne(hundredASecond, meter.Instant{Micros: time.Now().UnixMicro()})
}

var hundredASecond = meter.NewPolicy([]meter.Limit{{Kind: meter.Greedy, Capacity: 100, Tokens: 100, Initial: 100, Period: time.Second.Microseconds()}}, meter.Terms{})

// report tells the log and an observer, which may be nil, of a rule's decision.
func (e *Engine) report(c *Charge, observer Observer) {
	if left, began := c.Result.Ban(); began && e.Logger != nil && e.mayLogBan() {
		e.Logger.Warn("key banned", "rule", c.Rule.Name, "key", fmt.Sprintf("%.200s", c.Budget.Settings.Store.Conceal(c.Key)), "for", durations.Format(left), "shadow", c.Rule.Shadow)
	}
	if observer != nil {
		observer.ObserveRule(c)
	}
}

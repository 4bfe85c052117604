// Package core is the machine under both the public library and the engine.
//
// A Policy compiles once to a Budget, which is a flat list of records. A Claim is an operation on one key's
// records under a budget. Do runs any number of claims as one step, and decides without the store if that
// fails. Results then answer every question about them, and settle, withdraw or release what they took.
//
// The types Policy, Store and Decision have no exported fields, because the public types of the same names
// are defined by them. Sluice's own packages convert between the two.
package core

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
)

// usualRecords sizes the slices that stay off the heap.
const usualRecords = 4

// Claim is an operation on one key's records.
type Claim struct {
	Budget *Budget
	Key    string
	Op     meter.Op
	// Witness, if set, is for the records of the quotas. It also covers each later settlement.
	Witness *claim.Witness
	// Tenant, if set, has the claim wait for slots by its tenant's share, and not only by its arrival.
	Tenant *Tenant
}

// Options are what a caller may know beside its claims.
type Options struct {
	// Failure is set if the store has just failed the same request. OnStoreError
	// then decides, and the store is not asked again.
	Failure error
	// Waiting, if set, is called when the claims begin to wait for slots, and its result when that ends.
	Waiting func() (done func())
	// Crowded says that too many callers wait already. A claim can then wait only in the place of another tenant's.
	Crowded bool
	// Pass, if set, stands in for waiting in a line. It returns the time that has passed, which may be less than it is given.
	Pass func(longest time.Duration) time.Duration
	// Uptime, if the caller has just read the store's, spares a reading of the clock.
	Uptime time.Duration
	// Once, if set, makes the step safe to repeat.
	Once *Once
}

// Do runs one claim, for a caller who has just read the store's Uptime. A claim that holds no slots
// skips the steps for queues and take-alls.
func (b *Budget) Do(ctx context.Context, key string, op meter.Op, result *[1]Result, uptime time.Duration) (err error) {
	if !b.neverQueues || op.Verb == meter.Credit {
		return Do(ctx, []Claim{{Budget: b, Key: key, Op: op}}, result[:], Options{Uptime: uptime})
	}
	if err := b.check(ctx, op); err != nil {
		return err
	}
	r, store := &result[0], b.Settings.Store
	r.budget = b
	records, now := r.makeRecords(len(b.profiles)), store.clock.At(uptime)
	for i, profile := range b.profiles {
		record := &records[i]
		record.Profile, record.Key, record.Op, record.Now = profile, key, op, now
	}
	if store.memory == nil || store.remote != nil {
		err = store.run(ctx, records, nil, nil, uptime)
	} else if err = store.memory.DoAll(records); err != nil {
		err = &remote.Failure{Cause: err}
	}
	if err != nil {
		*r = Result{}
		if err = decideInStore(ctx, []Claim{{Budget: b, Key: key, Op: op}}, result[:], Options{Failure: err}); err != nil {
			*r = Result{}
			return err
		}
	} else if r.gather(); r.verdict.OK && r.verdict.Wait > 0 {
		r.noteHold()
	}
	if !r.verdict.OK {
		Results(result[:]).countOffences(ctx)
	}
	return nil
}

// Do runs claims of one verb as one step: all take effect or none does. Claims on one record add up, under
// the first one's policy. It fills in a zero result for each claim, and leaves them zero after an error.
func Do(ctx context.Context, claims []Claim, results Results, o Options) (err error) {
	waits, shared := false, false
	for i := range claims {
		c, first := &claims[i], &claims[0].Budget.Settings
		if c.Budget.Settings.Store.remote != first.Store.remote {
			return fmt.Errorf("sluice: limiters %q and %q use different stores, and only memory stores can be mixed in a take-all",
				first.Name, c.Budget.Settings.Name)
		}
		if err := c.Budget.check(ctx, c.Op); err != nil {
			return err
		}
		waits, shared = waits || c.Op.Verb == meter.Take && c.queues(), shared || c.Tenant != nil
	}
	if waits {
		err = takeInTurn(ctx, claims, results, o)
	} else {
		err = decide(ctx, claims, results, o)
	}
	switch {
	case err != nil:
		clear(results)
	case !results.Allowed():
		results.countOffences(ctx)
	case shared && !waits:
		startShares(claims, results)
	}
	return err
}

func (b *Budget) check(ctx context.Context, op meter.Op) error {
	least := int64(0)
	if op.Verb.Has(meter.NeedsTokens) {
		least = 1
	}
	switch {
	case op.N < least || op.N > meter.MaxTokens:
		return fmt.Errorf("sluice: cost must be from %d to 10^15, not %d", least, op.N)
	case op.Leaves() < 0 || op.Leaves() > 99:
		return fmt.Errorf("sluice: a claim can leave from 0 to 99 percent, not %d", op.Leaves())
	case op.Time < 0:
		return fmt.Errorf("sluice: a wait or a pause cannot be negative, as %s is", Duration(op.Time))
	}
	return b.Settings.Store.usable(ctx)
}

// decide is one try at some claims.
func decide(ctx context.Context, claims []Claim, results Results, o Options) error {
	for i := range claims {
		if claims[i].Budget.adaptive != nil && claims[i].Op.Verb == meter.Take {
			return decideAtGates(ctx, claims, results, o)
		}
	}
	return decideInStore(ctx, claims, results, o)
}

func decideInStore(ctx context.Context, claims []Claim, results Results, o Options) error {
	blocked := false
	for i := range claims {
		blocked = blocked || claims[i].Budget.Policy.blocked
	}
	for i := range claims {
		results[i].prepare(&claims[i], blocked)
	}
	err := o.Failure
	if o.Once != nil && (!blocked || !claims[0].Op.Verb.Has(meter.Waits)) {
		return o.Once.decide(ctx, results, claims[0].Op.Verb, err)
	} else if err == nil {
		err = results.run(ctx, o.Uptime)
	}
	if err != nil {
		if !remote.IsFailure(err) || !claims[0].Op.Verb.Has(meter.FallsBack) {
			return err
		}
		results.degrade(err)
	}
	results.conclude()
	return nil
}

// prepare lists the records of a claim. Beside one that is blocked, no claim has any.
func (r *Result) prepare(c *Claim, besideBlocked bool) {
	b, profiles := c.Budget, c.Budget.profiles
	r.budget, r.verdict = b, meter.Result{OK: true}
	switch {
	case b.Policy.blocked && c.Op.Verb.Has(meter.Refusable|meter.Waits|meter.Regardless):
		r.verdict = meter.Result{Wait: meter.Never}
	case c.Op.Verb == meter.TakeUpTo:
		// If no record decides, the caller still does as much work as Taken says.
		r.verdict.Taken = c.Op.N
	case c.Op.Verb == meter.Screen && c.queues() && b.Policy.InFlight() && b.adaptive == nil:
		// The request may wait for these slots, so a lack of them is no reason to refuse it early.
		profiles = profiles[1:]
	}
	if besideBlocked {
		return
	}
	records := r.makeRecords(len(profiles))
	for i, profile := range profiles {
		record := &records[i]
		record.Profile, record.Key, record.Op = profile, c.Key, c.Op
		if c.Op.Verb == meter.Credit && c.Op.Time > 0 {
			record.Op = b.aim(c.Op, profile)
		} else if c.Op.Paid > 0 && c.Op.Verb == meter.Take && c.queues() {
			record.Op.Time = 0
		}
	}
	if b.grant != "" {
		records[0].Key = b.grant
	} else if c.Witness != nil && b.quota != nil {
		r.quota().Witness = c.Witness
		c.Witness.AttendShorter(records)
	}
}

// run is the one route to a store. It sends the records of some results as one step, and gives each its
// outcome. After an error the records are as they were.
func (rs Results) run(ctx context.Context, uptime time.Duration) error {
	if len(rs) == 1 {
		return rs[0].store().run(ctx, rs[0].records(), nil, rs.Cause(), uptime)
	}
	merged, homes := make([]claim.Claim, 0, usualRecords), make([]*Store, 0, usualRecords)
	places := make([]int, 0, usualRecords)
	for r, c := range rs.all {
		twin := 0
		for twin < len(merged) && (merged[twin].Key != c.Key || merged[twin].Profile.Name != c.Profile.Name || homes[twin] != r.store()) {
			twin++
		}
		if places = append(places, twin); twin == len(merged) {
			merged, homes = append(merged, *c), append(homes, r.store())
		} else {
			op := &merged[twin].Op
			op.N, op.Time = min(op.N+c.Op.N, meter.MaxBalance+1), min(op.Time, c.Op.Time)
			if c.Op.Leaves() > op.Leaves() {
				*op = op.Leaving(c.Op.Leaves())
			}
		}
	}
	if err := rs[0].store().run(ctx, merged, homes, rs.Cause(), 0); err != nil {
		return err
	}
	for _, c := range rs.all {
		whole, cost := &merged[places[0]], c.Op.N
		*c, places = *whole, places[1:]
		c.Result.Taken = min(c.Result.Taken, cost)
		whole.Result.Taken -= c.Result.Taken
	}
	return nil
}

// conclude gives each result the verdict of its records, and notes what it must wait for or give back.
func (rs Results) conclude() {
	delayed := false
	for i := range rs {
		rs[i].gather()
		delayed = delayed || rs[i].verdict.OK && rs[i].verdict.Wait > 0
	}
	for i := range rs {
		if r := &rs[i]; r.verdict.OK && (delayed || r.holdsSlots()) {
			r.noteHold()
		}
	}
}

func (r *Result) gather() {
	records := r.records()
	if len(records) == 0 {
		return
	}
	r.verdict, r.exists = records[0].Result, records[0].Exists && !isBan(records[0].Profile)
	for i := 1; i < len(records); i++ {
		c := &records[i]
		r.verdict.OK, r.verdict.Wait = r.verdict.OK && c.Result.OK, max(r.verdict.Wait, c.Result.Wait)
		r.exists = r.exists || c.Exists && !isBan(c.Profile)
	}
}

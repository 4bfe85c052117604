package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// hashSlotGroup is the claims of a call that can be one atomic step.
type hashSlotGroup struct {
	slot    int
	indexes []int
	claims  []claim.Claim
}

// longestQuota returns the period of the group's, or 0.
func (g hashSlotGroup) longestQuota() (period int64) {
	for i := range g.claims {
		if l := &g.claims[i].Profile.Policy.Limits[0]; l.Calendar != nil {
			period = max(period, l.Period)
		}
	}
	return period
}

func (r *Remote) hasHashSlots() bool {
	return r.partitioner != nil || r.slotter != nil && r.slotter.HasHashSlots()
}

func (r *Remote) hashSlot(key string) int {
	if r.slotter != nil {
		return r.slotter.HashSlot(key)
	}
	_, slot := r.partitioner.Partition(key)
	return slot
}

// doMarked runs claims whose last is a marker. Where they take several steps, each step that can stand alone has a
// copy of it. One more, whose slot follows from its key alone, shows a key that comes again with other claims.
func (r *Remote) doMarked(ctx context.Context, claims []claim.Claim) error {
	last := len(claims) - 1
	if last == 0 || !r.hasHashSlots() {
		if err := r.send(ctx, claims, r.longestWait()); !errors.Is(err, ErrSpansHashSlots) {
			return r.count(err)
		}
	}
	marker := &claims[last]
	index := []claim.Claim{{Profile: marker.Profile, Key: marker.Key + "~", Op: marker.Op}}
	if err := r.send(ctx, index, r.longestWait()); err != nil {
		return r.count(err)
	} else if found := index[0].Bucket.Marked().N; found != 0 && found != marker.Op.N {
		marker.Outcome = index[0].Outcome
		return nil
	}
	// The last step says which try has run, so it must have the quota that is billed.
	groups := r.groupByHashSlot(claims[:last])
	slices.SortStableFunc(groups, func(a, b hashSlotGroup) int { return cmp.Compare(a.longestQuota(), b.longestQuota()) })
	for i := range groups {
		// A take gives back its earlier steps if its last is refused.
		if g := &groups[i]; i == len(groups)-1 || !claims[0].Op.Verb.Has(meter.Refusable) {
			g.indexes, g.claims = append(g.indexes, last), append(g.claims, *marker)
		}
	}
	return r.count(r.doInSteps(ctx, claims, groups, r.longestWait()))
}

// doInSteps runs claims one slot at a time.
func (r *Remote) doInSteps(ctx context.Context, claims []claim.Claim, groups []hashSlotGroup, patience time.Duration) (err error) {
	deadline := time.Now().Add(patience)
	send := func(ctx context.Context, g hashSlotGroup) error { return r.send(ctx, g.claims, time.Until(deadline)) }
	switch verb := claims[0].Op.Verb; {
	case verb.Has(meter.Refusable):
		err = r.takeInSteps(ctx, groups, send)
	case verb == meter.Withdraw:
		// A client's own tokens come back only after those that it shares with others.
		for _, g := range slices.Backward(groups) {
			err = send(ctx, g)
			if err != nil || !claim.Allowed(g.claims) {
				break
			}
		}
	default:
		err = sendEach(ctx, groups, send)
	}
	for _, g := range groups {
		for i, index := range g.indexes {
			claims[index].Outcome = g.claims[i].Outcome
		}
	}
	return err
}

// sendEach runs claims that nothing refuses. Its error tells which of them took effect before it.
func sendEach(ctx context.Context, groups []hashSlotGroup, send func(context.Context, hashSlotGroup) error) (err error) {
	var done []string
	for _, g := range groups {
		if err != nil && !g.claims[0].Durable() {
			break
		}
		if failure := send(ctx, g); failure != nil {
			err = failure
			continue
		}
		for i := range g.claims {
			done = append(done, g.claims[i].Profile.StoredKey(g.claims[i].Key))
		}
	}
	if IsFailure(err) && done != nil {
		return failedCall{err, done, &fate{known: true, taken: true}}
	}
	return err
}

// takeInSteps gives back what it has taken if a later slot refuses or fails.
func (r *Remote) takeInSteps(ctx context.Context, groups []hashSlotGroup, send func(context.Context, hashSlotGroup) error) (err error) {
	taken := 0
	for ; taken < len(groups); taken++ {
		err = send(ctx, groups[taken])
		if err != nil || !claim.Allowed(groups[taken].claims) {
			break
		}
		// A caller who left now would get these tokens back, while the next slot charged its own.
		ctx = context.WithoutCancel(ctx)
	}
	if taken == len(groups) {
		r.agreeAfterSteps(ctx, groups)
		return nil
	}
	// After a refusal the rest is only read, for the longest wait.
	reading := err == nil
	for _, g := range groups[taken+1:] {
		for i := range g.claims {
			g.claims[i].Op.Verb = meter.Peek
			g.claims[i].Outcome = claim.Outcome{Result: meter.Result{OK: true}}
		}
		reading = reading && send(ctx, g) == nil
	}
	for _, g := range groups[:taken] {
		for i := range g.claims {
			if c := &g.claims[i]; !r.giveBack(ctx, c, c.Result.Taken) && err != nil {
				err = failedCall{err, []string{c.Profile.StoredKey(c.Key)}, &fate{}}
			}
		}
	}
	return err
}

// agreeAfterSteps does for claims that were all allowed what one atomic step would
// have. A wait that outlasts a quota's period cannot be moved to the next, so it is refused.
func (r *Remote) agreeAfterSteps(ctx context.Context, groups []hashSlotGroup) {
	var all []*claim.Claim
	least, longest := int64(meter.MaxBalance), int64(0)
	for _, g := range groups {
		taken, wait := claim.Agreed(g.claims)
		least, longest = min(least, taken), max(longest, wait)
		for i := range g.claims {
			all = append(all, &g.claims[i])
		}
	}
	outlasted := slices.IndexFunc(all, func(c *claim.Claim) bool {
		_, until := c.Bucket.Payment(c.Op, c.Result, c.Result.Taken, c.Now)
		return longest > 0 && until != meter.Never && longest >= until-c.Now.Micros
	})
	for _, c := range all {
		switch {
		case outlasted >= 0:
			r.giveBack(ctx, c, c.Result.Taken)
		case c.Op.Verb == meter.TakeUpTo:
			r.giveBack(ctx, c, c.Result.Taken-least)
		case c.Is(meter.Logged) && c.Result.Wait < longest:
			r.logLater(ctx, c, longest)
		}
	}
	if outlasted >= 0 {
		all[outlasted].Result = meter.Result{Wait: longest}
	}
}

// logLater moves a take in a window to the end of a longer wait, which is when its caller acts.
func (r *Remote) logLater(ctx context.Context, c *claim.Claim, wait int64) {
	n := c.Result.Taken
	again := []claim.Claim{{Profile: c.Profile, Key: c.Key, Op: meter.Op{Verb: meter.Surcharge, N: n, Paid: c.Now.Micros + wait}}}
	if r.send(ctx, again, r.longestWait()) == nil {
		r.giveBack(ctx, c, n)
		c.Result = meter.Result{OK: true, Taken: n, Wait: max(0, again[0].Op.Paid-c.Now.Micros)}
	}
}

// groupByHashSlot splits claims in one fixed order, with the buckets that many
// callers share last: they are then seldom charged only to be refunded.
func (r *Remote) groupByHashSlot(claims []claim.Claim) []hashSlotGroup {
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &claims[i], &claims[j]
		return cmp.Or(cmp.Compare(breadth(a), breadth(b)), cmp.Compare(a.Profile.Name, b.Profile.Name), cmp.Compare(a.Key, b.Key))
	})
	var groups []hashSlotGroup
	for _, i := range order {
		slot := r.hashSlot(claims[i].Profile.StoredKey(claims[i].Key))
		n := slices.IndexFunc(groups, func(g hashSlotGroup) bool { return g.slot == slot })
		if n < 0 {
			n, groups = len(groups), append(groups, hashSlotGroup{slot: slot})
		}
		groups[n].indexes, groups[n].claims = append(groups[n].indexes, i), append(groups[n].claims, claims[i])
	}
	return groups
}

// breadth guesses how widely a bucket is shared. The widest is a Common one, or
// one with no key. Among the rest, the larger is the wider.
func breadth(c *claim.Claim) int64 {
	if c.Profile.Common || c.Key == "" {
		return meter.MaxTokens + 1
	}
	return c.Profile.Policy.Capacity()
}

// giveBack undoes n tokens of a take. If the store fails meanwhile they may stay
// spent, which errs on the side of the limit. It reports whether they are sure to come back.
func (r *Remote) giveBack(ctx context.Context, c *claim.Claim, n int64) bool {
	c.Result.Taken -= n
	if n == 0 || !c.Is(meter.Balanced) {
		return true
	}
	undo := []claim.Claim{{Profile: c.Profile, Key: c.Key, Op: meter.Op{Verb: meter.Rebate, N: n, Paid: c.PaidAt(n)}, Witness: c.Witness}}
	if restore, before := (meter.Op{Verb: meter.Restore, N: n}), c.Bucket; c.Is(meter.Rate) {
		if before.Apply(restore, c.Now); before.HoldsCredit() {
			undo[0].Op = restore
		}
	}
	r.noteRelease(undo)
	err := r.send(ctx, undo, r.longestWait())
	if err == nil && undo[0].Exists {
		c.Bucket, c.Now = undo[0].Bucket, undo[0].Now
	}
	return err == nil || undo[0].Durable() && !MayHaveRun(err)
}

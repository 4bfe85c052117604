package driver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/meter"
)

// slotGroup is the claims of a take-all that can be one atomic step.
type slotGroup struct {
	slot    int
	indexes []int
	claims  []Claim
}

// doAcrossSlots runs a take-all one slot at a time, and gives back what it took
// if a later slot refuses or fails.
func (r *Remote) doAcrossSlots(ctx context.Context, claims []Claim, timeout time.Duration) (err error) {
	groups := r.groupBySlot(claims)
	deadline := time.Now().Add(timeout)
	taken, refused := 0, false
	for _, g := range groups {
		if refused {
			// The rest is only read, for the longest wait.
			for i := range g.claims {
				g.claims[i].Op.Verb = meter.Peek
				g.claims[i].Outcome = Outcome{Result: meter.Result{OK: true}}
			}
			_ = r.send(ctx, g.claims, time.Until(deadline)) // the refusal stands either way
			continue
		}
		if err = r.send(ctx, g.claims, time.Until(deadline)); err != nil {
			break
		}
		if refused = !Allowed(g.claims); !refused {
			taken++
		}
	}
	for n, g := range groups {
		for i, index := range g.indexes {
			if n < taken && taken < len(groups) {
				r.giveBack(context.WithoutCancel(ctx), &g.claims[i])
			}
			claims[index].Outcome = g.claims[i].Outcome
		}
	}
	return err
}

// groupBySlot splits claims in one fixed order, with the buckets that many
// callers share last: they are then seldom charged only to be refunded.
func (r *Remote) groupBySlot(claims []Claim) []slotGroup {
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &claims[i], &claims[j]
		return cmp.Or(cmp.Compare(breadth(a), breadth(b)), cmp.Compare(a.Profile.Name, b.Profile.Name), cmp.Compare(a.Key, b.Key))
	})
	var groups []slotGroup
	for _, i := range order {
		_, slot := r.partitioner.Partition(claims[i].Profile.StoredKey(claims[i].Key))
		n := slices.IndexFunc(groups, func(g slotGroup) bool { return g.slot == slot })
		if n < 0 {
			n, groups = len(groups), append(groups, slotGroup{slot: slot})
		}
		groups[n].indexes, groups[n].claims = append(groups[n].indexes, i), append(groups[n].claims, claims[i])
	}
	return groups
}

// breadth guesses how widely a bucket is shared: a global one most, and
// otherwise the larger the wider.
func breadth(c *Claim) int64 {
	if c.Key == "" || c.Key == "global" {
		return meter.MaxTokens + 1
	}
	return c.Profile.Policy.Capacity()
}

// giveBack undoes a take. If the store fails meanwhile the tokens stay spent,
// which errs on the side of the limit.
func (r *Remote) giveBack(ctx context.Context, c *Claim) {
	undo := []Claim{{Profile: c.Profile, Key: c.Key, Op: meter.Op{Verb: meter.Refund, N: c.Result.Taken}}}
	before := c.Bucket
	before.Apply(meter.Op{Verb: meter.Credit, N: c.Result.Taken}, c.Now)
	if before.HoldsCredit() {
		undo[0].Op.Verb = meter.Credit
	}
	if r.send(ctx, undo, r.Timeout) == nil && undo[0].Exists {
		c.Bucket, c.Now = undo[0].Bucket, undo[0].Now
	}
	c.Result.Taken = 0
}

package meter

import "slices"

// MaxDropped bounds the dropped limits of one bucket. The oldest makes room for another.
const MaxDropped = 8

// dropped is a limit that a change of policy has replaced or removed. It refills, spends only credit, and is
// forgotten once it is full. If it comes back sooner it has no more than this balance, so callers who
// disagree about a policy cannot refill each other's limits.
type dropped struct {
	Limit
	balance Balance
}

// worthKeeping deletes the dropped limits that are full. While b holds credit it deletes none: a forgotten
// limit would come back as a new one, and inherit credit that it has already been given.
func (b *Bucket) worthKeeping(all []dropped) []dropped {
	if b.HoldsCredit() {
		return all
	}
	return slices.DeleteFunc(all, func(d dropped) bool { return d.balance.Tokens == d.Capacity })
}

// adopt moves a refilled bucket of rates to p, unless its own policy is of a later version.
func (b *Bucket) adopt(p *Policy, now Instant) {
	if p.Version < b.Policy.Version {
		return
	}
	if p.SameLimits(b.Policy) {
		b.Policy = p
		return
	}
	old := *b
	b.begin(p, old.At)
	b.Pause = old.Pause
	for i := range p.Limits {
		b.setBalance(i, old.withinDropped(p, i, old.successor(p, i, old.own(now))))
	}
	all := slices.Clone(old.dropped())
	for i, l := range old.Policy.Limits {
		all = append(all, dropped{l, old.balance(i)})
	}
	all = slices.DeleteFunc(old.worthKeeping(all), func(d dropped) bool {
		return slices.ContainsFunc(p.Limits, func(l Limit) bool { return l.same(&d.Limit) })
	})
	b.setDropped(all[max(0, len(all)-MaxDropped):])
}

// successor returns the balance of next's i'th limit, when b moves to that policy.
func (b *Bucket) successor(next *Policy, i int, at Instant) Balance {
	to, how, pair := &next.Limits[i], next.OnChange, b.Policy.pairOf(next, i)
	// A raised version is a decision, and no caller can undo it.
	raised := next.Version > b.Policy.Version
	var earlier *dropped
	for j := range b.dropped() {
		if d := &b.dropped()[j]; !raised && d.Name == to.Name && (earlier == nil || !earlier.same(to)) {
			earlier = d
		}
	}
	returns := earlier != nil && earlier.same(to)
	if returns && how != Overriding {
		how = Proportional
	}
	switch {
	case pair < 0 && returns:
		return earlier.balance
	case pair < 0 && earlier != nil:
		return convert(earlier.balance, &earlier.Limit, to, how, at)
	case pair < 0:
		return to.fresh(at)
	case b.Policy.Limits[pair].same(to) && (!raised || how != Afresh):
		return b.balance(pair)
	}
	converted := convert(b.balance(pair), &b.Policy.Limits[pair], to, how, at)
	// Credit that is left over has paid for every token since it was given.
	if returns && (earlier.balance.Tokens <= converted.Tokens || earlier.balance.Tokens > earlier.Capacity) {
		return earlier.balance
	}
	return converted
}

// withinDropped lowers the first balance of an override's i'th limit to what each dropped limit of that
// name would give it. A key that goes from override to override thus gets each growth only once.
func (b *Bucket) withinDropped(next *Policy, i int, balance Balance) Balance {
	to := &next.Limits[i]
	for _, d := range b.dropped() {
		most := d.balance.Tokens + max(0, to.Capacity-d.Capacity)
		if next.OnChange == Overriding && next.Version == b.Policy.Version && d.Name == to.Name && most < balance.Tokens {
			to.set(&balance, most)
		}
	}
	return balance
}

// pairOf returns the index of the limit that next's i'th limit follows on from, or -1.
func (p *Policy) pairOf(next *Policy, i int) int {
	if len(p.Limits) == 1 && len(next.Limits) == 1 {
		return 0
	}
	return p.index(next.Limits[i].Name)
}

// convert carries a balance from one limit to another, rounding down once. Credit may have been paid for,
// so it carries over as it is.
func convert(old Balance, from, to *Limit, how Carryover, at Instant) Balance {
	credit := max(0, old.Tokens-from.Capacity)
	old.Tokens -= credit
	b := to.fresh(at)
	if how != Afresh {
		b = carry(old, from, to, how, at)
	}
	to.set(&b, min(b.Tokens+credit, MaxBalance))
	return b
}

func carry(old Balance, from, to *Limit, how Carryover, at Instant) Balance {
	tokens, fraction := old.Tokens, int64(0)
	if from.Kind.Has(Continuous) {
		fraction = old.Progress
	}
	if how == Proportional || how == Overriding && to.Capacity < from.Capacity {
		tokens, fraction = scale(tokens, fraction, from, to)
	} else {
		fraction, _ = mulAddDiv(fraction, to.Period, 0, from.Period)
	}
	if how == Additive || how == Overriding {
		tokens += max(0, to.Capacity-from.Capacity)
	}
	if tokens < -MaxBalance {
		tokens, fraction = -MaxBalance, 0
	}

	b := Balance{Progress: to.firstProgress(at)}
	if to.Kind.Has(Continuous) {
		b.Progress = fraction
	} else if to.Kind == Interval && from.Kind.Has(Stepped) && from.Period == to.Period {
		b.Progress = at.Micros + max(0, old.Progress-from.reading(at)-1)%to.Period + 1
	}
	to.set(&b, min(tokens, to.Capacity))
	return b
}

// scale multiplies tokens + fraction/from.Period by the ratio of the
// capacities, and returns it as tokens + fraction/to.Period. The whole product
// would need 200 bits, so each remainder is carried into the next division.
func scale(tokens, fraction int64, from, to *Limit) (int64, int64) {
	whole, rest := mulAddDiv(max(tokens, -tokens), to.Capacity, 0, from.Capacity)
	if tokens < 0 {
		whole, rest = -whole-1, from.Capacity-rest
	}
	extra, crumb := mulAddDiv(fraction, to.Capacity, 0, from.Period)
	whole, rest = whole+(rest+extra)/from.Capacity, (rest+extra)%from.Capacity
	crumb, _ = mulAddDiv(crumb, to.Period, 0, from.Period)
	fraction, _ = mulAddDiv(rest, to.Period, crumb, from.Capacity)
	return whole, fraction
}

package meter

import "slices"

// lastingFrom is the period, and the time until it is full, from which a rate must outlast its process.
const lastingFrom = 10 * 60_000_000

// Lasts reports whether b is worth keeping through a restart. Slots and short rates are not.
func (b *Bucket) Lasts(now Instant) bool {
	switch kind := b.Policy.Kind(); {
	case kind.Has(Held):
		return false
	case kind.Has(Pinned):
		return !b.Blank(now)
	case !kind.Has(Tokens), b.Pause > 0, b.HoldsCredit():
		return true
	}
	return slices.ContainsFunc(b.Policy.Limits, func(l Limit) bool { return l.Period >= lastingFrom }) || b.lifetime(now)-b.Policy.Keep >= lastingFrom
}

// Blank reports whether a record of a Pinned kind has nothing that a new one would lack.
func (b *Bucket) Blank(now Instant) bool {
	r := b.Read(0, now)
	return r.Used == 0 && r.Credit == 0 && r.UntilFull == 0 && b.Pause == 0
}

// Rescale moves b from a clock that has one Skew to a clock that has another. The wall clock has none.
func (b *Bucket) Rescale(from, to int64) {
	by := from - to
	b.unshare()
	b.At += by
	if t := b.Policy.tally; t != nil {
		t.shift(b.record(Instant{Skew: to}), by)
		return
	}
	shift := func(l *Limit, progress *int64) {
		if l.Kind.Has(Stepped) && !l.Kind.Has(WallClock) {
			*progress += by
		}
	}
	for i := range b.Policy.Limits {
		shift(&b.Policy.Limits[i], &b.pair(i)[1])
	}
	for i, all := 0, b.dropped(); i < len(all); i++ {
		shift(&all[i].Limit, &all[i].balance.Progress)
	}
}

package meter

import "cmp"

// Calendar is a quota for each period of a calendar. Its numbers are the fields of quota, in order.
const Calendar Kind = 4

func init() {
	kinds[Calendar] = kindInfo{name: "quota", traits: Tokens | Pausable | Pinned, tally: quotaKind{}}
}

// quota is what a key has used of a calendar limit. Its times are on the wall clock.
type quota struct {
	// capacity is that of the last caller.
	capacity int64
	// The running period is from start to end. length is the length of a whole period. It exceeds end -
	// start if a change of zone or start has shortened this period, which then gets a proportional share
	// of the capacity. length may also be the constant undated.
	start, end, length int64
	// used is what the period's own tokens have paid for. It may be more than they are.
	used int64
	// credit is spent after the period's own tokens. creditUsed is what it has paid for in this period.
	credit, creditUsed int64
	// booked is what reservations have taken from the next period.
	booked int64
}

// undated is the length of a period that nobody has spent from. An operator may not know the customer's
// billing day, so the first to spend sets the dates.
const undated = 0

func quotaIn(r record) quota {
	n := &r.Numbers
	return quota{n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]}
}

func (q *quota) into(r record) {
	n := &r.Numbers
	n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7] = q.capacity, q.start, q.end, q.length, q.used, q.credit, q.creditUsed, q.booked
}

func (q *quota) allowance() int64 {
	if q.end-q.start == q.length || q.length == undated {
		return q.capacity
	}
	share, _ := mulAddDiv(q.capacity, q.end-q.start, 0, q.length)
	return share
}

func (q *quota) left() int64 { return q.allowance() - q.used + q.credit }

// after returns the quota in a later period. That period never begins before this one ends.
func (q *quota) after(start, end int64) quota {
	next := quota{capacity: q.capacity, start: max(start, q.end), end: end, length: end - start, credit: q.credit}
	if start <= q.end {
		next.used = q.booked
	}
	return next
}

func (q *quota) next(r record) quota {
	period := r.limit.Calendar.PeriodAfter(q.end)
	return q.after(period.Start, period.End)
}

func (q *quota) wait(r record, n int64) int64 {
	n, possible := r.limit.payable(n, q.capacity+q.credit)
	switch {
	case !possible:
		return Never
	case n <= q.left():
		return 0
	}
	if next := q.next(r); n > next.left() {
		return next.end - r.wall()
	}
	return q.end - r.wall()
}

// covers reports whether n tokens can be counted in the period in which a caller
// acts after a wait. That is the running period or the next, and no later one.
func (q *quota) covers(r record, n, wait int64) bool {
	at := r.callersWall()
	if at+wait < q.end {
		return true
	}
	if q.end-at > r.limit.Period {
		// The clock has stepped far back, and Redis has not been told about so late a period.
		return false
	}
	next := q.next(r)
	return at+wait < next.end && n <= next.allowance()-next.used
}

// books reports whether an op that was allowed spends from the next period.
func (q *quota) books(r record, op Op, result Result) bool {
	return op.Verb.Has(Waits) && r.callersWall()+result.Wait >= q.end
}

func (q *quota) spend(n int64) {
	fromCredit := min(q.credit, max(0, n-max(0, q.allowance()-q.used)))
	q.credit, q.creditUsed = q.credit-fromCredit, min(q.creditUsed+fromCredit, MaxBalance)
	q.used = min(q.used+n-fromCredit, MaxBalance)
}

// refund gives tokens back in the reverse order of spending: first any overspending, then credit, then the
// period's own tokens.
func (q *quota) refund(n int64) {
	toCredit := min(q.creditUsed, max(0, n-max(0, q.used-q.allowance())))
	q.credit, q.creditUsed = min(q.credit+toCredit, MaxBalance), q.creditUsed-toCredit
	q.used = max(0, q.used-(n-toCredit))
}

type quotaKind struct{ usual }

func (quotaKind) size() int              { return InlineNumbers }
func (quotaKind) suffix(l *Limit) string { return string(l.Calendar.Unit) }

func (quotaKind) create(r record) {
	period := r.limit.Calendar.PeriodAt(r.wall())
	q := quota{capacity: r.limit.Capacity, start: period.Start, end: period.End}
	q.into(r)
}

func (quotaKind) advance(r record, verb Verb) {
	q, at, calendar := quotaIn(r), r.wall(), r.limit.Calendar
	switch {
	// After the clock has stepped back, Redis may not have been told about the period that holds at.
	case q.length == undated && (at >= q.end || verb.Has(Spends) && at == r.callersWall()):
		period := calendar.PeriodAt(at)
		q.start, q.end = period.Start, period.End
	case at >= q.end:
		period := calendar.PeriodAt(at)
		q = q.after(period.Start, period.End)
		// A credit or a pause from a caller who lacks the billing day must not move it.
		if calendar.ByBilling && (verb == Credit || verb == Pause) && q.used == 0 {
			q.length = undated
		}
	}
	if q.length == undated && verb.Has(Spends) {
		q.length = q.end - q.start
	}
	if verb.Has(Converts) {
		q.capacity = r.limit.Capacity
	}
	q.into(r)
}

func (quotaKind) read(r record) Reading {
	q := quotaIn(r)
	reading := Reading{LastCapacity: q.capacity, Period: q.end - q.start, End: q.end, Used: q.used + q.creditUsed, Credit: q.credit}
	q.capacity = r.limit.Capacity
	reading.Capacity, reading.Left = q.allowance(), q.left()
	if q.booked > 0 {
		reading.UntilFull = q.next(r).end - r.wall()
	} else if q.used > 0 {
		reading.UntilFull = q.end - r.wall()
	}
	return reading
}

func (quotaKind) wait(r record, n int64) int64 {
	q := quotaIn(r)
	return q.wait(r, n)
}

// retention covers the next period too, because a change of calendar may have to shorten that one.
func (quotaKind) retention(r record) int64 {
	switch q, period := quotaIn(r), r.limit.Period; {
	case q.credit > 0:
		return MaxPeriod
	case q.booked > 0:
		return q.end - r.wall() + 2*period
	default:
		return q.end - r.wall() + period
	}
}

func (quotaKind) judge(r record, op Op) Result {
	q := quotaIn(r)
	switch op.Verb {
	case Take, Peek, Screen, Reserve:
		wait := r.untilAdmitted(q.wait(r, op.N))
		if wait > op.Time || !q.covers(r, op.N, wait) {
			return Result{Wait: wait}
		}
		return Result{OK: true, Taken: op.spends(), Wait: wait}
	case TakeUpTo:
		wait := q.wait(r, 1)
		op.N = min(op.N, q.left())
		return r.verdict(op, wait)
	case Charge, Surcharge, Hit:
		if op.N > q.left() {
			return Result{OK: true, Taken: op.N, Wait: r.fromNow(q.end-r.wall(), r.now)}
		}
		return Result{OK: true, Taken: op.N}
	default:
		return Result{OK: true}
	}
}

// postpone counts a take in the period in which its wait ends.
func (quotaKind) postpone(r record, op Op, result Result, wait int64) Result {
	switch q := quotaIn(r); {
	case r.callersWall()+wait < q.end:
		return result
	case q.covers(r, op.N, wait):
		return Result{OK: true, Taken: result.Taken, Wait: wait}
	default:
		return Result{Wait: wait}
	}
}

func (quotaKind) payment(r record, op Op, result Result) (from, until int64) {
	q := quotaIn(r)
	if q.books(r, op, result) {
		return q.end - r.now.Skew, q.next(r).end - r.now.Skew
	}
	return r.At, q.end - r.now.Skew
}

func (quotaKind) commit(r record, op Op, result Result) {
	q := quotaIn(r)
	switch paid := op.Paid + r.now.Skew; {
	case op.Verb.Has(Spends) && q.books(r, op, result):
		q.booked += result.Taken
	case op.Verb.Has(Spends):
		q.spend(result.Taken)
	case op.Verb.Has(Dated) && paid < q.start:
		// The tokens belong to a period that has ended.
	case op.Verb.Has(Dated) && paid >= q.end:
		q.booked = max(0, q.booked-op.N)
	case op.Verb.Has(Returns):
		q.refund(op.N)
	case op.Verb == Credit:
		q.credit = min(q.credit+op.N, MaxBalance)
	case op.Verb == Reset:
		q.length, q.used, q.creditUsed, q.booked = undated, 0, 0, 0
	}
	q.into(r)
}

// share keeps the whole count. A replica does not divide a quota as it does a rate: see SetLeft.
func (quotaKind) share(whole, fresh record) { fresh.Numbers = whole.Numbers }

// shift keeps the record's time within its period, even if the wall clock has been set back.
func (quotaKind) shift(r record, _ int64) { r.At = max(r.At, quotaIn(r).start-r.now.Skew) }

// SetLeft gives a quota some tokens for the rest of its period, and no others.
func (b *Bucket) SetLeft(left int64, now Instant) {
	r := b.record(now)
	q := quotaIn(r)
	q.capacity, q.creditUsed, q.booked = r.limit.Capacity, 0, 0
	q.used, q.credit = max(0, q.allowance()-left), max(0, left-q.allowance())
	q.into(r)
}

// mergeQuotas returns the larger count, or else the later, if the two are of one period. It keeps the larger
// credit, whichever count was given that.
func mergeQuotas(a, b Bucket) (_ Bucket, compared bool) {
	kept, other := quotaIn(a.record(Instant{})), quotaIn(b.record(Instant{}))
	usage := func(q *quota) int64 { return q.used + q.creditUsed + q.booked }
	if kept.end != other.end {
		return a, false
	} else if cmp.Or(cmp.Compare(usage(&other), usage(&kept)), cmp.Compare(b.At, a.At)) > 0 {
		a, kept, other = b, other, kept
	}
	kept.credit = min(max(kept.credit, other.credit+other.creditUsed-kept.creditUsed), MaxBalance)
	kept.into(a.record(Instant{}))
	return a, true
}

func (quotaKind) valid(r record) bool {
	q := quotaIn(r)
	return r.Rest == nil && within(q.capacity, 1, MaxTokens) && within(q.start, -MaxInstant, r.At) && within(q.end, r.At+1, MaxInstant) &&
		(within(q.length, q.end-q.start, MaxPeriod) || q.length == undated && q.end-q.start <= MaxPeriod) &&
		min(q.used, q.credit, q.creditUsed, q.booked) >= 0 && max(q.used, q.credit, q.creditUsed, q.booked) <= MaxBalance
}

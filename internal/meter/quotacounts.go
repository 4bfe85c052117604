package meter

import (
	"cmp"
	"math"
)

// This file has what others read from a quota, or put into it, beside its operations.

// Counts is what a quota has paid in one period and how, and its unspent Credit. It may be a difference of two.
type Counts struct{ Included, CreditUsed, Overage, Credit int64 }

// Spent returns the tokens, however they were paid for.
func (c Counts) Spent() int64 { return c.Included + c.CreditUsed + c.Overage }

// Plus adds other, some number of times.
func (c Counts) Plus(times int64, other Counts) Counts {
	return Counts{c.Included + times*other.Included, c.CreditUsed + times*other.CreditUsed, c.Overage + times*other.Overage, c.Credit + times*other.Credit}
}

// Counts is for a quota. It has reservations in the next period as Included. The period ends at end, on the wall clock.
func (b *Bucket) Counts() (_ Counts, end int64) {
	q := quotaIn(b.record(Instant{}))
	return Counts{q.used + q.booked, q.creditUsed, q.over, q.credit}, q.end
}

// Period is one of a quota's, on the wall clock. At is a time within it, and Allowance is its own tokens.
type Period struct{ Start, End, At, Allowance int64 }

// PeriodOf returns the period of a quota in which an operation counts.
func (b *Bucket) PeriodOf(op Op, result Result, now Instant) Period {
	r := b.record(now)
	q := quotaIn(r)
	if q.capacity = r.limit.Capacity; result.OK && q.books(r, op, result) {
		q = q.next(r)
	}
	return Period{q.start, q.end, max(q.start, r.wall()), q.allowance()}
}

// SetLeft lets a quota or a window admit some tokens in the rest of its period, and no others. Those that a
// quota's balance lacks are overage.
func (b *Bucket) SetLeft(left int64, now Instant) {
	r := b.record(now)
	if r.limit.Kind.Has(Logged) {
		takeLog(nil).into(r, 0)
		logTake(r, r.At, min(max(0, r.limit.Capacity-left), MaxBalance))
		return
	}
	q := quotaIn(r)
	q.capacity = r.limit.Capacity
	overage := min(r.limit.Overage, max(0, left-max(0, q.left(r))))
	left -= overage
	q.creditUsed, q.booked, q.extras = 0, 0, extras{over: r.limit.Overage - overage}
	q.used, q.credit = max(0, q.allowance()-left), max(0, left-q.allowance())
	q.into(r)
}

func (q *quota) usage() int64 { return q.used + q.creditUsed + q.booked + q.over }

// keepCredit keeps the larger credit, whichever count of one period was given that.
func (q *quota) keepCredit(other *quota) {
	q.credit = min(max(q.credit, other.credit+other.creditUsed-q.creditUsed), MaxBalance)
}

// mergeQuotas returns the larger count, or else the later, if the two are of one period.
func mergeQuotas(a, b Bucket) (_ Bucket, compared bool) {
	kept, other := quotaIn(a.record(Instant{})), quotaIn(b.record(Instant{}))
	if kept.end != other.end {
		return a, false
	} else if cmp.Or(cmp.Compare(other.usage(), kept.usage()), cmp.Compare(b.At, a.At)) > 0 {
		a, kept, other = b, other, kept
	}
	kept.keepCredit(&other)
	kept.into(a.record(Instant{}))
	return a, true
}

// Fall is all that was ever taken off a count or a credit, and the time when that last happened.
type Fall struct{ By, At int64 }

// Known is what a ledger knows of a quota.
type Known struct {
	Period
	Counts
	CountFall, CreditFall Fall
	// CreditFallInPeriod is the part of CreditFall that belongs to the Period.
	CreditFallInPeriod int64
	// Since is a time after which the store may have missed a fall, even if its record is later. It is MaxInt64 if there is none.
	Since int64
}

// catchUp applies the falls that a record has missed. The record may have had more than the ledger ever heard of,
// so it never falls by more than they add up to. It returns the record's new time.
func (q *quota) catchUp(known *quota, k *Known, at, now int64) int64 {
	since, creditFall := min(at, k.Since), k.CreditFall
	// A store that was whole in this period has the falls of earlier ones. Taking those off again would use up
	// any credit that is older than the ledger.
	if k.End != 0 && (since >= k.Start || k.Since >= k.Start && k.Since != math.MaxInt64) {
		creditFall.By = k.CreditFallInPeriod
	}
	if q.end == known.end && k.CountFall.At > since {
		creditFall.By -= q.creditUsed
		q.used = max(known.used, q.used+q.creditUsed+q.over-k.CountFall.By-known.creditUsed-known.over)
		q.creditUsed, q.extras, at = known.creditUsed, known.extras, max(at, k.CountFall.At)
	} else if q.end == known.end {
		// What was spent in this period comes off when the count is raised.
		creditFall.By -= known.creditUsed
	}
	if creditFall.At > since && creditFall.By > 0 {
		credit := max(known.credit, q.credit-creditFall.By)
		if q.end <= now {
			*q = *known
		}
		q.credit, at = credit, max(at, creditFall.At)
	}
	return min(max(at, q.start), q.end-1)
}

// Restored returns a stored quota, which may be empty, with at least the counts and the credit that are known. It lowers
// those only by a fall that the record has missed. A period that does not hold the time now gives only its credit.
func Restored(stored []byte, k Known, now int64) []byte {
	count := func(n int64) int64 { return min(max(n, 0), MaxBalance) }
	known := quota{capacity: max(1, k.Allowance), start: now, end: now + 1, credit: count(k.Credit)}
	if k.Start <= now && now < k.End {
		known.start, known.end, known.length = k.Start, k.End, k.End-k.Start
		known.used, known.creditUsed, known.over = count(k.Included), count(k.CreditUsed), count(k.Overage)
	}
	b, err := decodeAny(stored)
	if err != nil || b.Policy.Kind() != Calendar {
		if known.usage()+known.credit == 0 {
			return stored
		}
		b.begin(NewPolicy([]Limit{{Kind: Calendar}}, Terms{}), now)
		known.into(b.record(Instant{}))
		return b.Encode()
	}
	before := quotaIn(b.record(Instant{}))
	found := before
	b.At = found.catchUp(&known, &k, b.At, now)
	kept := found
	switch {
	case known.length == undated, known.usage() == 0, found.end != known.end && found.end > now && found.length != undated:
		kept.credit = max(kept.credit, known.credit)
	case found.end != known.end || known.usage() > found.usage():
		if kept = known; found.end == known.end {
			kept.booked = found.booked
			kept.keepCredit(&found)
		}
		b.At = min(max(b.At, known.start), known.end-1)
	default:
		kept.keepCredit(&known)
	}
	if kept == before {
		return stored
	}
	kept.into(b.record(Instant{}))
	return b.Encode()
}

package engine

import (
	"sync"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// Ledger adds up what keys have used. It must be quick, and safe for concurrent use.
type Ledger interface{ Post(Account, *Sums) }

// Account says where an entry in a Ledger belongs.
type Account struct {
	// Rule is the stored name.
	Rule, Key, Plan, Model string
	Calendar               *calendar.Calendar
	// Period has no Allowance if the key has no quota.
	meter.Period
	// Shorter says that it is for a quota other than the key's longest. Nothing is billed by that one.
	Shorter bool
}

// Sums are what an entry adds. Any may be negative, in a refund or a correction.
type Sums [SumCount]int64

// The places in Sums.
const (
	SumRequests = iota
	// SumUsed is the settled cost. The next three are parts of it, and the rest of it was included in the plan.
	SumUsed
	SumCreditUsed
	SumGranted
	SumOverage
	SumInputTokens
	SumOutputTokens
	SumCacheReadTokens
	SumCacheWriteTokens

	SumCreditGiven
	SumResets
	// SumCounted is the usage that a quota has been asked for since its last reset.
	SumCounted
	// These four are the changes that the store has confirmed, and so add up to its record.
	SumStoredIncluded
	SumStoredCreditUsed
	SumStoredOverage
	SumStoredCredit
	// SumLowered is what resets and refunds have taken off its count, and SumCreditLowered the credit that was spent or removed.
	SumLowered
	SumCreditLowered
	// The rest are Unix microseconds, of which the latest counts: when the record was changed, and when it was lowered.
	SumChangedAt
	SumLoweredAt
	SumCount
)

// LLMUse is what a request has asked of a language model, and what that has reported.
type LLMUse struct {
	Model                                string
	Input, Output, CacheRead, CacheWrite int64
}

var utcMonths = &calendar.Calendar{Unit: calendar.Month, Zone: time.UTC}

// calendarFor returns the periods of a key's quota. A key that has none gets those of the rule's own limit.
func (r *Rule) calendarFor(budget Budget, account calendar.Account) *calendar.Calendar {
	if budget.Policy.Quota() == nil {
		budget = r.own
		if d := (derivation{base: budget.Budget, account: account}); account != (calendar.Account{}) && d.byBilling() {
			budget = r.derive(d, func() Budget { return r.change(r.own, &d) })
		}
	}
	if quota := budget.Policy.Quota(); quota != nil {
		return quota.Calendar
	}
	return utcMonths
}

// bill is one charge's entry in its rule's Ledger. The amount is the request's own. How it was paid is what the
// store has done to the quota, which may be known only after the request has ended. Nothing is posted until the bill is
// closed, so a replica that is killed has posted no estimate.
type bill struct {
	ledger  Ledger
	witness claim.Witness
	op      meter.Op

	mu      sync.Mutex
	account Account
	// own are the changes of the request's own claims, and pooled those of an outage's charge. stored has both, but
	// only in the period that ends at storedUntil.
	own, pooled, stored meter.Counts
	storedUntil         int64
	// storedAt is the time of the last change.
	storedAt int64
	// shared is what other charges of its step have asked of the same record.
	shared int64

	closed, tookEffect, granted, degraded bool
	settled                               int64
	llm                                   LLMUse
	posted                                Sums
}

// openBill does nothing unless the charge's rule has a Ledger.
func (c *Charge) openBill(op meter.Op) {
	if c.Rule.Ledger == nil {
		return
	}
	now := c.Budget.Settings.Store.Clock().Now()
	at := now.Micros + now.Skew
	period := c.calendar.PeriodAt(at)
	op.N = c.Cost
	b := &bill{ledger: c.Rule.Ledger, op: op, account: Account{
		Rule: c.Rule.StoredName(), Key: c.Key, Plan: c.plan, Calendar: c.calendar, Period: meter.Period{Start: period.Start, End: period.End, At: at},
	}}
	if quota := c.Budget.Policy.Quota(); quota != nil {
		b.account.Allowance = quota.Capacity
		for shorter := range c.Budget.Policy.ShorterQuotas {
			b.addShorter(shorter)
		}
	}
	c.bill, b.witness.Listener = b, b
}

// addShorter gives a quota a bill of its own, which posts only the store's changes, for a restore.
func (b *bill) addShorter(quota *meter.Limit) {
	period := quota.Calendar.PeriodAt(b.account.At)
	its := &bill{ledger: b.ledger, op: b.op, closed: true, account: Account{
		Rule: b.account.Rule, Key: b.account.Key, Calendar: quota.Calendar, Shorter: true,
		Period: meter.Period{Start: period.Start, End: period.End, At: b.account.At, Allowance: quota.Capacity},
	}}
	its.witness.Listener = its
	b.witness.Shorter = append(b.witness.Shorter, claim.UnitWitness{Unit: string(quota.Calendar.Unit), Witness: &its.witness})
}

// AccountOf returns the account of a Listener that is a bill.
func AccountOf(listener claim.Listener) (account Account, found bool) {
	b, found := listener.(*bill)
	if found {
		b.mu.Lock()
		defer b.mu.Unlock()
		account = b.account
	}
	return account, found
}

// PostedBill stands for the bill of a request that another process has posted. It posts only what it hears.
func PostedBill(ledger Ledger, shorter bool) claim.Listener {
	return &bill{ledger: ledger, op: meter.Op{Verb: meter.Take}, closed: true, degraded: true, account: Account{Shorter: shorter}}
}

// witnessOf returns nil if an operation can change nothing that b needs to know. b may be nil.
func (b *bill) witnessOf(verb meter.Verb) *claim.Witness {
	if b == nil || !verb.Has(meter.Writes) && verb != meter.Delete {
		return nil
	}
	return &b.witness
}

// date takes the period from the record, which knows of a shortened one, and of a wait that ends in the next.
func (b *bill) date(r *core.Result) {
	if period, known := r.Period(); known {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.account.Period = period
	}
}

// Hear implements claim.Listener.
func (b *bill) Hear(change claim.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if change.Pooled {
		b.pooled = b.pooled.Plus(1, change.Counts)
	} else if b.own = b.own.Plus(1, change.Counts); change.Op.Verb == b.op.Verb {
		b.shared = max(0, change.Op.N-b.op.N)
	}
	if b.storedAt = change.At; b.storedUntil == 0 && b.account.Shorter {
		b.account.Period = change.Period
	}
	if b.storedUntil == 0 || b.storedUntil == change.End {
		b.stored, b.storedUntil = b.stored.Plus(1, change.Counts), change.End
	} else {
		b.stored.Credit += change.Credit
	}
	if b.closed {
		b.post()
	}
}

// closeBill is told whether the request was admitted, or the operation is known to have run.
func (c *Charge) closeBill(tookEffect bool) {
	b := c.bill
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.tookEffect, b.granted, b.degraded = true, tookEffect, c.Grant != nil, c.Result.Degraded()
	if b.settled = 0; tookEffect {
		b.settled = c.Settled()
	}
	if c.LLM != nil && b.settled > 0 {
		b.llm, b.account.Model = *c.LLM, c.LLM.Model
	}
	c.bill = nil
	b.post()
}

// post sends what the Ledger has yet to get.
func (b *bill) post() {
	var all Sums
	switch {
	case b.account.Shorter:
	case b.op.Verb.Has(meter.Spends):
		b.sumRequest(&all)
	default:
		b.sumAdjustment(&all)
	}
	all[SumStoredIncluded], all[SumStoredCreditUsed], all[SumStoredOverage] = b.stored.Included, b.stored.CreditUsed, b.stored.Overage
	all[SumStoredCredit] += b.stored.Credit
	all[SumCreditLowered] = max(0, -b.stored.Credit)
	if !b.op.Verb.Has(meter.Spends) && b.stored.Spent() < 0 {
		all[SumLowered], all[SumLoweredAt] = -b.stored.Spent(), b.storedAt
	}
	if all == b.posted {
		return
	}
	for i, sum := range all[:SumChangedAt] {
		b.posted[i] = sum - b.posted[i]
	}
	b.posted[SumChangedAt], b.posted[SumLoweredAt] = b.storedAt, all[SumLoweredAt]
	b.ledger.Post(b.account, &b.posted)
	b.posted = all
}

func (b *bill) sumRequest(s *Sums) {
	paid := b.own
	// The store keeps tokens that come back after a reset, after their period, or never. The customer does not pay for
	// those. After an outage they come back with the pooled charge.
	if kept := paid.Spent() - b.settled - b.shared; kept > 0 && !b.degraded {
		fromOverage := min(kept, max(0, paid.Overage))
		paid.Overage, paid.CreditUsed = paid.Overage-fromOverage, paid.CreditUsed-min(kept-fromOverage, max(0, paid.CreditUsed))
	}
	s[SumRequests], s[SumUsed] = min(b.settled, 1), b.settled
	s[SumCreditUsed], s[SumOverage] = paid.CreditUsed+b.pooled.CreditUsed, paid.Overage+b.pooled.Overage
	if b.granted {
		s[SumGranted] = max(0, b.settled-b.own.Spent())
	}
	if b.account.Allowance > 0 {
		s[SumCounted] = b.settled - s[SumGranted]
	}
	s[SumInputTokens], s[SumOutputTokens], s[SumCacheReadTokens], s[SumCacheWriteTokens] = b.llm.Input, b.llm.Output, b.llm.CacheRead, b.llm.CacheWrite
}

func (b *bill) sumAdjustment(s *Sums) {
	// Either the key has no quota, or the store's answer was lost.
	unheard := b.tookEffect && b.storedUntil == 0
	switch s[SumCounted] = b.own.Spent(); b.op.Verb {
	case meter.Refund:
		s[SumUsed], s[SumCreditUsed], s[SumOverage] = b.own.Spent(), b.own.CreditUsed, b.own.Overage
		if unheard {
			s[SumUsed] = -b.op.N
		}
	case meter.Reset:
		if b.storedUntil != 0 {
			s[SumResets] = 1
		}
	default:
		if s[SumCreditGiven] = b.own.Credit; unheard && b.op.Verb == meter.Credit && b.account.Allowance > 0 {
			s[SumCreditGiven], s[SumStoredCredit] = b.op.N, b.op.N
		}
	}
}

package meter

// The kinds of rate. A key's rates share one bucket, whose numbers are the Balance of each in turn.
const (
	Greedy Kind = iota + 1
	Interval
	Aligned
)

func init() {
	kinds[Greedy] = kindInfo{name: "greedy", traits: Tokens | Pausable | Continuous}
	kinds[Interval] = kindInfo{name: "interval", traits: Tokens | Pausable | Stepped}
	kinds[Aligned] = kindInfo{name: "aligned", traits: Tokens | Pausable | Stepped | WallClock}
}

// pair returns the numbers of the i'th balance. Call unshare before changing them.
func (s *State) pair(i int) *[2]int64 {
	if 2*i < InlineNumbers {
		return (*[2]int64)(s.Numbers[2*i:])
	}
	return (*[2]int64)(s.Rest.numbers[2*i-InlineNumbers:])
}

func (s *State) balance(i int) Balance {
	pair := s.pair(i)
	return Balance{pair[0], pair[1]}
}

func (s *State) setBalance(i int, b Balance) {
	pair := s.pair(i)
	pair[0], pair[1] = b.Tokens, b.Progress
}

func (b *Bucket) refillRates(elapsed int64, now Instant) {
	b.unshare()
	limits := b.Policy.Limits
	for i := range limits {
		b.setBalance(i, limits[i].refill(b.balance(i), elapsed, now))
	}
	if all := b.dropped(); all != nil {
		for i := range all {
			all[i].balance = all[i].refill(all[i].balance, elapsed, now)
		}
		b.setDropped(b.worthKeeping(all))
	}
}

func (b *Bucket) judgeRates(op Op, now Instant) Result {
	switch op.Verb {
	case Take, Peek, Screen, Reserve:
		wait := b.longestWait(op, now)
		if wait > op.Time {
			return Result{Wait: wait}
		}
		return Result{OK: true, Taken: op.spends(), Wait: wait}
	case Charge, Surcharge, Hit:
		return Result{OK: true, Taken: op.N, Wait: b.longestWait(op, now)}
	case Withdraw:
		return Result{OK: b.debtAt(Instant{Micros: op.Time, Skew: now.Skew}) == 0}
	case TakeUpTo:
		if wait := b.longestWait(Op{Verb: TakeUpTo, N: 1}, now); wait > 0 {
			return Result{Wait: wait}
		}
		return Result{OK: true, Taken: min(op.N, b.Available())}
	case Lease:
		if b.Pause > 0 {
			return Result{OK: true}
		}
		return Result{OK: true, Taken: max(0, min(op.N, b.Available()/LeaseShare))}
	default:
		return Result{OK: true}
	}
}

func (b *Bucket) commitRates(op Op, r Result, now Instant) {
	b.unshare()
	limits := b.Policy.Limits
	switch {
	case op.Verb.Has(Spends):
		for i := range limits {
			tokens := &b.pair(i)[0]
			*tokens = max(*tokens-r.Taken, -MaxBalance)
		}
		// The dropped limits have copies of any credit, which must not be spent again when one returns.
		for i, all := 0, b.dropped(); i < len(all); i++ {
			tokens := &all[i].balance.Tokens
			*tokens = min(*tokens, max(*tokens-r.Taken, all[i].Capacity))
		}
	case op.Verb.Has(Returns):
		b.refundRates(op, now)
	case op.Verb == Credit, op.Verb == Restore:
		b.creditRates(op)
	case op.Verb == Reset:
		b.setDropped(nil)
		for i := range limits {
			balance := b.balance(i)
			limits[i].set(&balance, limits[i].Capacity)
			b.setBalance(i, balance)
		}
	}
}

func (b *Bucket) refundRates(op Op, now Instant) {
	n := op.N
	if op.Verb == Release {
		n = max(0, n-b.debtAt(Instant{Micros: op.Time, Skew: now.Skew}))
	}
	for i := range b.Policy.Limits {
		l, balance := &b.Policy.Limits[i], b.balance(i)
		// Tokens of a period that has ended do not come back.
		if !op.Verb.Has(Dated) || !l.refilledSince(balance, Instant{Micros: op.Paid, Skew: now.Skew}) {
			l.topUp(&balance, n)
			b.setBalance(i, balance)
		}
	}
}

// creditRates gives a Credit to the dropped limits too, or their return would take it away.
func (b *Bucket) creditRates(op Op) {
	limits := b.Policy.Limits
	add := func(l *Limit, tokens *int64) {
		if !within(op.Time, 1, int64(len(limits))) || l.Name == limits[op.Time-1].Name {
			*tokens = min(*tokens+op.N, MaxBalance)
		}
	}
	for i := range limits {
		add(&limits[i], &b.pair(i)[0])
	}
	for i := 0; op.Verb == Credit && i < len(b.dropped()); i++ {
		d := &b.dropped()[i]
		add(&d.Limit, &d.balance.Tokens)
	}
}

// TakeOne refills a bucket of rates and applies a Take of 1, without working out a wait.
func (b *Bucket) TakeOne(now Instant) bool {
	if elapsed := b.moveTo(now); elapsed > 0 {
		b.refillRates(elapsed, now)
	}
	count := len(b.Policy.Limits)
	if b.Pause > 0 || b.Numbers[0] < 1 || count > 1 && b.Available() < 1 {
		return false
	}
	b.unshare()
	for i := range count {
		b.pair(i)[0]--
	}
	return true
}

// ratesPaidAt returns b's own time, unless a later period's refill has yet to pay for its last n tokens.
func (b *Bucket) ratesPaidAt(n int64, now Instant) int64 {
	soonest, found := int64(0), false
	for i := range b.Policy.Limits {
		l := &b.Policy.Limits[i]
		if !l.Kind.Has(Stepped) {
			continue
		}
		if wait := l.timeTo(b.balance(i), 1-n, b.own(now)); !found || wait < soonest {
			soonest, found = wait, true
		}
	}
	return b.At + min(soonest, MaxWait)
}

// longestWait returns how long after now the bucket is unpaused and covers op.
func (b *Bucket) longestWait(op Op, now Instant) int64 {
	var longest int64
	for i := range b.Policy.Limits {
		if b.pair(i)[0] < op.N || b.Pause > 0 || op.Paid > 0 {
			longest = max(longest, b.rateWait(i, op, now))
		}
	}
	return longest
}

func (b *Bucket) rateWait(i int, op Op, now Instant) int64 {
	l, balance := &b.Policy.Limits[i], b.balance(i)
	if op.Verb.Has(WithinCapacity) {
		var possible bool
		op.N, possible = l.payable(op.needs(l), max(l.Capacity, balance.Tokens))
		if !possible {
			return Never
		}
	}
	return b.fromNow(max(b.Pause, l.timeTo(balance, op.N, b.own(now))), now)
}

// debtAt returns the debt that is still unpaid at t.
func (b *Bucket) debtAt(t Instant) int64 {
	future := *b
	future.Refill(t)
	return max(0, -future.Available())
}

func (b *Bucket) ratesLifetime(now Instant) int64 {
	busy, least := b.Pause, int64(0)
	outlast := func(l *Limit, balance Balance) {
		busy = max(busy, l.timeTo(balance, l.Capacity, b.own(now)))
		if balance.Tokens > l.Capacity {
			least = CreditKeep
		}
	}
	for i := range b.Policy.Limits {
		outlast(&b.Policy.Limits[i], b.balance(i))
	}
	for i, all := 0, b.dropped(); i < len(all); i++ {
		outlast(&all[i].Limit, all[i].balance)
	}
	return max(min(MaxWait, busy)+b.Policy.Keep, least)
}

package meter

import "slices"

// MaxClockGap bounds what a clock that stepped back adds to a TTL, so that the
// sum stays under 2^53 and fits a time.Duration.
const MaxClockGap = MaxWait / 2

// InlineNumbers is room for a quota, or for four rates. Decisions carry their buckets by value, so more
// would slow every one of them.
const InlineNumbers = 8

// Bucket is one key's record, of any kind. The zero Bucket is one that does not exist.
type Bucket struct {
	Policy *Policy
	State
}

// State is what a record holds. A copy of it can be changed without changing the original.
type State struct {
	// At is the latest time that the record has seen. It never moves back.
	At int64
	// Pause is how long after At nothing is admitted.
	Pause int64
	// Numbers mean what the record's kind says. Those that it does not use are 0.
	Numbers [InlineNumbers]int64
	// Rest is nil for most records. Copies share it, so it is replaced and never changed.
	Rest *Rest
}

// Rest is the part of a State that has no fixed size.
type Rest struct {
	numbers []int64
	dropped []dropped
}

// list returns the numbers that follow the inline ones.
func (s *State) list() []int64 {
	if s.Rest == nil {
		return nil
	}
	return s.Rest.numbers
}

func (s *State) dropped() []dropped {
	if s.Rest == nil {
		return nil
	}
	return s.Rest.dropped
}

func (s *State) setList(numbers []int64)  { s.setRest(numbers, s.dropped()) }
func (s *State) setDropped(all []dropped) { s.setRest(s.list(), all) }

func (s *State) setRest(numbers []int64, all []dropped) {
	s.Rest = nil
	if len(numbers)+len(all) > 0 {
		s.Rest = &Rest{numbers, all}
	}
}

// unshare gives s a Rest of its own, which it may change until it is copied.
func (s *State) unshare() {
	if s.Rest != nil {
		s.copyRest()
	}
}

// Inlined, this would make unshare too large to be inlined itself.
//
//go:noinline
func (s *State) copyRest() { s.setRest(slices.Clone(s.list()), slices.Clone(s.dropped())) }

// Create makes b a new bucket under p.
func (b *Bucket) Create(p *Policy, now Instant) {
	b.begin(p, now.Micros)
	if p.tally != nil {
		p.tally.create(b.record(now))
		return
	}
	for i := range p.Limits {
		b.setBalance(i, p.Limits[i].fresh(now))
	}
}

// begin makes b a bucket whose numbers are all 0.
func (b *Bucket) begin(p *Policy, at int64) {
	*b = Bucket{Policy: p, State: State{At: at}}
	if more := 2*len(p.Limits) - InlineNumbers; more > 0 {
		b.setList(make([]int64, more))
	}
}

// Refill brings b to now. A clock that has stepped back changes nothing.
func (b *Bucket) Refill(now Instant) {
	elapsed := b.moveTo(now)
	if t := b.Policy.tally; t != nil {
		t.advance(b.record(now), Inspect)
	} else if elapsed > 0 {
		b.refillRates(elapsed, now)
	}
}

// moveTo sets b's time and pause, unless now is earlier, and returns the time that has passed.
func (b *Bucket) moveTo(now Instant) (elapsed int64) {
	elapsed = now.Micros - b.At
	if elapsed > 0 {
		b.At, b.Pause = now.Micros, max(0, b.Pause-elapsed)
	}
	return elapsed
}

// Reading is how a bucket stands under one of its limits.
type Reading struct {
	// Capacity and Period are those of the running period, which may be a shortened one.
	Capacity, Period int64
	// LastCapacity is that of the last caller who wrote the record.
	LastCapacity int64
	// Left is the whole balance, with any Credit. It is negative in debt.
	Left, Used, Credit int64
	// Overage is the part of Used that was past a quota and its credit. OverageLeft is no part of Left.
	Overage, OverageLeft int64
	// UntilFull is a time from now, or Never.
	UntilFull int64
	// End, if it is set, is when the running period ends, on the wall clock.
	End int64
}

// Read returns how b stands under its i'th limit.
func (b *Bucket) Read(i int, now Instant) Reading {
	if t := b.Policy.tally; t != nil {
		r := t.read(b.record(now))
		r.UntilFull = b.fromNow(r.UntilFull, now)
		return r
	}
	l, balance := &b.Policy.Limits[i], b.balance(i)
	return Reading{
		Capacity: l.Capacity, Period: l.Period, LastCapacity: l.Capacity,
		Left: balance.Tokens, Used: max(0, l.Capacity-balance.Tokens), Credit: max(0, balance.Tokens-l.Capacity),
		UntilFull: b.fromNow(l.timeTo(balance, l.Capacity, b.own(now)), now),
	}
}

// Left returns the whole balance under the i'th limit.
func (b *Bucket) Left(i int) int64 {
	if b.Policy.tally != nil {
		return b.Read(0, Instant{Micros: b.At}).Left
	}
	return b.balance(i).Tokens
}

// Available returns the smallest whole balance, which is negative in debt.
func (b *Bucket) Available() int64 {
	least := int64(MaxBalance)
	for i := range b.Policy.Limits {
		least = min(least, b.Left(i))
	}
	return least
}

// HoldsCredit reports whether any limit has credit, even a dropped one.
func (b *Bucket) HoldsCredit() bool {
	if b.Policy.tally != nil {
		return b.Read(0, Instant{Micros: b.At}).Credit > 0
	}
	for i := range b.Policy.Limits {
		if b.balance(i).Tokens > b.Policy.Limits[i].Capacity {
			return true
		}
	}
	return slices.ContainsFunc(b.dropped(), func(d dropped) bool { return d.balance.Tokens > d.Capacity })
}

// Unused reports whether forgetting b would give its key no tokens.
func (b *Bucket) Unused(now Instant) bool {
	for i := range b.Policy.Limits {
		if b.Read(i, now).Used > 0 {
			return false
		}
	}
	return len(b.dropped()) == 0
}

// PauseWait returns how long after now the pause ends.
func (b *Bucket) PauseWait(now Instant) int64 { return b.fromNow(b.Pause, now) }

// lifetime returns how long after At the bucket must be remembered.
func (b *Bucket) lifetime(now Instant) int64 {
	if t := b.Policy.tally; t != nil {
		return min(MaxWait, max(t.retention(b.record(now)), b.Pause)) + b.Policy.Keep
	}
	return b.ratesLifetime(now)
}

// TTL returns how long after now a store must keep the bucket.
func (b *Bucket) TTL(now Instant) int64 {
	return b.lifetime(now) + min(b.At-now.Micros, MaxClockGap)
}

// Expired reports whether b, as it was stored, is to be forgotten by now.
func (b *Bucket) Expired(now Instant) bool {
	idle := now.Micros - b.At
	return idle >= b.Policy.Keep && idle >= b.lifetime(now)
}

// own returns the record's time as an Instant, with the wall clock's skew taken from now.
func (s *State) own(now Instant) Instant { return Instant{Micros: s.At, Skew: now.Skew} }

// fromNow turns a wait from the record's time into one from a clock that may be behind it.
func (s *State) fromNow(wait int64, now Instant) int64 {
	if wait == 0 || wait == Never {
		return wait
	}
	wait += s.At - now.Micros
	if wait > MaxWait {
		return Never
	}
	return wait
}

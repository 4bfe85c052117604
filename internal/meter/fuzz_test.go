package meter

import (
	"bytes"
	"errors"
	"math/big"
	"slices"
	"testing"
)

// latestClock is the furthest from 1970 that a store's clock may read.
const latestClock = MaxInstant - MaxPeriod

var fuzzLimits = []Limit{
	{Name: "1m", Kind: Greedy, Capacity: 100, Tokens: 100, Period: 60e6, Initial: 100},
	{Name: "fast", Kind: Greedy, Capacity: MaxTokens, Tokens: MaxTokens, Period: MinPeriod},
	{Name: "slow", Kind: Greedy, Capacity: 1, Tokens: 1, Period: MaxPeriod},
	{Name: "fast interval", Kind: Interval, Capacity: 1, Tokens: MaxTokens, Period: MinPeriod},
	{Name: "slow interval", Kind: Interval, Capacity: MaxTokens, Tokens: 1, Period: MaxPeriod},
	{Name: "aligned", Kind: Aligned, Capacity: 1000, Tokens: 7, Period: day, FirstRefill: 7e15, Prorate: true},
}

// fuzzPolicy returns the policy of the fuzzLimits that have a bit in choice,
// whose top two bits are the way to carry over.
func fuzzPolicy(choice uint8) *Policy {
	var limits []Limit
	for i, l := range fuzzLimits {
		if choice>>i&1 == 1 {
			limits = append(limits, l)
		}
	}
	if limits == nil {
		return nil
	}
	return NewPolicy(limits, Terms{Version: 7, OnChange: Carryover(choice >> 6), Keep: 600e6})
}

func FuzzStoredState(f *testing.F) {
	f.Add(append(bytes.Clone(stored), 0), uint8(1), uint8(0), int64(1), int64(0), int64(0))
	for verb := range uint8(Delete) {
		f.Add(stored, uint8(1), verb, int64(41), int64(0), int64(1e12+5))
		for i, tokens := range []int64{-MaxBalance, 0, MaxBalance} {
			var b Bucket
			b.Create(fuzzPolicy(63>>i), Instant{Micros: -latestClock})
			for j := range b.Policy.Limits {
				b.pair(j)[0] = tokens
			}
			f.Add(b.Encode(), verb*19, verb, int64(MaxTokens), int64(MaxWait), int64(i-1)*latestClock)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, choice, verb uint8, n, span, clock int64) {
		caller := fuzzPolicy(choice)
		b, ok := checkDecode(t, data, caller)
		if !ok || !within(b.At, -latestClock, latestClock) {
			return
		}
		if caller == nil {
			caller = b.Policy
		}
		now := Instant{Micros: min(max(clock, -latestClock), latestClock)}
		op := Op{Verb: Take + Verb(verb)%Delete, N: min(max(n, 1), MaxTokens), Time: min(max(span, 0), MaxWait)}
		checkRefill(t, b, now)
		b.Open(caller, op.Verb, now)
		checkWait(t, b, op, now)
		checkApply(t, &b, op, now)

		if ttl := b.TTL(now); ttl < b.Policy.Keep || ttl >= 1<<53 {
			t.Fatalf("%+v has a TTL of %d", b, ttl)
		}
		again, ok := checkDecode(t, b.Encode(), b.Policy)
		if !ok || !sameState(again, b) {
			t.Fatalf("after %+v, %+v is read back as %+v", op, b, again)
		}
	})
}

// checkDecode wants data refused as unreadable or kept byte for byte, whichever policy is expected.
func checkDecode(t *testing.T, data []byte, likely *Policy) (b Bucket, ok bool) {
	var unaided Bucket
	err, unaidedErr := b.Decode(data, likely), unaided.Decode(data, nil)
	if err != nil || unaidedErr != nil {
		if !errors.Is(err, ErrUnreadable) || !errors.Is(unaidedErr, ErrUnreadable) {
			t.Fatalf("%x gives the errors %v and %v", data, err, unaidedErr)
		}
		return b, false
	}
	if !bytes.Equal(b.Encode(), data) || !bytes.Equal(unaided.Encode(), data) {
		t.Fatalf("%x encodes again as %x and %x", data, b.Encode(), unaided.Encode())
	}
	return b, true
}

// checkRefill holds a refill against arithmetic that cannot overflow.
func checkRefill(t *testing.T, before Bucket, now Instant) {
	after := before
	after.Refill(now)
	for i, l := range before.Policy.Limits {
		old, gained := before.balance(i), new(big.Int)
		switch {
		case now.Micros <= before.At:
		case l.Kind == Greedy:
			gained.Mul(big.NewInt(now.Micros-before.At), big.NewInt(l.Tokens))
			gained.Add(gained, big.NewInt(old.Progress)).Div(gained, big.NewInt(l.Period))
		case now.Micros >= old.Progress:
			gained.Mul(big.NewInt((now.Micros-old.Progress)/l.Period+1), big.NewInt(l.Tokens))
		}
		want := max(old.Tokens, l.Capacity)
		if sum := gained.Add(gained, big.NewInt(old.Tokens)); sum.Cmp(big.NewInt(want)) < 0 {
			want = sum.Int64()
		}
		if got := after.balance(i).Tokens; got != want {
			t.Fatalf("%+v under %+v refills from %d to %d as %d, want %d", old, l, before.At, now.Micros, got, want)
		}
	}
}

// checkWait wants a refused take to pass after its wait, and no sooner.
func checkWait(t *testing.T, b Bucket, op Op, now Instant) {
	take := Op{Verb: Take, N: op.N}
	r := b.Judge(take, now)
	if r.Wait < 0 || r.Wait > MaxWait && r.Wait != Never || r.OK != (r.Wait == 0) {
		t.Fatalf("%+v judges a take of %d as %+v", b, op.N, r)
	}
	// A damaged bucket may be overdue for a refill, which any time at all brings.
	overdue := slices.ContainsFunc(b.Policy.Order, func(i int) bool {
		return b.Policy.Limits[i].Kind != Greedy && b.balance(i).Progress <= b.At
	})
	if r.OK || r.Wait == Never || overdue {
		return
	}
	for _, wait := range []int64{r.Wait - 1, r.Wait} {
		later, then := b, Instant{Micros: now.Micros + wait}
		if later.Refill(then); later.Judge(take, then).OK != (wait == r.Wait) {
			t.Fatalf("%+v gives a take of %d a wait of %d, which is wrong after %d", b, op.N, r.Wait, wait)
		}
	}
}

// checkApply wants each balance to fall by what was taken, and to rise only as the verb allows.
func checkApply(t *testing.T, b *Bucket, op Op, now Instant) {
	before := *b
	r := b.Apply(op, now)
	if !within(r.Taken, 0, op.N) || r.Wait < 0 || !r.OK && !sameState(*b, before) {
		t.Fatalf("%+v on %+v gives %+v and %+v", op, before, r, *b)
	}
	for i, l := range b.Policy.Limits {
		old := before.balance(i).Tokens
		refunded := max(old, min(old+op.N, l.Capacity))
		least := max(old-r.Taken, -MaxBalance)
		most := least
		switch op.Verb {
		case Refund:
			least, most = refunded, refunded
		case Rebate, Release, Withdraw:
			most = refunded
		case Credit:
			if !within(op.Time, 1, int64(len(b.Policy.Limits))) || op.Time == int64(i+1) {
				least, most = min(old+op.N, MaxBalance), min(old+op.N, MaxBalance)
			}
		case Reset:
			least, most = l.Capacity, l.Capacity
		}
		if got := b.balance(i).Tokens; !within(got, least, most) {
			t.Fatalf("%+v turns %d tokens into %d, want from %d to %d", op, old, got, least, most)
		}
	}
}

func sameState(a, b Bucket) bool {
	sameDropped := func(x, y dropped) bool { return x.same(&y.Limit) && x.balance == y.balance }
	return a.Policy == b.Policy && a.At == b.At && a.Pause == b.Pause && a.Numbers == b.Numbers &&
		slices.Equal(a.list(), b.list()) && slices.EqualFunc(a.dropped(), b.dropped(), sameDropped)
}

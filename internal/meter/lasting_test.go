package meter

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/calendar"
)

// A machine that sleeps leaves its monotonic clock far behind the wall.
func TestARecordIsTheSameOnAnotherClock(t *testing.T) {
	const hour = 3_600_000_000
	wall := time.Date(2027, time.March, 1, 0, 30, 0, 0, time.UTC).UnixMicro()
	rate := func(kind Kind) Limit {
		return Limit{Name: kind.String(), Kind: kind, Capacity: 9, Tokens: 9, Initial: 9, Period: hour}
	}
	for _, limits := range [][]Limit{
		{rate(Greedy)}, {rate(Interval)}, {rate(Aligned)}, {rate(Window)}, {GrantLimit(9, wall+hour)},
		{{Kind: Calendar, Capacity: 9, Period: 31 * day, Calendar: &calendar.Calendar{Unit: calendar.Month, Zone: time.UTC}}},
		{{Kind: Ban, Capacity: 5, Period: hour, Lasts: hour}},
	} {
		p, on := NewPolicy(limits, Terms{Keep: 1}), func(skew, later int64) Instant { return Instant{wall + later - skew, skew} }
		var b, moved Bucket
		b.Create(p, on(50*hour, 0))
		b.Apply(Op{Verb: Charge, N: 4}, on(50*hour, 0))
		b.Apply(Op{Verb: Offend, N: 1}, on(50*hour, 0))
		stored := b
		stored.Rescale(50*hour, 0)
		if err := moved.Decode(stored.Encode(), p); err != nil {
			t.Fatal(p.Kind(), err)
		}
		moved.Rescale(0, -7*hour)
		before, after := on(50*hour, hour/10), on(-7*hour, hour/10)
		b.Refill(before)
		moved.Refill(after)
		if b.Read(0, before) != moved.Read(0, after) || b.TTL(before) != moved.TTL(after) {
			t.Errorf("%s: %+v became %+v", p.Kind(), b.Read(0, before), moved.Read(0, after))
		}
	}
}

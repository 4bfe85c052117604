package meter

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/big"
	"math/rand/v2"
	"testing"
)

const hour = 3_600_000_000

func TestAlignedRefillsFollowTheWallAndOthersDoNot(t *testing.T) {
	var b Bucket
	b.Create(NewPolicy([]Limit{
		{Name: "aligned", Kind: Aligned, Capacity: 9, Tokens: 1, Period: hour},
		{Name: "greedy", Kind: Greedy, Capacity: 9, Tokens: 1, Period: hour},
		{Name: "interval", Kind: Interval, Capacity: 9, Tokens: 1, Period: hour},
	}, Terms{Keep: 1}), Instant{Micros: hour / 2})

	for _, step := range []struct {
		now  Instant
		want [3]int64
	}{
		{Instant{Micros: hour/2 + 1, Skew: 2 * hour}, [3]int64{2, 0, 0}},
		{Instant{Micros: 3 * hour / 2, Skew: 0}, [3]int64{2, 1, 1}},
		{Instant{Micros: 3 * hour, Skew: 0}, [3]int64{3, 2, 2}},
	} {
		b.Refill(step.now)
		if got := [3]int64{b.Left(0), b.Left(1), b.Left(2)}; got != step.want {
			t.Errorf("at %v the balances are %v, want %v", step.now, got, step.want)
		}
	}
}

func TestScaleAgreesWithUnboundedArithmetic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(most int64) int64 { return 1 + random.Int64N(most)>>random.IntN(50) }
	for range 20_000 {
		from := Limit{Capacity: upTo(MaxTokens), Period: upTo(MaxPeriod)}
		to := Limit{Capacity: upTo(MaxTokens), Period: upTo(MaxPeriod)}
		tokens, fraction := upTo(MaxBalance)*(random.Int64N(3)-1), random.Int64N(from.Period)

		exact := new(big.Rat).Add(big.NewRat(tokens, 1), big.NewRat(fraction, from.Period))
		exact.Mul(exact, big.NewRat(to.Capacity, from.Capacity)).Mul(exact, big.NewRat(to.Period, 1))
		whole, part := new(big.Int).DivMod(new(big.Int).Div(exact.Num(), exact.Denom()), big.NewInt(to.Period), new(big.Int))
		gotWhole, gotPart := scale(tokens, fraction, &from, &to)
		if whole.CmpAbs(big.NewInt(MaxBalance)) > 0 {
			if gotWhole*int64(whole.Sign()) <= MaxBalance {
				t.Fatalf("%d+%d from %v to %v gives %d, want it past the bounds", tokens, fraction, from, to, gotWhole)
			}
		} else if gotWhole != whole.Int64() || gotPart != part.Int64() {
			t.Fatalf("%d+%d from %v to %v gives %d+%d, want %s+%s", tokens, fraction, from, to, gotWhole, gotPart, whole, part)
		}
	}
}

// stored is format 1: version 7, kept for 10 minutes, 100 a minute, with 40 tokens and a fraction.
var stored, _ = hex.DecodeString("01" + "07000000" + "0046c32300000000" + "01" +
	"01" + "6400000000000000" + "6400000000000000" + "0087930300000000" + "0000000000000000" + "02" + "316d" +
	"0010a5d4e8000000" + "0500000000000000" + "2800000000000000" + "0900000000000000")

func TestStoredFormat(t *testing.T) {
	policy := NewPolicy([]Limit{{Name: "1m", Kind: Greedy, Capacity: 100, Tokens: 100, Period: 60e6}}, Terms{Version: 7, Keep: 600e6})
	want := Bucket{Policy: policy, State: State{At: 1e12, Pause: 5, Numbers: [InlineNumbers]int64{40, 9}}}
	if got := want.Encode(); !bytes.Equal(got, stored) {
		t.Errorf("encoded as %x, want %x", got, stored)
	}
	var got Bucket
	if err := got.Decode(stored, policy); err != nil || got != want {
		t.Errorf("decoded as %+v with error %v, want %+v", got, err, want)
	}
	for size := range stored {
		if err := got.Decode(stored[:size], policy); !errors.Is(err, ErrUnreadable) {
			t.Errorf("the first %d bytes give error %v", size, err)
		}
	}
}

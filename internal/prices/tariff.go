// Package prices turns a language model's usage into a cost: in millionths of a dollar by a list of prices, or in
// tokens by a weight for each class. It uses no floats.
package prices

import (
	"errors"
	"maps"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/usage"
)

// Rate is what one token or one call costs, in 10^-12 of the cost's unit. Dollars for a million tokens
// are millionths of a dollar for one, so a price and a weight are read alike.
type Rate int64

const (
	// One is a weight of 1, or a dollar for a million.
	One Rate = 1_000_000_000_000

	mostRate      = 1_000_000 * One
	maxRateLength = 40
)

var errRate = errors.New("want a number from 0 to 1000000, such as 0.25")

// ParseRate reads a decimal number. It rounds to twelve decimals, which drops the noise of a number that was once a float.
func ParseRate(text string) (Rate, error) {
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) > maxRateLength || len(exponent) > len("-99") || strings.Trim(text, "0123456789.eE+-") != "" {
		return 0, errRate
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok || exact.Sign() < 0 || exact.Cmp(big.NewRat(int64(mostRate/One), 1)) > 0 {
		return 0, errRate
	}
	exact.Add(exact.Mul(exact, big.NewRat(int64(One), 1)), big.NewRat(1, 2))
	return Rate(new(big.Int).Quo(exact.Num(), exact.Denom()).Int64()), nil
}

// ParsePrice reads dollars for a million tokens or, if the class counts calls, for a thousand of those.
func ParsePrice(class usage.Class, text string) (Rate, error) {
	rate, err := ParseRate(strings.TrimPrefix(text, "$"))
	if class < usage.WebSearch {
		return rate, err
	} else if err != nil || rate > mostRate/1000 {
		return 0, errors.New("want a number from 0 to 1000, which is dollars for a thousand calls")
	}
	return rate * 1000, nil
}

// Rates are those that are stated, by class.
type Rates map[usage.Class]Rate

// Tariff is a rate for every class, by the size of the prompt. It is immutable.
type Tariff struct {
	tiers []tier
	// coversSearches says that it has a price for them, or a price for each call, which includes them.
	coversSearches bool
}

type tier struct {
	above int64
	rates [usage.ClassCount]Rate
}

// NewTariff takes the tiers by the size of prompt above which each applies. A tier keeps the rates that it does not state.
func NewTariff(base Rates, tiers map[int64]Rates) *Tariff {
	_, bySearch := base[usage.WebSearch]
	t, stated := &Tariff{coversSearches: bySearch || base[usage.Request] > 0}, Rates{}
	add := func(above int64, rates Rates) {
		maps.Copy(stated, rates)
		next := tier{above: above}
		for class := range usage.ClassCount {
			rate, has := stated[class]
			if like, fallsBack := usage.PricedAs[class]; !has && fallsBack {
				rate = next.rates[like]
			}
			next.rates[class] = rate
		}
		t.tiers = append(t.tiers, next)
	}
	add(-1, base)
	for _, above := range slices.Sorted(maps.Keys(tiers)) {
		add(above, tiers[above])
	}
	return t
}

// Weights returns the tariff of a budget of tokens. A token counts once, unless its class is listed.
func Weights(stated Rates) *Tariff {
	all := Rates{usage.Input: One, usage.Output: One}
	maps.Copy(all, stated)
	return NewTariff(all, nil)
}

// Cost returns what some usage costs, rounded up.
func (t *Tariff) Cost(parts []usage.Part) int64 {
	var s sum
	for i := range parts {
		s.add(t, &parts[i].Counts)
	}
	return s.roundedUp()
}

// sum is a cost in 10^-12 of its unit. It stops growing once it is over any cost that can be charged.
type sum struct{ high, low uint64 }

func (s *sum) add(t *Tariff, counts *usage.Counts) {
	i := len(t.tiers) - 1
	for prompt := counts.Prompt(); prompt <= t.tiers[i].above; {
		i--
	}
	for class, n := range counts {
		high, low := bits.Mul64(uint64(n), uint64(t.tiers[i].rates[class]))
		var carry uint64
		s.low, carry = bits.Add64(s.low, low, 0)
		s.high = min(s.high+high+carry, uint64(One)/4)
	}
}

func (s *sum) roundedUp() int64 {
	whole, rest := bits.Div64(s.high, s.low, uint64(One))
	return int64(min(whole+min(rest, 1), meter.MaxTokens))
}

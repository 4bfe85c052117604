package config

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/money"
	"github.com/sluice/sluice/internal/prices"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/usage"
)

const (
	maxPriceFileBytes = 16 << 20
	maxTiers          = 16
	// leastLikelyPrice is below the price of a million tokens of any model, and above that of one token.
	leastLikelyPrice = prices.One / 1000
)

func (d *decoder) decodePrices(n node) {
	d.prices = &prices.List{}
	found := n.decode(fields{
		"file": func(n node) {
			f, ok := file(maxPriceFileBytes)(n)
			if ok {
				n.noteSetting(fmt.Sprintf("%x", sha256.Sum256(f.data)))
				if err := d.prices.ReadFile(f.data); err != nil {
					d.fail(Position{File: f.path}, err.Error())
				}
			}
		},
		"web_search": func(n node) {
			if rate, ok := price(n, usage.WebSearch, prices.ParsePrice); ok {
				d.prices.SetWebSearch(rate)
			}
		},
		"models": func(n node) {
			byPattern := map[string]*prices.Tariff{}
			for _, e := range n.entries(strings.ToLower) {
				byPattern[strings.ToLower(strings.TrimSpace(e.name))] = d.tariff(e.value)
			}
			d.prices.SetOwn(byPattern)
		},
	})
	if found["file"].yaml == nil && found["models"].yaml == nil && len(d.errors) == 0 {
		n.failf("needs a file, or models")
	}
}

// classFields returns a field for each class, which adds what read gives to rates.
func classFields(rates prices.Rates, read func(usage.Class, string) (prices.Rate, error)) fields {
	known := fields{}
	for class, name := range usage.ClassNames {
		known[name] = func(n node) {
			if rate, ok := price(n, usage.Class(class), read); ok {
				rates[usage.Class(class)] = rate
			}
		}
	}
	return known
}

func price(n node, class usage.Class, read func(usage.Class, string) (prices.Rate, error)) (prices.Rate, bool) {
	written, ok := text(n)
	if !ok {
		return 0, false
	}
	rate, err := read(class, written)
	if err != nil {
		n.failf("%v, not %.40q", err, written)
	}
	return rate, err == nil
}

func (d *decoder) tariff(n node) *prices.Tariff {
	base, tiers := prices.Rates{}, map[int64]prices.Rates{}
	known, required := classFields(base, prices.ParsePrice), []string{"input", "output"}
	known["tiers"] = func(n node) {
		for i, item := range n.someItems() {
			var above int64
			rates := prices.Rates{}
			known := classFields(rates, prices.ParsePrice)
			known["above"] = set(&above, tokenCount)
			if item.decode(known, "above"); above > 0 && tiers[above] != nil || i == maxTiers {
				item.failf("there can be at most %d tiers, each with its own above", maxTiers)
			}
			tiers[above] = rates
		}
	}
	if n.has("request") {
		required = nil
	}
	n.decode(known, required...)
	for _, class := range []usage.Class{usage.Input, usage.Output} {
		if rate := base[class]; rate > 0 && rate < leastLikelyPrice {
			d.config.Doubts = append(d.config.Doubts, Error{n.at, fmt.Sprintf("%s: its %s looks like the price of a single token, but is read as dollars for a million", n.path, usage.ClassNames[class])})
			break
		}
	}
	return prices.NewTariff(base, tiers)
}

// priceUses gives a route's costs the units of their rules. provider is the route's, and may be zero.
func (d *decoder) priceUses(route, provider node, uses []Use) {
	var name string
	if provider.yaml != nil {
		name, _ = text(provider)
	}
	priced := false
	for i := range uses {
		switch use := &uses[i]; {
		case !use.Rule.Money && use.Cost.inMoney:
			route.failf("the rule %q has a cost in dollars, so its limits must be in dollars too", use.Rule.Name)
		case !use.Rule.Money:
		case use.Cost.Fixed > 0 && !use.Cost.inMoney:
			route.failf("the rule %q has limits in dollars, so give it a cost in dollars, such as $0.002, or cost: llm", use.Rule.Name)
		case use.Cost.weighted:
			route.failf("the rule %q has limits in dollars, so its tokens have prices and no weights; write cost: llm", use.Rule.Name)
		case use.Cost.LLM && len(use.Rule.SettleJSON) > 0:
			route.failf("the rule %q has limits in dollars, so settle_json would take a model's tokens for millionths of a dollar", use.Rule.Name)
		case use.Cost.LLM && d.prices == nil:
			route.failf("the rule %q counts a model's usage in dollars, so the file needs a prices block", use.Rule.Name)
		case use.Cost.LLM:
			book, known := d.prices.Book(name)
			if priced = true; !known && len(d.errors) == 0 {
				provider.failf("prices.file has no provider %.40q%s", name, Suggest(name, d.prices.Providers()))
			}
			use.Cost.Cost, use.Cost.words = request.PricedCost(book), "its model's price: an estimate at first, and then the usage that the response reports"
		}
	}
	if name != "" && !priced && len(d.errors) == 0 {
		provider.failf("needs a rule with cost: llm and a limit in dollars on this route")
	}
}

// amount reads a count or, if it has a $, dollars. It notes which in units, unless it is 0.
func amount(least int64, units map[bool]bool) reader[int64] {
	return func(n node) (int64, bool) {
		written, ok := text(n)
		if !ok {
			return 0, false
		}
		var value int64
		var err error
		isMoney := strings.HasPrefix(written, "$")
		if !isMoney {
			value, ok = integer(least, maxAmount)(n)
		} else if value, err = money.Parse(written); err != nil {
			n.failf("%v, not %.40q", err, written)
			return 0, false
		} else if ok = value >= least && value <= maxAmount; !ok {
			n.failf("want from %s to $1000000000, not %.40q", money.Format(least), written)
		}
		if value != 0 {
			units[isMoney] = true
		}
		return value, ok
	}
}

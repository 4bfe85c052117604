package prices

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/glob"
	"github.com/sluice/sluice/internal/payload"
	"github.com/sluice/sluice/internal/usage"
)

// Model is the prices of one model, or of several that have the same.
type Model struct {
	name string
	// prices are in order, and the last that applies wins. The first applies if none does.
	prices []datedTariff
	// ignored has the classes that it has a price for, and that Sluice does not count apart.
	ignored []string
	warned  atomic.Bool
	// ownName is set if the configuration itself lists the model, by its whole name.
	ownName bool
}

func (m *Model) isOwnName() bool { return m != nil && m.ownName }

type datedTariff struct {
	// Tariff is nil if the prices leave out the model's input.
	*Tariff
	// applies is nil if it always does.
	applies func(time.Time) bool
}

func (m *Model) at(now time.Time) *Tariff {
	for _, p := range slices.Backward(m.prices) {
		if p.applies == nil || p.applies(now) {
			return p.Tariff
		}
	}
	return m.prices[0].Tariff
}

// catalogue finds the first of some models that matches a name, which is in lower case.
type catalogue struct {
	// Most models are listed by whole names, so only the few other tests are tried in turn.
	byName map[string]*Model
	tests  []modelTest
}

type modelTest struct {
	matches func(name string) bool
	model   *Model
}

func (c *catalogue) add(m *Model, names []string, tests []func(string) bool) {
	if c.byName == nil {
		c.byName = map[string]*Model{}
	}
	for _, name := range names {
		c.byName[name] = cmp.Or(c.find(name), m)
	}
	for _, test := range tests {
		c.tests = append(c.tests, modelTest{test, m})
	}
}

func (c *catalogue) find(name string) *Model {
	if m := c.byName[name]; m != nil {
		return m
	}
	for _, test := range c.tests {
		if test.matches(name) {
			return test.model
		}
	}
	return nil
}

// provider is one that the file lists.
type provider struct {
	catalogue
	id string
	// isCalled and makes may be nil. They tell its other names, and the names of its own models.
	isCalled, makes func(string) bool
	// resells has the providers whose prices it has for the models that it does not list.
	resells []*provider
}

func (p *provider) lookUp(name string) *Model {
	if p == nil {
		return nil
	}
	m := p.find(name)
	for i := 0; m == nil && i < len(p.resells); i++ {
		m = p.resells[i].find(name)
	}
	return m
}

// List is the prices that a configuration has. It does not change once it is in use.
type List struct {
	own       catalogue
	fallback  *Model
	providers []*provider
	byID      map[string]*provider
	// searches is nil unless there is a price for the searches that a model's own tariff does not cover.
	searches *Tariff
}

// SetWebSearch prices the searches of every model that has no price for them.
func (l *List) SetWebSearch(rate Rate) { l.searches = NewTariff(Rates{usage.WebSearch: rate}, nil) }

// SetOwn gives the list the prices that win over the file's, by patterns in lower case. A whole name
// comes first, and then the longest pattern. "*" comes last, after the file.
func (l *List) SetOwn(byPattern map[string]*Tariff) {
	var patterns []string
	for pattern, tariff := range byPattern {
		switch m := (&Model{name: pattern, prices: []datedTariff{{Tariff: tariff}}}); {
		case pattern == "*":
			l.fallback = m
		case strings.Contains(pattern, "*"):
			patterns = append(patterns, pattern)
		default:
			m.ownName = true
			l.own.add(m, []string{pattern}, nil)
		}
	}
	slices.SortFunc(patterns, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, pattern := range patterns {
		l.own.add(&Model{name: pattern, prices: []datedTariff{{Tariff: byPattern[pattern]}}}, nil, []func(string) bool{glob.New(pattern).Match})
	}
}

// Providers returns the ids of those that the file lists.
func (l *List) Providers() (ids []string) {
	for _, p := range l.providers {
		ids = append(ids, p.id)
	}
	return ids
}

// Book is a List as one route uses it.
type Book struct {
	list *List
	// provider is nil unless the route names one.
	provider *provider
}

// Book returns the prices under a provider or, for "", under each model's own vendor. It reports false if the file has no such provider.
func (l *List) Book(name string) (*Book, bool) {
	name = strings.ToLower(name)
	b := &Book{l, l.byID[name]}
	if i := slices.IndexFunc(l.providers, func(p *provider) bool { return p.isCalled != nil && p.isCalled(name) }); b.provider == nil && i >= 0 && name != "" {
		b.provider = l.providers[i]
	}
	return b, name == "" || b.provider != nil
}

// find leaves out the fallback, and a model that has no tariff just now. The vendor is that of the API that was called.
func (b *Book) find(name, vendor string, now time.Time) *Model {
	name = payload.Fold(name)
	m := b.findExactly(name, vendor)
	// Gemini, Bedrock and many proxies take a prefix, as in models/gemini-2.5-pro. That must not reach a cheaper fallback.
	if slash := strings.LastIndexByte(name, '/'); m == nil && slash >= 0 {
		m = b.findExactly(name[slash+1:], vendor)
	}
	if m == nil || m.at(now) == nil {
		return nil
	}
	return m
}

func (b *Book) findExactly(name, vendor string) *Model {
	l := b.list
	if m := l.own.find(name); name == "" {
		return nil
	} else if m != nil {
		return m
	} else if b.provider != nil {
		return b.provider.lookUp(name)
	} else if m := l.byID[vendor].lookUp(name); m != nil {
		return m
	}
	for _, p := range l.providers {
		if p.makes != nil && p.makes(name) {
			return p.lookUp(name)
		}
	}
	return nil
}

// Quote is the prices of one call, as they were when it began.
type Quote struct {
	book *Book
	call *usage.Call
	at   time.Time
	// asked pairs with the call's models. It is the fallback alone if the call names none, and empty if there is no fallback either.
	asked []*Model
}

// Quote returns an error that wraps usage.ErrUncountable if a call would have no price.
func (b *Book) Quote(call *usage.Call, now time.Time) (*Quote, error) {
	q := &Quote{book: b, call: call, at: now}
	for _, name := range call.Models {
		m := cmp.Or(b.find(name, call.Vendor, now), b.list.fallback)
		if m == nil {
			return nil, fmt.Errorf("%w, since the model %q has no price", usage.ErrUncountable, name)
		}
		q.asked = append(q.asked, m)
	}
	switch {
	case call.Premium != "":
		return nil, fmt.Errorf("%w, since %.60q has no price", usage.ErrUncountable, call.Premium)
	case q.asked == nil && b.list.fallback != nil:
		q.asked = []*Model{b.list.fallback}
	case q.asked == nil && !call.Free:
		return nil, fmt.Errorf("%w, since it names no model", usage.ErrUncountable)
	}
	if call.Searches && b.list.searches == nil && slices.ContainsFunc(q.asked, func(m *Model) bool { return !m.at(now).coversSearches }) {
		return nil, fmt.Errorf("%w, since it may search the web, and prices.web_search is not set", usage.ErrUncountable)
	}
	return q, nil
}

// Cost returns what some usage costs in millionths of a dollar, rounded up once. A part whose own model has no
// price has that of the dearest model that the call names.
func (q *Quote) Cost(parts []usage.Part) (cost int64) {
	for i := range max(1, len(q.asked)) {
		var s sum
		for j := range parts {
			if m := q.modelOf(&parts[j], i); m != nil {
				tariff := m.at(q.at)
				s.add(tariff, &parts[j].Counts)
				if searches := q.book.list.searches; searches != nil && !tariff.coversSearches {
					s.add(searches, &parts[j].Counts)
				}
			}
		}
		cost = max(cost, s.roundedUp())
	}
	return cost
}

func (q *Quote) modelOf(part *usage.Part, candidate int) *Model {
	answered := q.book.find(part.Model, q.call.Vendor, q.at)
	if candidate >= len(q.asked) {
		return answered
	}
	asked := q.asked[candidate]
	// An answer often adds a date to the name, which must not take it from its own price to a pattern's or the file's.
	dated := asked.ownName && !answered.isOwnName() && strings.HasPrefix(payload.Fold(part.Model), asked.name+"-2")
	// On Bedrock the price depends on the region in the request's id, which the answer leaves out.
	if answered == nil || dated || q.call.Vendor == "aws" && asked != q.book.list.fallback {
		return asked
	}
	return answered
}

// Unwarned yields, once in a list's life, each model of the call that has prices which Sluice cannot apply, with their names.
func (q *Quote) Unwarned(yield func(model string, classes []string) bool) {
	for _, m := range q.asked {
		if m.ignored != nil && !m.warned.Swap(true) && !yield(m.name, m.ignored) {
			return
		}
	}
}

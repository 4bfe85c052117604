package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/testkit/fakeclock"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// book is a ledger, by the start of each period.
type book struct {
	mu      sync.Mutex
	periods map[int64]engine.Sums
	last    engine.Account
}

func (b *book) Post(a engine.Account, more *engine.Sums) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.periods == nil {
		b.periods = map[int64]engine.Sums{}
	}
	sums := b.periods[a.Start]
	for i := range more {
		sums[i] += more[i]
	}
	b.periods[a.Start], b.last = sums, a
}

// invoice is what a customer is billed for a period.
type invoice struct{ requests, used, credit, overage int64 }

func (b *book) invoices() (all []invoice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, start := range slices.Sorted(maps.Keys(b.periods)) {
		if s := b.periods[start]; s[engine.SumRequests] != 0 || s[engine.SumUsed] != 0 {
			all = append(all, invoice{s[engine.SumRequests], s[engine.SumUsed], s[engine.SumCreditUsed], s[engine.SumOverage]})
		}
	}
	return all
}

var billedPlans = map[string]struct{ included, overage int64 }{
	"free": {20, 0}, "basic": {30, 15}, "pro": {80, 40}, "scale": {50, meter.MaxTokens}, "staff": {},
}

func billedRule(name string, store *core.Store, ledger engine.Ledger) *engine.Rule {
	policies := engine.Policies{Own: *policy("10/month from billing"), Plans: map[string]core.Policy{"staff": core.Unlimited}}
	for plan, p := range billedPlans {
		if p.included > 0 {
			// On Redis Cluster, the rate makes each step span two hash slots.
			policies.Plans[plan] = *policy(fmt.Sprintf("1000000/s, %d/month from billing with overage %d", p.included, p.overage))
		}
	}
	return must(engine.NewRule(engine.Terms{Ledger: ledger, SettleHeader: "Cost"}, policies, core.Settings{Store: store, Name: name}))
}

func settleAt(t *testing.T, a *engine.Admission, cost int64) {
	a.Settle(t.Context(), engine.Response{Cost: func(string) (int64, bool) { return cost, true }})
	a.Done()
}

// customer is the simple model. It pays for one token at a time, and knows nothing of estimates.
type customer struct {
	plan                      string
	included, credit, overage int64
	invoices                  []invoice
}

func (c *customer) admits(cost int64) bool {
	p := billedPlans[c.plan]
	if p.overage == 0 {
		return p.included == 0 || cost <= p.included-c.included+c.credit
	}
	return cost <= max(0, p.included-c.included)+c.credit+max(0, p.overage-c.overage)
}

func (c *customer) pay(cost int64) {
	p, bill := billedPlans[c.plan], &c.invoices[len(c.invoices)-1]
	bill.requests, bill.used = bill.requests+min(cost, 1), bill.used+cost
	for range cost {
		switch {
		case p.included == 0:
		case c.included >= p.included && c.credit > 0:
			c.credit, bill.credit = c.credit-1, bill.credit+1
		case c.included >= p.included && p.overage > 0:
			c.overage, bill.overage = c.overage+1, bill.overage+1
		default:
			c.included++
		}
	}
}

func TestOverageAgreesWithASimpleModel(t *testing.T) {
	testserver.Long(t)
	seeds := map[string]uint64{"memory": 1000, "file": 20, "Redis": 30, "Cluster": 10, "PostgreSQL": 10}
	onStores(t, seeds, func(t *testing.T, seeds uint64, stores []*core.Store, clock *fakeclock.Clock) {
		for seed := range seeds {
			clock.Set(time.Date(2027, time.January, 10, 0, 0, 0, 0, time.UTC))
			playCustomer(t, seed, stores, clock)
		}
	})
}

func playCustomer(t *testing.T, seed uint64, stores []*core.Store, clock *fakeclock.Clock) {
	var e engine.Engine
	var ledger book
	var rules []*engine.Rule
	var story []string
	for _, store := range stores {
		rules = append(rules, billedRule(fmt.Sprint("r", seed), store, &ledger))
	}
	random, plans := rand.New(rand.NewPCG(seed, 3)), slices.Sorted(maps.Keys(billedPlans))
	model := customer{plan: pick(random, plans), invoices: []invoice{{}}}
	for range steps {
		// A replica remembers a refusal for a moment.
		clock.Advance(time.Second)
		cost, roll := 1+random.Int64N(15), random.IntN(100)
		c := pick(random, rules).Resolve(engine.Subject{Key: alice.Key, Customer: engine.Customer{Plan: model.plan}}, cost)
		story = append(story, fmt.Sprint(roll, " of ", cost, " on ", model))
		switch limited := model.plan != "staff"; {
		case roll < 10:
			model.plan = pick(random, plans)
		case roll < 18 && limited:
			op, _ := c.Budget.CreditOp(cost, "")
			expect(t, "the credit's error", c.Apply(t.Context(), op, nil), nil)
			model.credit += cost
		case roll < 20 && limited:
			expect(t, "the reset's error", c.Apply(t.Context(), meter.Op{Verb: meter.Reset}, nil), nil)
			model.included, model.overage = 0, 0
		case roll < 22:
			clock.Set(clock.Now().AddDate(0, 1, 0))
			model.included, model.overage, model.invoices = 0, 0, append(model.invoices, invoice{})
		case roll < 28:
			expect(t, "the charge's error", engine.Spend(t.Context(), []engine.Charge{c}, &world{}, nil), nil)
			model.pay(cost)
		default:
			a := e.Admit(t.Context(), engine.Request{Charges: []engine.Charge{c}})
			if admitted := a.Verdict.Outcome == engine.Allowed; admitted != model.admits(cost) {
				t.Fatalf("seed %d: the last request is %s:\n%s", seed, a.Verdict.Outcome, lines(story))
			} else if admitted {
				cost = pick(random, []int64{cost, cost, 0, random.Int64N(20)})
				settleAt(t, &a, cost)
				model.pay(cost)
			}
		}
		want := slices.DeleteFunc(slices.Clone(model.invoices), func(i invoice) bool { return i == invoice{} })
		if got := ledger.invoices(); !slices.Equal(got, want) {
			t.Fatalf("seed %d: the ledger has %v, want %v:\n%s", seed, got, want, lines(story))
		}
	}
}

func (w *world) billed(cost int64, rule *engine.Rule) *engine.Admission {
	return w.admit(rule.Resolve(engine.Subject{Key: alice.Key, Customer: engine.Customer{Plan: "scale"}}, cost))
}

func TestEstimatesThatOverlapLeaveNoOverageThatWasNotUsed(t *testing.T) {
	w, ledger := newWorld(t), &book{}
	rule := billedRule("api", w.store, ledger)
	first, second, third := w.billed(40, rule), w.billed(40, rule), w.billed(40, rule)
	expect(t, "what is posted before a request ends", len(ledger.periods), 0)
	settleAt(t, third, 10)
	settleAt(t, first, 10)
	settleAt(t, second, 35)
	expect(t, "the invoices", fmt.Sprint(ledger.invoices()), "[{3 55 0 5}]")
}

func TestARequestIsBilledItsSettledCostInThePeriodThatAdmittedIt(t *testing.T) {
	for name, between := range map[string]func(*world, *engine.Rule){
		"the period ends": func(w *world, _ *engine.Rule) { w.clock.Advance(32 * 24 * time.Hour) },
		"a reset": func(_ *world, rule *engine.Rule) {
			expect(t, "the reset's error", new(rule.Resolve(alice, 0)).Apply(t.Context(), meter.Op{Verb: meter.Reset}, nil), nil)
		},
	} {
		w, ledger := newWorld(t), &book{}
		rule := billedRule("api", w.store, ledger)
		a := w.billed(500, rule)
		between(w, rule)
		settleAt(t, a, 60)
		expect(t, "the invoices after "+name, fmt.Sprint(ledger.invoices()), "[{1 60 0 10}]")
	}
}

func TestPeriodsFollowTheCustomersClocksAndBillingDay(t *testing.T) {
	for _, plan := range []string{"pro", "staff"} {
		w, ledger := newWorld(t), &book{}
		rule, berlin := billedRule("api", w.store, ledger), must(time.LoadLocation("Europe/Berlin"))
		subject := engine.Subject{Key: alice.Key, Customer: engine.Customer{Plan: plan, Account: calendar.Account{Start: "2026-12-31", Zone: "Europe/Berlin"}}}
		for _, row := range []string{
			"2027-02-27T23:59:59+01:00 2027-01-31T00:00:00+01:00 2027-02-28T00:00:00+01:00",
			"2027-02-28T00:00:00+01:00 2027-02-28T00:00:00+01:00 2027-03-31T00:00:00+02:00",
			"2027-03-30T23:59:59+02:00 2027-02-28T00:00:00+01:00 2027-03-31T00:00:00+02:00",
			"2027-03-31T00:00:00+02:00 2027-03-31T00:00:00+02:00 2027-04-30T00:00:00+02:00",
			"2027-10-31T02:30:00+01:00 2027-10-31T00:00:00+02:00 2027-11-30T00:00:00+01:00",
		} {
			w.clock.Set(must(time.Parse(time.RFC3339, strings.Fields(row)[0])))
			w.admit(rule.Resolve(subject, 1)).Done()
			show := func(micros int64) string { return time.UnixMicro(micros).In(berlin).Format(time.RFC3339) }
			a := ledger.last
			expect(t, "the time and the period on "+plan, show(a.At)+" "+show(a.Start)+" "+show(a.End), row)
			expect(t, "the zone", a.Calendar.Zone.String(), "Europe/Berlin")
		}
	}
}

func TestAShorterQuotaPostsItsSettledCountAndBillsNothing(t *testing.T) {
	w, ledger := newWorld(t), &book{}
	w.clock.Set(time.Date(2027, time.January, 10, 12, 0, 0, 0, time.UTC))
	policies := engine.Policies{Own: *policy("50/day in UTC, 100/month")}
	rule := must(engine.NewRule(engine.Terms{Ledger: ledger, SettleHeader: "Cost"}, policies, core.Settings{Store: w.store, Name: "api"}))
	settleAt(t, w.admit(rule.Resolve(alice, 40)), 15)
	expect(t, "the invoices", fmt.Sprint(ledger.invoices()), "[{1 15 0 0}]")
	for _, day := range []int{1, 10} {
		start := time.Date(2027, time.January, day, 0, 0, 0, 0, time.UTC)
		expect(t, fmt.Sprint("the count since ", start), ledger.periods[start.UnixMicro()][engine.SumStoredIncluded], 15)
	}
}

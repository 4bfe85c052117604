package sluice_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

func TestTheNewKindsInShortForm(t *testing.T) {
	for written, want := range map[string]string{
		"1000/month":                      "1000 per month",
		" 1000 PER Month ":                "1000 per month",
		"5/week":                          "5 per week",
		"500/day":                         "500 per 1d",
		"500/day aligned":                 "500 per 1d aligned",
		"500/day in UTC":                  "500 per day in UTC",
		"500/day in Asia/Shanghai":        "500 per day in Asia/Shanghai",
		"9/quarter from 2026-02-28":       "9 per quarter from 2026-02-28",
		"9/year from 2026-02-01 in Japan": "9 per year in Japan from 2026-02-01",
		"9/year FROM Billing":             "9 per year from billing",
		"10000/1H30M":                     "10000 per 90m",
		"100/MIN":                         "100 per 1m",
		"100/5MS":                         "100 per 5ms",
		"3 In Flight":                     "3 in flight",
		"Blocked":                         "blocked",

		"200/week in Europe/Berlin from 2026-01-07T09:00": "200 per week in Europe/Berlin from 2026-01-07T09:00",
	} {
		policy := parse(written)
		expect(t, written, policy.String(), want)
		expect(t, want+", read again", parse(want).String(), want)
		expect(t, written+" looks unlimited", len(policy.Limits()) == 0, false)
	}
}

func TestAPeriodOfACapitalMIsRefused(t *testing.T) {
	for _, limit := range []string{"10000/1M", "10/M", "10r/M", "10 per 3 M", "10/1.5M", "10/+1M", "10/1M aligned", "10/M in UTC", "10/1M from billing"} {
		_, err := sluice.ParsePolicy(limit)
		expectError(t, err, "write month for a month, or 1m for a minute")
	}
}

func TestMistakesInTheNewKinds(t *testing.T) {
	for cause, limits := range map[string][]string{
		`unknown period "mnth"`:       {"10/mnth"},
		"Mars/Olympus":                {"10/month in Mars/Olympus"},
		`"Local"`:                     {"10/month in Local"},
		"2026-02-31":                  {"10/month from 2026-02-31"},
		"needs a period of a day":     {"10/hour in UTC"},
		"one count for each unit":     {"10/month", "20/month in Asia/Tokyo"},
		"cannot be listed with other": {"3 in flight", "10/s"},
		"must be from 1":              {"0 in flight"},
	} {
		_, err := sluice.ParsePolicy(limits...)
		expectError(t, err, cause)
	}
}

func TestABucketKeepsACalendarQuota(t *testing.T) {
	// A bubble's clock starts at midnight on 1 January 2000.
	synctest.Test(t, func(t *testing.T) {
		bucket := sluice.NewBucket(parse("10/month", "8/s"))
		expect(t, "left", must(bucket.Take(8)).Remaining(), 0)
		time.Sleep(time.Hour)
		expect(t, "the wait", must(bucket.Take(3)).RetryAfter(), 31*24*time.Hour-time.Hour)
		time.Sleep(31 * 24 * time.Hour)
		expect(t, "allowed in February", must(bucket.Take(8)).Allowed(), true)
	})
}

func TestBlockedTouchesNoStore(t *testing.T) {
	backend := &faultyBackend{}
	store := openStore(t, backend, sluice.StoreConfig{})
	d := must(sluice.TakeAll(t.Context(), limiterOn(store, "a", "9/h").Claim("k", 1), limiterOn(store, "b", "blocked").Claim("k", 1)))
	expect(t, "refused for good", !d.Allowed() && d.Never(), true)
	expect(t, "calls of the store", len(backend.batches()), 0)
	expect(t, "a bucket admits", sluice.NewBucket(sluice.Blocked()).Allow(), false)
}

func TestEveryKindSharesOneRoundTrip(t *testing.T) {
	backend := &faultyBackend{}
	store := openStore(t, backend, sluice.StoreConfig{Timeout: time.Minute})
	mixed := must(sluice.NewLimiter(sluice.Config{Name: "a", Policy: parse("9/s", "90/day in UTC", "900/month"), Store: store, Ban: sluice.Ban{For: time.Hour}}))
	d := must(sluice.TakeAll(t.Context(), mixed.Claim("k", 1), limiterOn(store, "b", "3 in flight").Claim("k", 1)))
	defer d.Release()
	expect(t, "round trips", len(backend.batches()), 1)
	expect(t, "records", len(backend.batches()[0]), 5)
}

func TestARefusalWithoutTheStoreIsNoOffence(t *testing.T) {
	for _, mode := range []sluice.OnStoreError{sluice.Local, sluice.Deny} {
		synctest.Test(t, func(t *testing.T) {
			backend := &faultyBackend{}
			limiter := must(sluice.NewLimiter(sluice.Config{
				Name: "l", Policy: parse("1/h"), Store: openStore(t, backend, sluice.StoreConfig{}), OnStoreError: mode, Ban: sluice.Ban{For: time.Hour},
			}))
			backend.fail(errDown)
			for range 5 {
				left, _ := must(limiter.Take(t.Context(), "k", 1)).Ban()
				expect(t, "the ban", left, 0)
			}
			backend.fail(nil)
			time.Sleep(time.Second)
			expect(t, "allowed once the store is back", must(limiter.Take(t.Context(), "k", 1)).Allowed(), true)
		})
	}
}

func TestASecondSettlementUndoesASurchargeInALaterPeriod(t *testing.T) {
	for _, limit := range []string{"1000/day in UTC", "1000/day aligned"} {
		for finalCost, want := range map[int64]int64{15: 995, 10: 1000, 3: 1000} {
			synctest.Test(t, func(t *testing.T) {
				limiter := limiterOn(nil, "l", limit)
				time.Sleep(24*time.Hour - time.Second)
				d := must(limiter.Take(t.Context(), "k", 10))
				time.Sleep(2 * time.Second)
				d = must(sluice.Settle(t.Context(), must(sluice.Settle(t.Context(), d, 900)), finalCost))
				expect(t, limit, d.Remaining(), want)
				expect(t, "taken", d.Taken(), finalCost)
			})
		}
	}
}

func TestAZonesSpellingDoesNotDependOnEarlierOnes(t *testing.T) {
	parse("1/month in America/Port-au-Prince", "1/week in europe/berlin")
	_, err := sluice.ParsePolicy("1/month in america/port-au-prince")
	expectError(t, err, "IANA")
}

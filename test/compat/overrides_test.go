package compat

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// The releases kept an overridden key's balance in the rule's own bucket. Those since the first also
// charged its plan's bucket, and the emptier of the two decided.
const overridden = `
decisions: {listen: "$DECISIONS"}
rules:
  api:
    key: api_key
    limit: 10/3650d
    version: 2
    on_change: as_is
    plans: {pro: 20/3650d, team: 25/3650d, staff: unlimited}
    overrides: {"api_key:ann": 5/3650d, "api_key:bob": 6/3650d, "api_key:cat": [4/3650d, 50/3000d]}
routes: {match: /, upstream: "$UPSTREAM", rules: api}
`

func TestAKeyWithAnOverrideInTheFileKeepsItsBalance(t *testing.T) {
	tell(t, everyRelease, overridden, func(s *site) {
		s.Expect("200·4 200·3", "/", ann)
		s.Expect("200·5 200·4", "/", bob)
		s.Expect("200·3", "/", cat)

		// The admin API is the first to read two of the keys, and a request is the first to read the third.
		s.upgrade()
		s.shows("3 of 5", "api", "api_key:ann")
		s.shows("4 of 6", "api", "api_key:bob")
		s.Expect("200·2 200·1 200·0 429·0", "/", ann)
		s.Expect("200·3 200·2", "/", bob)
		s.Expect("200·2 200·1 200·0 429·0", "/", cat)
		s.shows("0 of 4, 46 of 50", "api", "api_key:cat")

		// The old bucket is still there, and must not be handed out again.
		s.restart()
		s.Expect("200·1 200·0 429·0", "/", bob)
		s.Expect("429·0", "/", cat)
	})
}

func TestAnOverrideOfAKeyWithoutPlansKeepsItsBalance(t *testing.T) {
	tell(t, everyRelease, `
rules: {api: {key: api_key, limit: 10/3650d, on_change: reset, overrides: {"api_key:bob": 3/3650d aligned}}}
routes: {match: /, upstream: "$UPSTREAM", rules: api}
`, func(s *site) {
		s.Expect("200·2", "/", bob)

		s.upgrade()
		s.shows("2 of 3", "api", "api_key:bob")
		s.Expect("200·1 200·0 429·0", "/", bob)
	})
}

func TestAKeyThatSpentUnderItsPlanBeforeItsOverrideGoesOnFromWhatTheReleaseLeft(t *testing.T) {
	tell(t, everyRelease, overridden, func(s *site) {
		s.decide("take", `{"claims": [{"rule": "api", "key": "api_key:dan", "plan": "pro", "cost": 17}]}`)
		s.edit(`overrides: {`, `overrides: {"api_key:dan": 30/3650d, `)
		if s.release == testserver.FirstRelease {
			// It began a new bucket, and never looked at the plan's again.
			s.Expect("200·29", "/", dan)
			s.upgrade()
			s.Expect("200·28", "/", dan)
			return
		}
		// The plan's bucket has 2 left, and the rule's own has 29.
		s.Expect("200·2", "/", dan)
		s.upgrade()
		s.shows("2 of 30", "api", "api_key:dan")
		s.Expect("200·1 200·0 429·0", "/", dan)
	})
}

func TestAnOverriddenKeyGainsNothingFromAChangeOfPlan(t *testing.T) {
	tell(t, everyRelease, overridden, func(s *site) {
		s.Expect("200·5 200·4 200·3", "/", bob)
		s.Expect("200·3 200·2", "/", cat)
		s.edit("plan: Pro", "plan: team")
		// Bob's new plan now has a fuller bucket than the rule's own. Cat's has none yet.
		s.Expect("200·2", "/", bob)

		s.upgrade()
		s.shows("2 of 6", "api", "api_key:bob")
		s.Expect("200·1 200·0 429·0", "/", bob)
		s.Expect("200·1 200·0 429·0", "/", cat)
	})
}

// No release gave such a key a bucket under its plan.
func TestAnOverriddenKeyOnAnUnlimitedPlanKeepsItsBalance(t *testing.T) {
	tell(t, everyRelease, overridden+strings.ReplaceAll(clients, "Pro", "staff"), func(s *site) {
		s.Expect("200·5 200·4", "/", bob)

		s.upgrade()
		s.shows("4 of 6", "api", "api_key:bob")
		s.Expect("200·3", "/", bob)
	})
}

func TestAKeyThatWasIdleSinceItsOverrideBeganKeepsItsPlansBalance(t *testing.T) {
	tell(t, everyRelease, overridden, func(s *site) {
		s.decide("take", `{"claims": [{"rule": "api", "key": "api_key:dan", "plan": "pro", "cost": 18}]}`)
		s.edit(`overrides: {`, `overrides: {"api_key:dan": 20/3650d aligned, `)

		s.upgrade()
		s.Expect("200·1 200·0 429·0", "/", dan)
	})
}

func TestAnOverriddenKeyKeepsItsCreditAndItsDebt(t *testing.T) {
	tell(t, everyRelease, overridden, func(s *site) {
		s.edit(`overrides: {`, `overrides: {"api_key:dan": {capacity: 100, period: 3650d, initial: 0}, `)
		s.credit("api", "api_key:dan", 50)
		s.Expect("200·49", "/", dan)
		s.credit("api", "api_key:bob", 2)
		s.decide("charge", `{"claims": [{"rule": "api", "key": "api_key:cat", "plan": "pro", "cost": 7}]}`)

		s.upgrade()
		s.Expect("200·48", "/", dan)
		s.Expect("200·7 200·6 200·5 200·4 200·3 200·2 200·1 200·0 429·0", "/", bob)
		s.Expect("429·0", "/", cat)
		s.shows("-3 of 4, 43 of 50", "api", "api_key:cat")
	})
}

func TestAnOverriddenKeyKeepsItsQuotaAndItsPause(t *testing.T) {
	tell(t, sinceQuotas, overridden, func(s *site) {
		s.edit(`overrides: {`, `overrides: {"api_key:dan": [30/3650d, 4/year], `)
		s.Expect("200·3 200·2", "/", dan)
		// With no plan in the call, the release pauses the rule's own bucket alone.
		s.decide("pause", `{"ttl": "1h", "claims": [{"rule": "api", "key": "api_key:bob"}]}`)

		s.upgrade()
		s.shows("28 of 30, 2 of 4", "api", "api_key:dan")
		s.Expect("200·1 200·0 429·0", "/", dan)
		s.Expect("429·0", "/", bob)
		s.leftOfAnHour("the pause", s.bucket("api", "api_key:bob").PausedForMS)
	})
}

func TestAnOverrideThatEqualsTheRulesOwnLimitKeepsItsBalance(t *testing.T) {
	tell(t, everyRelease, overridden, func(s *site) {
		s.edit(`overrides: {`, `overrides: {"api_key:dan": 10/3650d, `)
		s.Expect("200·9 200·8", "/", dan)
		s.edit("plan: Pro", "plan: team")

		s.upgrade()
		s.Expect("200·7", "/", dan)
	})
}

func TestTheOldBucketOfAnOverriddenKeyCannotUndoAReset(t *testing.T) {
	tell(t, everyRelease, strings.Replace(overridden, "version: 2", "keep: 1s", 1), func(s *site) {
		s.Expect("200·5 200·4 200·3 200·2 200·1 200·0", "/", bob)

		s.upgrade()
		s.Admin(http.MethodPost, "/v1/buckets/reset", object{"rule": "api", "key": "api_key:bob"}, nil)
		testserver.Eventually(s.t, "the store forgets the full bucket", func() bool { return !s.bucket("api", "api_key:bob&plan=pro").Exists })
		s.restart()
		s.Expect("200·5", "/", bob)
	})
}

// A token has its own plan, so the admin API must find the key's bucket without knowing it.
func TestTheAdminAPIFindsAnOverriddenKeyWhosePlanItDoesNotKnow(t *testing.T) {
	tell(t, everyRelease, `
decisions: {listen: "$DECISIONS"}
rules: {api: {limit: 10/3650d, plans: {pro: 20/3650d}, overrides: {"user:eve": 6/3650d}}}
`, func(s *site) {
		const take = `{"claims": [{"rule": "api", "key": "user:eve", "plan": "pro", "cost": 2}]}`
		s.decide("take", take)

		s.upgrade()
		s.shows("4 of 6", "api", "user:eve")
		s.decide("take", take)
		s.shows("2 of 6", "api", "user:eve")
	})
}

func TestOverridesSetAtRunTimeStayInForceOverTheSameBalances(t *testing.T) {
	tell(t, sinceQuotas, overridden, func(s *site) {
		set := func(key, limit, ttl string) {
			s.Admin(http.MethodPut, "/v1/overrides", object{"rule": "api", "key": key, "limit": limit, "ttl": ttl, "note": "for " + key}, nil)
		}
		list := func() string {
			var answer struct{ Overrides json.RawMessage }
			s.Admin(http.MethodGet, "/v1/overrides", nil, &answer)
			return string(answer.Overrides)
		}
		set("api_key:ann", "blocked", "")
		set("api_key:bob", "60/3650d", "1h")
		set("api_key:cat", "unlimited", "")
		set("api_key:dan", "40/3650d, 100/year", "")
		// Under any on_change but proportional, the release lets an override begin a little later.
		testserver.Eventually(s.t, "the last override begins", func() bool { return len(s.bucket("api", "api_key:dan").Limits) == 2 })
		s.Expect("403", "/", ann)
		s.decide("take", `{"claims": [{"rule": "api", "key": "api_key:bob", "plan": "pro", "cost": 29}]}`)
		s.Expect("200·39 200·38 200·37", "/", dan)
		listed := list()

		// The list has each override's limit and note, and the times when it was set and when it ends.
		s.upgrade()
		testserver.Eventually(s.t, "the gateway has read the overrides", func() bool { return strings.Count(list(), `"note"`) == 4 })
		if got := list(); got != listed {
			s.t.Errorf("the overrides are\n%s\nand were\n%s", got, listed)
		}
		s.shows("31 of 60", "api", "api_key:bob")
		s.shows("37 of 40, 97 of 100", "api", "api_key:dan")
		s.Expect("403", "/", ann)
		s.Expect("200·30", "/", bob)
		s.Expect("200 200 200 200 200", "/", cat)
		s.Expect("200·36", "/", dan)

		// Each key goes back to the same share of its usual limit.
		s.Admin(http.MethodDelete, "/v1/overrides?rule=api&key=api_key:bob", nil, nil)
		s.Admin(http.MethodDelete, "/v1/overrides?rule=api&key=api_key:dan", nil, nil)
		s.Expect("200·2", "/", bob)
		s.Expect("200·17", "/", dan)
	})
}

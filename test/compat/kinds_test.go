package compat

import (
	"fmt"
	"testing"
	"time"
)

func TestQuotasKeepTheirCountsDatesAndCredit(t *testing.T) {
	// The billing day is at least ten days ago, and one that every month has.
	tokyo := time.FixedZone("Asia/Tokyo", 9*60*60)
	year, month, day := time.Now().AddDate(0, 0, -10).Date()
	start := time.Date(year, month, min(day, 28), 0, 0, 0, 0, tokyo)
	tell(t, sinceQuotas, fmt.Sprintf(`
identity:
  api_keys:
    clients:
      - {id: ann, key: key-of-ann}
      - {id: bob, key: key-of-bob, plan: pro, billing_start: %[1]s, zone: Asia/Tokyo}
      - {id: cat, key: key-of-cat}
      - {id: dan, key: key-of-dan}
decisions: {listen: "$DECISIONS"}
rules:
  api: {key: api_key, limit: 3/year in Asia/Tokyo from %[1]s, plans: {pro: [20/3650d, 10/month from billing]}}
routes: {match: /, upstream: "$UPSTREAM", rules: api}
`, start.Format(time.DateOnly)), func(s *site) {
		s.Expect("200·2 200·1 200·0", "/", ann)
		s.credit("api", "api_key:ann", 3)
		s.Expect("200·2", "/", ann)
		s.Expect("200·9 200·8", "/", bob)
		s.decide("charge", `{"claims": [{"rule": "api", "key": "api_key:cat", "cost": 5}]}`)
		s.decide("pause", `{"ttl": "1h", "claims": [{"rule": "api", "key": "api_key:dan"}]}`)

		s.upgrade()
		if q := s.shows("2 of 3", "api", "api_key:ann").Limits[0]; q.Used != 4 || q.Credit != 2 || !q.ResetsAt.Equal(start.AddDate(1, 0, 0)) {
			s.t.Errorf("ann's quota is %+v, want 4 used and 2 of credit, for a year from %s", q, start)
		}
		if q := s.shows("18 of 20, 8 of 10", "api", "api_key:bob").Limits[1]; q.Used != 2 || !q.ResetsAt.Equal(start.AddDate(0, 1, 0)) {
			s.t.Errorf("bob's quota is %+v, want 2 used, for a month from %s", q, start)
		}
		s.shows("-2 of 3", "api", "api_key:cat")
		s.leftOfAnHour("the pause", s.bucket("api", "api_key:dan").PausedForMS)
		s.Expect("200·1 200·0 429·0", "/", ann)
		s.Expect("200·7", "/", bob)
		s.Expect("429·0", "/", cat)
		s.Expect("429·0", "/", dan)
	})
}

func TestBansAndCountedOffencesAreKept(t *testing.T) {
	tell(t, sinceQuotas, `
rules: {api: {key: api_key, limit: 1/3650d, plans: {pro: 2/3650d}, ban: {after: 3, for: 1h}}}
routes: {match: /, upstream: "$UPSTREAM", rules: api}
`, func(s *site) {
		s.Expect("200·0 429·0 429·0 429·0", "/", ann)
		// With tokens to spend, only the ban can refuse her.
		s.credit("api", "api_key:ann", 1)
		s.Expect("200·1 200·0 429·0", "/", bob)

		s.upgrade()
		s.leftOfAnHour("ann's ban", s.bucket("api", "api_key:ann").BannedForMS)
		s.Expect("429·0", "/", ann)
		s.Expect("429·0", "/", bob)
		if s.bucket("api", "api_key:bob").BannedForMS != 0 {
			s.t.Error("bob's second offence got him banned")
		}
		s.Expect("429·0", "/", bob)
		s.leftOfAnHour("the ban for bob's third offence", s.bucket("api", "api_key:bob").BannedForMS)
	})
}

// hit makes Envoy's call for a user, and checks the code and what remains.
func (s *site) hit(want, user string, hits int) {
	s.t.Helper()
	var answer struct {
		OverallCode string
		Statuses    [1]struct{ LimitRemaining int }
	}
	s.post(s.envoy+"/json", fmt.Sprintf(`{"domain": "edge", "hitsAddend": %d, "descriptors": [{"entries": [{"key": "user", "value": %q}]}]}`, hits, user), &answer)
	if got := fmt.Sprint(answer.OverallCode, "·", answer.Statuses[0].LimitRemaining); got != want {
		s.t.Errorf("%d hits of %s got %s, want %s", hits, user, got, want)
	}
}

func TestEnvoysWindowsGoOnCounting(t *testing.T) {
	tell(t, sinceQuotas, `
rules: {api: {limit: 1/3650d}}
envoy:
  listen: "$ENVOY"
  domains: [{domain: edge, descriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 10}}]}]
`, func(s *site) {
		s.hit("OK·3", "ann", 7)
		s.hit("OVER_LIMIT·0", "bob", 15)

		s.upgrade()
		s.hit("OK·1", "ann", 2)
		s.hit("OVER_LIMIT·0", "ann", 2)
		s.hit("OVER_LIMIT·0", "bob", 1)
		// A higher limit shows that the hits above the old one were kept too.
		s.edit("requests_per_unit: 10", "requests_per_unit: 20")
		s.hit("OK·3", "bob", 1)
	})
}

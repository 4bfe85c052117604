package compat

import "testing"

// With on_change: reset, any difference in how a limit is read would refill its bucket.
const rates = `
trusted_proxies: [127.0.0.1]
grants: {secret: the secret that signs these grants}
decisions: {listen: "$DECISIONS"}
rules:
  addresses: &strict {limit: 10/3650d, on_change: reset, on_store_error: deny}
  secrets: {<<: *strict, key: ["header:Authorization", "query:token", "cookie:session"]}
  pairs: {<<: *strict, key: "tenant + param:id"}
  everyone: {<<: *strict, key: global}
  clients: {<<: *strict, key: [api_key, ip], plans: {Pro: 20/3650d aligned, anonymous: 3/3650d interval}}
  several: {<<: *strict, key: api_key, limit: [50/3000d, 4/3650d]}
  settled: {<<: *strict, key: api_key, limit: 100/3650d aligned, cost: 10, settle_header: X-Cost}
routes:
  - {match: /addresses, upstream: &upstream "$UPSTREAM", rules: addresses}
  - {match: /secrets, upstream: *upstream, rules: secrets}
  - {match: "/pairs/{id}", upstream: *upstream, rules: pairs}
  - {match: /everyone, upstream: *upstream, rules: everyone}
  - {match: /clients, upstream: *upstream, rules: clients}
  - {match: /several, upstream: *upstream, rules: several}
  - {match: /settled, upstream: *upstream, rules: settled}
`

func TestEveryKindOfKeyFindsItsBalance(t *testing.T) {
	tell(t, everyRelease, rates, func(s *site) {
		each := func(want string) {
			s.Expect(want, "/addresses")
			s.Expect(want, "/addresses", "X-Forwarded-For: 2001:db8:1:2::9")
			s.Expect(want, "/secrets", "Authorization: Bearer k1")
			s.Expect(want, "/secrets?token=a%20b")
			s.Expect(want, "/secrets", `Cookie: session="abc"`)
			s.Expect(want, "/pairs/ISBN%2D1", bob)
			s.Expect(want, "/everyone")
		}
		each("200·9 200·8")

		s.upgrade()
		s.shows("8 of 10", "addresses", "ip:127.0.0.1")
		s.shows("8 of 10", "everyone", "global")
		each("200·7 200·6")
	})
}

func TestPlansAndSeveralLimitsKeepTheirBalances(t *testing.T) {
	tell(t, everyRelease, rates, func(s *site) {
		s.Expect("200·9", "/clients", ann)
		s.Expect("200·19 200·18", "/clients", bob)
		s.Expect("200·2 200·1 200·0 429·0", "/clients")
		s.Expect("200·3 200·2", "/several", ann)

		s.upgrade()
		s.shows("9 of 10", "clients", "api_key:ann")
		s.shows("18 of 20", "clients", "api_key:bob")
		s.shows("0 of 3", "clients", "ip:127.0.0.1")
		s.shows("48 of 50, 2 of 4", "several", "api_key:ann")
		s.Expect("200·8", "/clients", ann)
		s.Expect("200·17", "/clients", bob)
		s.Expect("429·0", "/clients")
		s.Expect("200·1 200·0 429·0", "/several", ann)
		s.shows("46 of 50, 0 of 4", "several", "api_key:ann")
	})
}

func TestDebtAndCreditAreKept(t *testing.T) {
	tell(t, everyRelease, rates, func(s *site) {
		s.Expect("200·97", "/settled?cost=3", ann)
		s.Expect("200·0", "/settled?cost=130", bob)
		s.credit("several", "api_key:ann", 2)

		s.upgrade()
		s.shows("-30 of 100", "settled", "api_key:bob")
		s.shows("52 of 50, 6 of 4", "several", "api_key:ann")
		s.Expect("200·94", "/settled?cost=3", ann)
		s.Expect("429·0", "/settled?cost=3", bob)
		s.Expect("200·5 200·4 200·3 200·2 200·1 200·0 429·0", "/several", ann)
	})
}

func TestAGrantHasWhatWasLeftOfIt(t *testing.T) {
	tell(t, everyRelease, rates, func(s *site) {
		partly, spent, unused := s.Grant("clients", "api_key:ann", 3), s.Grant("clients", "api_key:bob", 1), s.Grant("clients", "api_key:bob", 2)
		s.Expect("200·2", "/clients", ann, partly)
		s.Expect("200·0 200·19", "/clients", bob, spent)

		s.upgrade()
		s.Expect("200·1 200·0 200·9", "/clients", ann, partly)
		s.Expect("200·18", "/clients", bob, spent)
		s.Expect("200·1 200·0 200·17", "/clients", bob, unused)
	})
}

func TestAPauseGoesOn(t *testing.T) {
	tell(t, sinceQuotas, rates, func(s *site) {
		s.Expect("200·19", "/clients", bob)
		s.decide("pause", `{"ttl": "1h", "claims": [{"rule": "clients", "key": "api_key:bob", "plan": "pro"}]}`)

		s.upgrade()
		s.leftOfAnHour("the pause", s.bucket("clients", "api_key:bob").PausedForMS)
		s.Expect("429·0", "/clients", bob)
	})
}

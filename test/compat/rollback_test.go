package compat

import (
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A rolling upgrade and a rollback both need the latest release to read what this version writes.
func TestTheLatestReleaseReadsWhatThisVersionWrote(t *testing.T) {
	tell(t, []string{testserver.LatestRelease}, `
grants: {secret: the secret that signs these grants}
envoy:
  listen: "$ENVOY"
  domains: [{domain: edge, descriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 10}}]}]
rules:
  api:
    key: api_key
    limit: 1/3650d
    plans: {pro: [20/3650d, 10/year]}
    overrides: {"api_key:cat": 6/3650d}
    ban: 1h
  changed: {key: api_key, limit: [10/3650d, 5/3000d]}
routes:
  - {match: /api, upstream: "$UPSTREAM", rules: api}
  - {match: /changed, upstream: "$UPSTREAM", rules: changed}
`, func(s *site) {
		s.upgrade()
		grant := s.Grant("api", "api_key:dan", 3)
		s.Expect("200·0 429·0", "/api", ann)
		s.Expect("200·9 200·8", "/api", bob)
		s.Expect("200·5 200·4", "/api", cat)
		s.Expect("200·2", "/api", dan, grant)
		s.hit("OK·3", "ann", 7)
		// This bucket is left with two dropped limits, one of which has the name of the limit in force.
		s.Expect("200·4 200·3", "/changed", ann)
		s.edit("[10/3650d, 5/3000d]", "5/3650d")
		s.Expect("200·3", "/changed", ann)

		s.rollBack()
		s.leftOfAnHour("ann's ban", s.bucket("api", "api_key:ann").BannedForMS)
		s.shows("18 of 20, 8 of 10", "api", "api_key:bob")
		s.Expect("200·7", "/api", bob)
		s.Expect("200·3", "/api", cat)
		s.Expect("200·1", "/api", dan, grant)
		s.hit("OK·2", "ann", 1)
		s.Expect("200·2 200·1 200·0 429·0", "/changed", ann)
	})
}

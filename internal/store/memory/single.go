package memory

import (
	"sync"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// Single holds the records of one key, so it needs no table. The zero Single is ready to use.
type Single struct {
	mu    sync.Mutex
	rates meter.Bucket
	// others are by the name of their profile.
	others map[string]*meter.Bucket
}

func (s *Single) record(c *claim.Claim) *meter.Bucket {
	if c.Is(meter.Rate) {
		return &s.rates
	}
	if s.others == nil {
		s.others = map[string]*meter.Bucket{}
	}
	if s.others[c.Profile.Name] == nil {
		s.others[c.Profile.Name] = &meter.Bucket{}
	}
	return s.others[c.Profile.Name]
}

// DoAll runs claims on distinct records as one step, each at its Now.
func (s *Single) DoAll(claims []claim.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range claims {
		claims[i].Bucket = *s.record(&claims[i])
	}
	claim.DecideAll(claims)
	for i := range claims {
		if c := &claims[i]; c.Save {
			*s.record(c) = c.Bucket
		}
	}
}

// TakeOne takes a token under a policy of rates, and reports whether there was one.
func (s *Single) TakeOne(rates *meter.Policy, now meter.Instant) bool {
	s.mu.Lock()
	if s.rates.Policy != rates {
		s.rates.Open(rates, meter.Take, now)
	}
	taken := s.rates.TakeOne(now)
	s.mu.Unlock()
	return taken
}

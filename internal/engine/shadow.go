package engine

import (
	"context"
	"sync/atomic"

	"github.com/sluice/sluice"
)

// Past this many calls in the background, shadow rules go uncounted.
const maxShadowCalls = 10_000

var shadowCalls atomic.Int64

// Shadow is a shadow rule's take. On a shared store it runs in the background,
// so that not even the store's delay reaches the request.
type Shadow struct {
	rule     *Rule
	decided  chan struct{}
	decision sluice.Decision
}

// StartShadow takes ask on its own, and passes report what an enforced rule
// would have decided.
func StartShadow(ask Ask, report func(d sluice.Decision, granted bool)) *Shadow {
	s := &Shadow{rule: ask.Rule, decided: make(chan struct{})}
	started := s.rule.Aside(func() {
		defer close(s.decided)
		asks := []Ask{ask}
		if d, err := Decide(context.Background(), asks); err == nil {
			s.decision = d.Claims()[0]
			report(s.decision, asks[0].Grant != nil)
		}
	})
	if !started {
		close(s.decided)
	}
	return s
}

// Settle corrects the take to an actual cost.
func (s *Shadow) Settle(cost int64) {
	s.rule.Aside(func() {
		<-s.decided
		_, _ = sluice.Settle(context.Background(), s.decision, cost) // the store counts its own errors
	})
}

// Aside runs a shadow rule's call where the store's delay holds nobody up. It
// reports false if too many are under way, and the call is dropped.
func (r *Rule) Aside(call func()) bool {
	if !r.Shared {
		call()
		return true
	}
	if shadowCalls.Add(1) > maxShadowCalls {
		shadowCalls.Add(-1)
		return false
	}
	go func() {
		defer shadowCalls.Add(-1)
		call()
	}()
	return true
}

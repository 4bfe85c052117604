package remote

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/sharded"
	"github.com/sluice/sluice/internal/store/claim"
)

// holdings counts the slots that this replica holds, by stored key. The counts
// here are the truth, and the store has a copy.
//
// A take adds to the copy. A release or a renewal is a Hold, which replaces the
// copy, and so also repairs whatever the store has missed. Its number is filled
// in as its batch leaves. A node has a key in one batch at a time, so no take is then
// unanswered, and the number is exact.
type holdings struct {
	remote *Remote

	byKey sharded.Map[string, *holding]
	// round is held during a round of renewals. No request takes it.
	round sync.Mutex
	// roundDue is set while a round of renewals is to come.
	roundDue, closed atomic.Bool
	// permits is the number of local permits in all holdings, or more until the next round.
	permits atomic.Int64
}

type holding struct {
	// profile is one under which the replica took slots. It is nil if there are only permits.
	profile *claim.Profile
	count   int64
	// permits were issued in an outage, and the store has yet to hear of them.
	permits map[int64]localPermit

	// stale says that the store's copy may differ from count.
	stale bool
	// renewAt is when the copy is next renewed, and copyEnds when it expires at the latest.
	renewAt, copyEnds time.Time
	// unanswered counts the claims in flight. While a Redis Cluster moves a key they can
	// be on several nodes, and node is then nil.
	unanswered int
	node       *node
}

// findOrAdd is for a caller who has locked the key.
func (t *holdings) findOrAdd(byKey map[string]*holding, key string) *holding {
	h := byKey[key]
	if h == nil {
		h = &holding{}
		byKey[key] = h
		t.scheduleRound()
	}
	return h
}

func (h *holding) unused() bool {
	return h.count == 0 && h.unanswered == 0 && len(h.permits) == 0 && (!h.stale || time.Now().After(h.copyEnds))
}

// eachClaim visits the claims on slots of some calls, each under the lock of its key.
func (t *holdings) eachClaim(calls []*Call, visit func(call *Call, c *claim.Claim, key string, byKey map[string]*holding)) {
	for _, call := range calls {
		for i, key := range call.Keys {
			if c := &call.Claims[i]; c.OnSlots() {
				s := t.byKey.Lock(key)
				visit(call, c, key, s.Entries)
				s.Unlock()
			}
		}
	}
}

// counted reports whether c changes the replica's own count in the store.
func counted(c *claim.Claim) bool {
	return c.OnSlots() && c.Profile.Permit.ID == 0 && (c.Op.Verb == meter.Hold || c.Op.Verb.Has(meter.Refusable))
}

// release takes the slots that claims give back out of the counts, whether or
// not the store then hears of it, and turns the claims into Holds.
func (t *holdings) release(claims []claim.Claim) {
	for i := range claims {
		c := &claims[i]
		key, permit := c.Profile.StoredKey(c.Key), c.Profile.Permit.ID
		s := t.byKey.Lock(key)
		if h := s.Entries[key]; h != nil && permit != 0 {
			delete(h.permits, permit)
		} else if h != nil {
			h.count, h.stale = max(0, h.count-c.Op.N), true
		}
		s.Unlock()
		if permit == 0 {
			c.Op = meter.Op{Verb: meter.Hold}
		}
	}
}

// depart readies a batch that a node is about to send.
func (t *holdings) depart(n *node, calls []*Call) {
	if !slices.ContainsFunc(calls, (*Call).onSlots) {
		return
	}
	// A Hold must not overwrite the takes that travel with it.
	holds := 0
	for i, call := range calls {
		if call.Claims[0].Op.Verb == meter.Hold {
			copy(calls[holds+1:i+1], calls[holds:i])
			calls[holds] = call
			holds++
		}
	}
	now := time.Now()
	t.eachClaim(calls, func(_ *Call, c *claim.Claim, key string, byKey map[string]*holding) {
		if counted(c) {
			t.findOrAdd(byKey, key).depart(n, c, now)
		} else if c.Op.Verb == meter.Hold && !byKey[key].hasPermit(c) {
			c.Op.Verb = meter.Inspect // it was released while it waited
		}
	})
}

func (h *holding) depart(n *node, c *claim.Claim, now time.Time) {
	ttl := n.remote.SlotTTL
	if c.Op.Verb != meter.Hold || h.count > 0 {
		h.copyEnds = now.Add(ttl)
	}
	if h.unanswered == 0 {
		h.node = n
	} else if h.node != n {
		h.node = nil
	}
	switch {
	case c.Op.Verb != meter.Hold:
		if h.count == 0 {
			h.renewAt = now.Add(ttl / renewalsPerTTL)
		}
	case h.node == nil:
		// The count is in doubt until the other node has answered.
		c.Op.Verb, h.stale = meter.Inspect, true
		return
	default:
		c.Op.N, h.stale, h.renewAt = h.count, false, now.Add(ttl/renewalsPerTTL)
	}
	h.profile = c.Profile
	h.unanswered++
}

// land learns what became of a batch, before its callers do. If it failed, the
// store may have run it or not.
func (t *holdings) land(calls []*Call, failed bool) {
	if !slices.ContainsFunc(calls, (*Call).onSlots) {
		return
	}
	t.eachClaim(calls, func(call *Call, c *claim.Claim, key string, byKey map[string]*holding) {
		switch h, confirmed := byKey[key], !failed && call.Err == nil; {
		case counted(c):
			h.unanswered--
			h.stale = h.stale || !confirmed
			if confirmed {
				h.count += c.Result.Taken
			}
			if h.unused() {
				delete(byKey, key)
			}
		case confirmed && c.Op.Verb == meter.Hold && h.hasPermit(c):
			delete(h.permits, c.Profile.Permit.ID)
		}
	})
}

// disown gives up the slots that a call took for a caller who had left.
func (t *holdings) disown(call *Call) {
	var corrections []*Call
	t.eachClaim([]*Call{call}, func(_ *Call, c *claim.Claim, key string, byKey map[string]*holding) {
		if h := byKey[key]; counted(c) && c.Result.Taken > 0 && h != nil {
			h.count, h.stale = max(0, h.count-c.Result.Taken), true
			corrections = append(corrections, holdCall(key, c.Profile, 0))
		}
	})
	for _, correction := range corrections {
		t.remote.submit(correction, false)
	}
}

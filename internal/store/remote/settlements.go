package remote

import (
	"slices"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// Settlement is what a call in the backlog does to quotas. The call has the receipts of these deliveries, so
// another process can send them too.
type Settlement struct {
	Sender     int64
	Deliveries []Delivery
	// Since is when it began to wait, on the wall clock.
	Since int64
}

// withReceipts returns a call that stands for one that has yet to run, and its Settlement if it has any quota.
// It makes a copy, since the first call's caller may still be reading that.
func (r *Remote) withReceipts(first *Call) (*Call, *Settlement) {
	if !slices.ContainsFunc(first.Claims, func(c claim.Claim) bool { return c.Is(meter.Pinned) }) {
		return first, nil
	}
	now := r.Local.Now()
	s := &Settlement{Sender: claim.NewHolderID(), Since: now.Micros + now.Skew}
	call := &Call{
		Claims: slices.Clone(first.Claims), Keys: slices.Clone(first.Keys), ids: slices.Clone(first.ids),
		spare: first.spare, durable: true,
	}
	call.answered.Store(true)
	for i := range first.Claims {
		c := &first.Claims[i]
		if !c.Is(meter.Pinned) {
			continue
		}
		d := Delivery{Profile: c.Profile, Key: first.Keys[i], Op: c.Op, Number: 1}
		// A bill has already left out what a rebate will give back.
		if c.Witness != nil && c.Op.Verb == meter.Surcharge {
			d.Listener = c.Witness.Listener
		}
		receipt := claim.Claim{Profile: receiptProfile(c.Profile.Policy.Limits[0].Period), Op: meter.Op{Verb: meter.Reserve, N: d.Number}}
		call.Claims, call.Keys, call.ids = append(call.Claims, receipt), append(call.Keys, r.receiptKey(s.Sender, d.Key)), append(call.ids, bucketID{})
		s.Deliveries = append(s.Deliveries, d)
	}
	return call, s
}

// Settlements returns those that the store has yet to confirm.
func (r *Remote) Settlements() (all []*Settlement) {
	for _, s := range r.backlog.settlements.Range {
		all = append(all, s.(*Settlement))
	}
	return all
}

package remote

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// tagTries is enough to find a hash tag for every slot of Redis Cluster.
const tagTries = 1 << 20

// Delivery is an operation that takes effect once, however often it is sent. It runs in one step with a
// receipt, which the store keeps for each sender and record.
type Delivery struct {
	Profile *claim.Profile
	// Key is the stored one.
	Key string
	Op  meter.Op
	// Listener, if set, hears what it has changed.
	Listener claim.Listener
	// Number is higher than that of any earlier delivery. The next on its record waits until it is confirmed.
	Number int64
	// Err is nil once the store has confirmed it. Outcome then has the record.
	Err     error
	Outcome claim.Outcome
}

// Deliver sends some deliveries together, and waits for the store's answers.
func (r *Remote) Deliver(ctx context.Context, sender int64, deliveries []*Delivery) {
	calls, receipts := make([]*Call, len(deliveries)), map[int64]*claim.Profile{}
	for i, d := range deliveries {
		// Nothing is sent for a period that has ended, so a receipt need last no longer than one.
		period := d.Profile.Policy.Limits[0].Period
		if receipts[period] == nil {
			receipts[period] = receiptProfile(period)
		}
		calls[i] = &Call{
			Claims: []claim.Claim{{Profile: d.Profile, Op: d.Op}, {Profile: receipts[period], Op: meter.Op{Verb: meter.Reserve, N: d.Number}}},
			Keys:   []string{d.Key, r.receiptKey(sender, d.Key)},
			ids:    make([]bucketID, 2), result: make(chan error, 1), due: r.dueAfter(r.longestWait()),
		}
		if d.Listener != nil {
			calls[i].Claims[0].Witness = &claim.Witness{Listener: d.Listener, Pooled: true}
		}
		r.submit(calls[i], false)
	}
	for i, call := range calls {
		d := deliveries[i]
		if d.Err = call.await(ctx); d.Err == nil {
			d.Outcome = call.Claims[0].Outcome
		}
	}
}

func (r *Remote) receiptKey(sender int64, key string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("sluice~receipt%s:%x:%x", r.tagBeside(key), sender, sum[:16])
}

// receiptProfile returns the profile of receipts that last for some time.
func receiptProfile(lasts int64) *claim.Profile {
	limit := meter.Limit{Name: "receipt", Kind: meter.Receipt, Capacity: 1, Tokens: 1, Period: lasts}
	return claim.NewProfile("sluice", meter.NewPolicy([]meter.Limit{limit}, meter.Terms{Keep: time.Hour.Microseconds()}))
}

// slotTags has, for each hash slot that a search has met, a hash tag that puts a key there.
type slotTags struct {
	mu     sync.Mutex
	bySlot map[int]string
	tried  int
}

// tagBeside returns a hash tag that puts a key in the slot of another, or "" if the store has no slots.
func (r *Remote) tagBeside(key string) string {
	if !r.hasHashSlots() {
		return ""
	}
	t, slot := &r.tags, r.hashSlot(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySlot == nil {
		t.bySlot = map[int]string{}
	}
	for ; t.bySlot[slot] == "" && t.tried < tagTries; t.tried++ {
		tag := "{" + strconv.Itoa(t.tried) + "}"
		if its := r.hashSlot(tag); t.bySlot[its] == "" {
			t.bySlot[its] = tag
		}
	}
	return t.bySlot[slot]
}

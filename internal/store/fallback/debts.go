package fallback

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
)

const (
	roundInterval = 100 * time.Millisecond
	// A round rests this many times as long as it took to look through the debts, however many there are.
	restFactor = 10
	// A few batches at a time leave room for the callers who are waiting.
	deliveriesAtOnce = 512
	// A debt holds its key whole up to this size, since a client may choose the key.
	maxCallersKey = 256
)

// change is what one decision without the store has done to a quota.
type change struct {
	profile *claim.Profile
	// key is the stored one, and callersKey is as it was given.
	key, callersKey string
	// end is that of the period, and taken is negative for a refund.
	end, taken int64
	// spent is all that the key's ration now counts.
	spent int64
	owed  condition
	// witness is that of the last request.
	witness *claim.Witness
}

// condition is when a change is owed. It depends on whether the store has run the request's own take after all.
type condition uint8

const (
	always condition = iota
	ifNotTaken
	ifTaken
	// ifKnown is for a refund, which must not give back what the store may never have been charged.
	ifKnown
)

func conditionOf(verb meter.Verb) condition {
	switch {
	case verb.Has(meter.Returns):
		return ifKnown
	case verb.Has(meter.Corrects):
		return always
	default:
		return ifNotTaken
	}
}

// debt is what the store has yet to hear of one key's quota. Its change is the sum of those not yet sent.
type debt struct {
	change
	// sent is sent again, as it is, until the store confirms it.
	sent *remote.Delivery
}

// debts are by stored key.
type debts struct {
	remote *remote.Remote
	sender int64
	// note hears of the balance that a debt has left in the store.
	note  func(*claim.Claim)
	count atomic.Int64
	// sending lets one round run at a time.
	sending sync.Mutex

	mu         sync.Mutex
	byKey      map[string]*debt
	lastNumber int64
	// nextRound is set while there are debts.
	nextRound *time.Timer
	closed    bool
}

// Owed returns the number of quotas of which the store has yet to hear.
func (f *Fallback) Owed() int { return f.debts.len() }

func (t *debts) len() int { return int(t.count.Load()) }

func (t *debts) has(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byKey[key] != nil
}

func (t *debts) isClosed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed
}

// owe notes a change, given the store's failure of its request.
func (t *debts) owe(c change, cause error) {
	if len(c.callersKey) > maxCallersKey {
		c.callersKey = ""
	}
	c.callersKey = strings.Clone(c.callersKey)
	if c.owed == always {
		t.add(c)
		return
	}
	remote.WhenKnown(cause, c.key, func(taken bool) {
		if c.owed == ifKnown || taken == (c.owed == ifTaken) {
			t.add(c)
		}
	})
}

func (t *debts) add(c change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch d := t.byKey[c.key]; {
	case d != nil && c.profile.Policy.Kind().Has(meter.Logged):
		// A window is owed no more than still counts.
		d.profile, d.end, d.taken = c.profile, max(d.end, c.end), min(d.taken+c.taken, max(c.spent, c.taken, 0))
	case d == nil || c.end > d.end:
		t.byKey[c.key] = &debt{change: c}
	case c.end == d.end:
		d.profile, d.witness, d.taken = c.profile, cmp.Or(c.witness, d.witness), min(d.taken+c.taken, meter.MaxBalance)
	}
	t.count.Store(int64(len(t.byKey)))
	if t.nextRound == nil && !t.closed {
		t.nextRound = time.AfterFunc(roundInterval, t.repeat)
	}
}

func (t *debts) repeat() {
	looked := t.round(context.Background())
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byKey) > 0 && !t.closed {
		t.nextRound.Reset(max(roundInterval, restFactor*looked))
	} else {
		t.nextRound = nil
	}
}

// round offers the store each debt whose node is up, and returns how long it took to find those.
func (t *debts) round(ctx context.Context) (looked time.Duration) {
	t.sending.Lock()
	defer t.sending.Unlock()
	start := time.Now()
	t.mu.Lock()
	all := make([]*debt, 0, len(t.byKey))
	for _, d := range t.byKey {
		all = append(all, d)
	}
	t.mu.Unlock()
	all = slices.DeleteFunc(all, func(d *debt) bool { return t.remote.IsDown(d.key) })
	looked = time.Since(start)
	for some := range slices.Chunk(all, deliveriesAtOnce) {
		t.remote.Deliver(ctx, t.sender, t.prepare(some))
		t.conclude(some)
	}
	return looked
}

// prepare returns what to send for some debts. A period that has ended is owed nothing, since the store
// would charge the next one.
func (t *debts) prepare(some []*debt) (deliveries []*remote.Delivery) {
	now := t.remote.Local.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range some {
		if d.end <= now.Micros+now.Skew {
			d.taken, d.sent = 0, nil
		}
		if d.sent == nil && d.taken != 0 {
			t.lastNumber++
			d.sent = d.delivery(t.lastNumber)
			d.taken = 0
		}
		if d.sent != nil {
			deliveries = append(deliveries, d.sent)
		}
	}
	return deliveries
}

// delivery returns one for the part of d that has not been sent.
func (d *debt) delivery(number int64) *remote.Delivery {
	op := meter.Op{Verb: meter.Surcharge, N: d.taken}
	switch limit := &d.profile.Policy.Limits[0]; {
	case limit.Kind.Has(meter.Logged) && d.taken > 0:
		op.Paid = d.end - limit.Period
	case limit.Kind.Has(meter.Logged):
		op = meter.Op{Verb: meter.Refund, N: -d.taken}
	case d.taken < 0:
		op = meter.Op{Verb: meter.Rebate, N: -d.taken, Paid: d.end - 1}
	}
	delivery := &remote.Delivery{Profile: d.profile, Key: d.key, Op: op, Number: number}
	if d.witness != nil {
		delivery.Listener = d.witness.Listener
	}
	return delivery
}

func (t *debts) conclude(some []*debt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range some {
		switch {
		case d.sent == nil:
		case errors.Is(d.sent.Err, meter.ErrUnreadable):
			t.remote.Stats.Lost.Add(1)
		case d.sent.Err != nil:
			continue
		case d.taken == 0 && d.callersKey != "":
			t.note(&claim.Claim{Profile: d.profile, Key: d.callersKey, Op: d.sent.Op, Outcome: d.sent.Outcome})
		}
		if d.sent = nil; d.taken == 0 && t.byKey[d.key] == d {
			delete(t.byKey, d.key)
		}
	}
	t.count.Store(int64(len(t.byKey)))
}

// Close gives each debt a last try, and logs those that stay unpaid.
func (f *Fallback) Close(ctx context.Context) {
	t := &f.debts
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	// A debt may have one part that is sent again, and another behind it.
	t.round(ctx)
	t.round(ctx)
	if owed := t.len(); owed > 0 {
		t.remote.Logger.Error("stopping before the store was told what its outage admitted, so some quotas show too little use until a replica finds this one's spool", "keys", owed)
	}
}

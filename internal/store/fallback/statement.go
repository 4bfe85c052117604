package fallback

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
)

const statementFormat = 11

// statement is all that a process owes its store, for another to pay. Its JSON is a stored format, with times in
// Unix microseconds. Each charge has a receipt that its first owner would have used too, so it counts once
// however old the statement is, and however often it is paid.
type statement struct {
	Format int           `json:"format"`
	Limits []statedLimit `json:"limits"`
	// Rounds are sent in order.
	Rounds []statedRound `json:"rounds"`
}

type statedRound struct {
	Sender  int64          `json:"sender"`
	Charges []statedCharge `json:"charges"`
}

type statedCharge struct {
	// Key is the stored one, and Limit is a place in Limits.
	Key    string `json:"key"`
	Limit  int    `json:"limit"`
	Number int64  `json:"number"`
	Verb   string `json:"verb"`
	N      int64  `json:"n"`
	Paid   int64  `json:"paid,omitempty"`
	// Until is when it is no longer owed.
	Until int64 `json:"until"`
	// Bill says where a ledger has its requests.
	Bill json.RawMessage `json:"bill,omitempty"`
}

var statedVerbs = map[string]meter.Verb{"surcharge": meter.Surcharge, "rebate": meter.Rebate, "refund": meter.Refund}

type statedLimit struct {
	Name        string        `json:"name"`
	Kind        meter.Kind    `json:"kind"`
	Capacity    int64         `json:"capacity"`
	Tokens      int64         `json:"tokens"`
	Period      int64         `json:"period"`
	FirstRefill int64         `json:"first_refill,omitempty"`
	Overage     int64         `json:"overage,omitempty"`
	Version     uint32        `json:"version,omitempty"`
	Keep        int64         `json:"keep"`
	Unit        calendar.Unit `json:"unit,omitempty"`
	Zone        string        `json:"zone,omitempty"`
	Start       time.Time     `json:"start,omitzero"`
	ByBilling   bool          `json:"by_billing,omitempty"`
}

func stateLimit(p *meter.Policy) statedLimit {
	l := &p.Limits[0]
	s := statedLimit{
		Name: l.Name, Kind: l.Kind, Capacity: l.Capacity, Tokens: l.Tokens, Period: l.Period, FirstRefill: l.FirstRefill, Overage: l.Overage,
		Version: p.Version, Keep: p.Keep,
	}
	if c := l.Calendar; c != nil {
		s.Unit, s.Zone, s.Start, s.ByBilling = c.Unit, c.Zone.String(), c.Start, c.ByBilling
	}
	return s
}

// profile returns nil for a limit that no statement can have.
func (s *statedLimit) profile() *claim.Profile {
	l := meter.Limit{Name: s.Name, Kind: s.Kind, Capacity: s.Capacity, Initial: s.Capacity, Tokens: s.Tokens, Period: s.Period, FirstRefill: s.FirstRefill, Overage: s.Overage}
	zone, err := calendar.LoadZone(s.Zone)
	switch {
	case err != nil || min(s.Capacity, s.Period, s.Keep) < 1:
		return nil
	case s.Kind == meter.Calendar && s.Unit.Valid():
		l.Calendar = &calendar.Calendar{Unit: s.Unit, Zone: zone, Start: s.Start, ByBilling: s.ByBilling}
	case s.Kind != meter.Rolling && s.Kind != meter.Grant:
		return nil
	}
	return claim.NewProfile("", meter.NewPolicy([]meter.Limit{l}, meter.Terms{Version: s.Version, Keep: s.Keep}))
}

// Bills let a ledger hear of the charges that another process pays. Each method may return nil.
type Bills interface {
	Bookmark(claim.Listener) json.RawMessage
	Resume(bookmark json.RawMessage) claim.Listener
}

// Statement returns what Pay takes, or nil if nothing is owed.
func (f *Fallback) Statement(bills Bills) []byte {
	s, places := statement{Format: statementFormat}, map[statedLimit]int{}
	state := func(d *remote.Delivery, until int64) statedCharge {
		limit := stateLimit(d.Profile.Policy)
		place, found := places[limit]
		if !found {
			place, s.Limits = len(s.Limits), append(s.Limits, limit)
			places[limit] = place
		}
		c := statedCharge{Key: d.Key, Limit: place, Number: d.Number, N: d.Op.N, Paid: d.Op.Paid, Until: until, Bill: bills.Bookmark(d.Listener)}
		for name, verb := range statedVerbs {
			if verb == d.Op.Verb {
				c.Verb = name
			}
		}
		return c
	}
	// Their order is fixed, so that a statement stays the same while nothing changes.
	for _, late := range slices.SortedFunc(slices.Values(f.remote.Settlements()), func(a, b *remote.Settlement) int { return cmp.Compare(a.Sender, b.Sender) }) {
		round := statedRound{Sender: late.Sender}
		for i := range late.Deliveries {
			d := &late.Deliveries[i]
			round.Charges = append(round.Charges, state(d, late.Since+d.Profile.Policy.Limits[0].Period))
		}
		s.Rounds = append(s.Rounds, round)
	}
	sent, unsent := statedRound{Sender: f.debts.sender}, statedRound{Sender: f.debts.sender}
	// Whenever this process sends the rest of a debt, it uses this number or a higher one.
	owed, nextNumber := f.debts.copy()
	for i := range owed {
		d := &owed[i]
		if d.sent != nil {
			sent.Charges = append(sent.Charges, state(d.sent, d.end))
		}
		if d.taken != 0 {
			unsent.Charges = append(unsent.Charges, state(d.delivery(nextNumber), d.end))
		}
	}
	if s.Rounds = slices.DeleteFunc(append(s.Rounds, sent, unsent), func(r statedRound) bool { return r.Charges == nil }); len(s.Rounds) == 0 {
		return nil
	}
	data, _ := json.Marshal(s) // it holds nothing that cannot be encoded
	return data
}

// copy returns the debts by key, and the number of the next delivery.
func (t *debts) copy() (all []debt, nextNumber int64) {
	t.mu.Lock()
	all, nextNumber = make([]debt, 0, len(t.byKey)), t.lastNumber+1
	for _, d := range t.byKey {
		all = append(all, *d)
	}
	t.mu.Unlock()
	slices.SortFunc(all, func(a, b debt) int { return cmp.Compare(a.key, b.key) })
	return all, nextNumber
}

// Pay charges the store with the Statement of a process that has ended. A bad one gives meter.ErrUnreadable.
func (f *Fallback) Pay(ctx context.Context, data []byte, bills Bills) error {
	var s statement
	if json.Unmarshal(data, &s) != nil || s.Format != statementFormat {
		return meter.ErrUnreadable
	}
	profiles := map[int]*claim.Profile{}
	for i := range s.Limits {
		profiles[i] = s.Limits[i].profile()
	}
	for _, round := range s.Rounds {
		for some := range slices.Chunk(round.Charges, deliveriesAtOnce) {
			if err := f.paySome(ctx, round.Sender, some, profiles, bills); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Fallback) paySome(ctx context.Context, sender int64, charges []statedCharge, profiles map[int]*claim.Profile, bills Bills) error {
	var deliveries []*remote.Delivery
	now := f.clock.Now()
	for _, c := range charges {
		op := meter.Op{Verb: statedVerbs[c.Verb], N: c.N, Paid: c.Paid}
		if profiles[c.Limit] == nil || op.Verb == 0 || c.Key == "" || min(c.N, c.Number) < 1 || max(c.N, c.Number) > meter.MaxBalance {
			return meter.ErrUnreadable
		} else if c.Until > now.Micros+now.Skew {
			deliveries = append(deliveries, &remote.Delivery{Profile: profiles[c.Limit], Key: c.Key, Op: op, Number: c.Number, Listener: bills.Resume(c.Bill)})
		}
	}
	f.remote.Deliver(ctx, sender, deliveries)
	for _, d := range deliveries {
		if errors.Is(d.Err, meter.ErrUnreadable) {
			f.remote.Stats.Lost.Add(1)
		} else if d.Err != nil {
			return d.Err
		}
	}
	return nil
}

package claim

import "github.com/sluice/sluice/internal/meter"

// Change is what the store has done to a quota.
type Change struct {
	meter.Counts
	// End is that of the quota's running period, and At is the record's time. Both are on the wall clock.
	End, At int64
	// Period is the one in which the operation counts.
	Period meter.Period
	Op     meter.Op
	// Pooled says that it is the charge for an outage, which covers other requests too.
	Pooled bool
}

// Listener may be called on any goroutine, even after its request has ended. It must be quick.
type Listener interface{ Hear(Change) }

// Witness tells a Listener of a claim that has taken effect. Only one goroutine may decide the claims that have it.
type Witness struct {
	Listener Listener
	Pooled   bool
	// Shorter has the witnesses of the key's other quotas, if this one is for its longest.
	Shorter []UnitWitness

	before meter.Counts
}

// UnitWitness is the Witness for the quota of one unit.
type UnitWitness struct {
	Unit string
	*Witness
}

// AttendShorter gives each shorter quota among a key's records its Witness.
func (w *Witness) AttendShorter(records []Claim) {
	for _, shorter := range w.Shorter {
		for i := range records {
			if c := records[i].Profile.Policy.Limits[0].Calendar; c != nil && string(c.Unit) == shorter.Unit {
				records[i].Witness = shorter.Witness
			}
		}
	}
}

// Another returns a Witness for a claim that another goroutine decides. w may be nil.
func (w *Witness) Another() *Witness {
	if w == nil {
		return nil
	}
	return &Witness{Listener: w.Listener, Pooled: w.Pooled}
}

// note opens a copy, since a Delete drops the record unread.
func (w *Witness) note(c *Claim) {
	b := c.Bucket
	if b.Policy != nil && b.Expired(c.Now) {
		b = meter.Bucket{}
	}
	b.Open(c.Profile.Policy, c.Op.Verb, c.Now)
	w.before, _ = b.Counts()
}

// Testify is called once for each step that a store has decided.
func Testify(claims []Claim) {
	for i := range claims {
		if c := &claims[i]; c.Witness != nil && Allowed(claims) {
			after, end := c.Bucket.Counts()
			c.Witness.Listener.Hear(Change{
				after.Plus(-1, c.Witness.before), end, c.Bucket.At + c.Now.Skew, c.Bucket.PeriodOf(c.Op, c.Result, c.Now), c.Op, c.Witness.Pooled,
			})
		}
	}
}

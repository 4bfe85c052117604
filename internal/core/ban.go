package core

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// Ban is a sluice.Ban.
type Ban struct {
	After       int
	Within, For time.Duration
}

func (b Ban) limit() (meter.Limit, error) {
	after, within := int64(cmp.Or(b.After, 1)), cmp.Or(b.Within, b.For)
	if after < 1 || after > meter.MaxOffences {
		return meter.Limit{}, fmt.Errorf("a ban's After must be from 1 to 1,000, not %d", after)
	}
	for _, d := range []time.Duration{b.For, within} {
		if d < Duration(meter.MinPeriod) || d > Duration(meter.MaxPeriod) {
			return meter.Limit{}, fmt.Errorf("a ban's For and Within must be from 1ms to 10 years, not %s", durations.Format(d))
		}
	}
	return meter.Limit{Kind: meter.Ban, Capacity: after, Tokens: after, Period: MicrosUp(within), Lasts: MicrosUp(b.For)}, nil
}

func isBan(p *claim.Profile) bool { return p.Policy.Kind() == meter.Ban }

// Ban returns how much longer a key is banned, or 0, and whether this refusal began the ban.
func (rs Results) Ban() (left time.Duration, began bool) {
	for _, c := range rs.all {
		if isBan(c.Profile) {
			left, began = max(left, Duration(c.Bucket.PauseWait(c.Now))), began || c.Op.Verb == meter.Offend && c.Result.Taken > 0
		}
	}
	return left, began
}

// offends reports whether r is a refusal that counts towards a ban.
func (r *Result) offends() bool {
	if r.verdict.OK || r.count == 0 {
		return false
	}
	ban := &r.records()[r.count-1]
	return isBan(ban.Profile) && ban.Result.OK && ban.Op.TurnsAway() && ban.Profile.Whole == nil
}

// countOffences counts the refusals of a step. It ignores the end of ctx, so that a client cannot avoid a
// ban by hanging up.
func (rs Results) countOffences(ctx context.Context) {
	var offences Results
	for i := range rs {
		switch r := &rs[i]; {
		case !r.verdict.OK && r.budget.grant != "":
			// The request is tried again, on its key's own bucket.
			return
		case r.offends():
			offence := r.part(int(r.count)-1, int(r.count))
			offence.inline[0].Op = meter.Op{Verb: meter.Offend, N: 1}
			offences = append(offences, offence)
		}
	}
	if offences == nil || offences.run(context.WithoutCancel(ctx), 0) != nil {
		return
	}
	for i := range rs {
		if r := &rs[i]; r.offends() {
			ban := &r.records()[r.count-1]
			*ban, offences = offences[0].inline[0], offences[1:]
			ban.Result.OK, ban.Result.Wait = ban.Bucket.Pause == 0, ban.Bucket.PauseWait(ban.Now)
			r.verdict.Wait = max(r.verdict.Wait, ban.Result.Wait)
		}
	}
}

package remote

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

const (
	// A block is worth its round trip only if it pays for this many calls.
	minCallsPerBlock = 2
	// A block is at most this many times what was asked for since the last, so
	// that a short burst does not pass for lasting demand.
	maxGrowth = 8
)

// lease is the tokens that this replica has taken ahead from one bucket. They
// never exceed two of the profile's largest blocks, which is the bound that the
// docs state.
type lease struct {
	remote  *Remote
	clock   *claim.Clock
	profile *claim.Profile
	key     string
	// wake tells the lease's goroutine to fetch, or to end.
	wake chan struct{}
	// Every caller reads the fields above, so they stay out of the cache line of those that it writes.
	_ [64]byte

	mu sync.Mutex
	// held can be spent until expires, on the local clock.
	held, expires int64
	// promised has paid for take-alls that may yet be refused.
	promised int64
	// block is the size of the last block, and fetching that of the one on its way.
	block, fetching int64
	// demand is the tokens that calls have wanted from since on.
	demand, since int64
	// view is the store's last state with held added, and lag its clock minus ours.
	view meter.Bucket
	lag  int64
	// ended stops the spending, and void the return of what is left.
	ended, void bool
}

// spend pays for c if the lease can, and gives it its outcome.
func (l *lease) spend(c *claim.Claim, now int64) bool { return l.pay(c, now, 0) }

// promise is spend for one claim of a take-all. If it pays, conclude must follow.
func (l *lease) promise(c *claim.Claim, now int64) bool { return l.pay(c, now, c.Op.N) }

func (l *lease) pay(c *claim.Claim, now, promised int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Only the store knows whether a claim would leave enough.
	if l.ended || l.held < c.Op.N || now >= l.expires || c.Op.Leaves() > 0 {
		return false
	}
	l.held, l.promised = l.held-c.Op.N, l.promised+promised
	c.Now, c.Result, c.Exists = meter.Instant{Micros: now + l.lag}, meter.Result{OK: true, Taken: c.Op.N}, true
	l.view.Refill(c.Now)
	l.view.Commit(c.Op, c.Result, c.Now)
	c.Bucket, c.Cached = l.view, true
	l.want(c.Op.N, now)
	return true
}

// conclude keeps what was promised to c, or takes it back if the take-all did not pass.
func (l *lease) conclude(c *claim.Claim, passed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.promised -= c.Op.N
	if l.ended {
		trySend(l.wake)
	}
	if !passed {
		refund := meter.Op{Verb: meter.Refund, N: c.Op.N}
		c.Bucket.Apply(refund, c.Now)
		c.Result.Taken = 0
		l.held += refund.N
		l.view.Apply(refund, c.Now)
	}
}

// serves reports whether l can pay for a profile, which after a reload is not its own.
func (l *lease) serves(p *claim.Profile) bool {
	return l.profile.Policy.Header() == p.Policy.Header() && l.profile.Lease == p.Lease
}

// note learns from a claim on the lease's bucket that the store decided.
func (l *lease) note(c *claim.Claim, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.Reads() && !l.serves(c.Profile) {
		return
	}
	l.see(c, now)
	switch {
	case !c.Op.Verb.Has(meter.Refusable), c.Op.Leaves() > 0:
	case l.serves(c.Profile):
		l.want(c.Op.N, now)
	case l.profile.Policy.SameLimits(c.Profile.Policy):
		l.stop() // to make way for a lease on the new terms
	}
}

func (l *lease) see(c *claim.Claim, now int64) {
	l.view, l.lag = c.Bucket, c.Now.Micros-now
	l.view.Apply(meter.Op{Verb: meter.Refund, N: l.held}, c.Now)
	switch {
	case !l.profile.Policy.SameLimits(c.Bucket.Policy):
		// The lease runs out unspent. If it ended now, two policies that
		// alternate would lose a block at each turn.
		l.expires = 0
	case c.Bucket.Pause > 0 || c.Bucket.Available() < 0:
		l.stop()
	}
}

// want counts demand, and asks for the next block once half of the last is left.
func (l *lease) want(cost, now int64) {
	l.demand = min(l.demand+cost, meter.MaxBalance)
	if l.fetching > 0 || l.held >= max(l.block/2, cost) || !worthLeasing(l.profile, &l.view, l.held, cost) {
		return
	}
	// A block is the demand of half a lease, so that the next is due well before it ends.
	growth := min(maxGrowth, float64(l.profile.Lease)/2/float64(max(1, now-l.since)))
	maxBlock := termsOf(l.profile).maxBlock
	room := min(maxBlock, 2*maxBlock-l.held-l.promised)
	l.fetching = min(max(int64(float64(l.demand)*growth), minCallsPerBlock*cost), room)
	l.demand, l.since = 0, now
	trySend(l.wake)
}

// end stops the spending at once, and has what is left returned unless it is void.
func (l *lease) end(void bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.void = l.void || void
	l.stop()
}

func (l *lease) stop() {
	l.ended = true
	trySend(l.wake)
}

// run fetches blocks until none has come for a lease time, and then returns what is left.
func (l *lease) run() {
	term := time.Duration(l.profile.Lease) * time.Microsecond
	timer := time.NewTimer(term)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			l.end(false)
		case <-l.wake:
		}
		l.mu.Lock()
		ended, promised, wanted := l.ended, l.promised, l.fetching
		l.mu.Unlock()
		if ended && promised == 0 {
			l.giveBack()
			return
		}
		if !ended && wanted > 0 && l.fetch(wanted) {
			timer.Reset(term)
		}
	}
}

// fetch reports whether it got any tokens. After a failure, which may have cost
// a block, fetching stays set, so that this lease asks for no more.
func (l *lease) fetch(n int64) bool {
	c, err := l.send(meter.Op{Verb: meter.Lease, N: n})
	if err != nil {
		return false
	}
	got, now := c.Result.Taken, l.clock.Now().Micros
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held, l.block, l.fetching = l.held+got, got, 0
	if got > 0 {
		l.expires = now + l.profile.Lease
	}
	l.see(c, now)
	return got > 0
}

// giveBack refunds what is left. It stays spent if the store fails, or if the
// limits have changed: a block of the old ones could fill the new many times over.
func (l *lease) giveBack() {
	if l.left() == 0 {
		return
	}
	c, err := l.send(meter.Op{Verb: meter.Inspect})
	if n := l.left(); err == nil && n > 0 && l.profile.Policy.SameLimits(c.Bucket.Policy) {
		_, _ = l.send(meter.Op{Verb: meter.Refund, N: n})
	}
}

func (l *lease) left() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.void {
		return 0
	}
	return l.held
}

func (l *lease) send(op meter.Op) (*claim.Claim, error) {
	claims := []claim.Claim{{Profile: l.profile, Key: l.key, Op: op}}
	return &claims[0], l.remote.doInStore(context.Background(), claims, l.remote.longestWait())
}

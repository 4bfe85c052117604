package driver

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/meter"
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
	clock   *Clock
	profile *Profile
	key     string
	// wake tells the lease's goroutine to fetch, or to end.
	wake chan struct{}

	mu sync.Mutex
	// held can be spent until expires, on the local clock.
	held, expires int64
	// block is the size of the last block, and fetching that of the one on its way.
	block, fetching int64
	// asked is the demand from since on.
	asked, since int64
	// view is the store's last state with held added, and lag its clock minus ours.
	view meter.Bucket
	lag  int64
	// ended stops the spending, and void the return of what is left.
	ended, void bool
}

// spend pays for c if the lease can, and gives it its outcome.
func (l *lease) spend(c *Claim, now int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.held < c.Op.N || now >= l.expires {
		return false
	}
	l.held -= c.Op.N
	c.Now, c.Result, c.Exists = meter.Instant{Micros: now + l.lag}, meter.Result{OK: true, Taken: c.Op.N}, true
	l.view.Refill(c.Now)
	l.view.Commit(c.Op, c.Result, c.Now)
	c.Bucket = l.view
	l.want(c.Op.N, now)
	return true
}

// unspend takes back what c paid, when the rest of its take-all did not pass.
func (l *lease) unspend(c *Claim) {
	refund := meter.Op{Verb: meter.Refund, N: c.Op.N}
	c.Bucket.Apply(refund, c.Now)
	c.Result.Taken = 0
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.void:
	case l.ended || l.held+l.fetching+refund.N > 2*l.profile.maxBlock:
		go l.giveBack(refund.N)
	default:
		l.held += refund.N
		l.view.Apply(refund, c.Now)
	}
}

// missed notes a claim that the store decided.
func (l *lease) missed(c *Claim, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.see(c, now)
	l.want(c.Op.N, now)
}

func (l *lease) see(c *Claim, now int64) {
	l.view, l.lag = c.Bucket, c.Now.Micros-now
	l.view.Apply(meter.Op{Verb: meter.Refund, N: l.held}, c.Now)
	if c.Bucket.Pause > 0 {
		l.ended = true
		l.signal()
	}
}

// want counts demand, and asks for the next block once half of the last is left.
func (l *lease) want(cost, now int64) {
	l.asked = min(l.asked+cost, meter.MaxBalance)
	if l.fetching > 0 || l.held >= max(l.block/2, cost) || !l.profile.worthLeasing(&l.view, l.held, cost) {
		return
	}
	// A block is the demand of half a lease, so that the next is due well before it ends.
	growth := min(maxGrowth, float64(l.profile.lease)/2/float64(max(1, now-l.since)))
	l.fetching = min(max(int64(float64(l.asked)*growth), minCallsPerBlock*cost), l.profile.maxBlock)
	l.asked, l.since = 0, now
	l.signal()
}

func (l *lease) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// end stops the spending at once, and has what is left returned unless it is void.
func (l *lease) end(void bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended, l.void = true, l.void || void
	l.signal()
}

// run fetches blocks until none has come for a lease time, and then returns what is left.
func (l *lease) run() {
	term := time.Duration(l.profile.lease) * time.Microsecond
	timer := time.NewTimer(term)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			l.end(false)
		case <-l.wake:
		}
		l.mu.Lock()
		ended, left, wanted := l.ended, l.held, l.fetching
		if l.void {
			left = 0
		}
		l.mu.Unlock()
		if ended {
			l.giveBack(left)
			return
		}
		if wanted > 0 && l.fetch(wanted) {
			timer.Reset(term)
		}
	}
}

// fetch reports whether it got any tokens. After a failure, which may have cost
// a block, fetching stays set, so that this lease asks for no more.
func (l *lease) fetch(n int64) bool {
	claims := []Claim{{Profile: l.profile, Key: l.key, Op: meter.Op{Verb: meter.Lease, N: n}}}
	if l.remote.doInStore(context.Background(), claims, l.remote.Timeout) != nil {
		return false
	}
	got, now := claims[0].Result.Taken, l.clock.Now().Micros
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held, l.block, l.fetching = l.held+got, got, 0
	if got > 0 {
		l.expires = now + l.profile.lease
	}
	l.see(&claims[0], now)
	return got > 0
}

// giveBack refunds n tokens. If the store fails they stay spent.
func (l *lease) giveBack(n int64) {
	if n > 0 {
		refund := []Claim{{Profile: l.profile, Key: l.key, Op: meter.Op{Verb: meter.Refund, N: n}}}
		_ = l.remote.doInStore(context.Background(), refund, l.remote.Timeout)
	}
}

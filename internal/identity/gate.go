package identity

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/descriptors"
	"github.com/sluice/sluice/internal/fair"
)

// maxFirstLookups leaves the other places to the refreshes of known keys.
const maxFirstLookups = 48

var maxLookups = descriptors.ForLookups()

var failedLookups = sluice.MustParsePolicy("10/s")

// gate bounds the lookups in progress, so that clients cannot flood the service with invented keys.
type gate struct {
	// failures has a bucket for each address. It is charged afterwards, so that real keys cost nothing.
	failures *sluice.Limiter
	running  chan struct{}
	first    fair.Pool[netip.Prefix]

	mu sync.Mutex
	// left is closed and replaced when a first lookup ends.
	left chan struct{}
}

func newGate(clock func() time.Time) *gate {
	const maxAddresses = 100_000
	store, _ := sluice.NewMemoryStore(sluice.StoreConfig{Clock: clock, MaxKeys: maxAddresses})            // the config is valid
	failures, _ := sluice.NewLimiter(sluice.Config{Name: "lookups", Policy: failedLookups, Store: store}) // so is this
	return &gate{failures: failures, running: make(chan struct{}, maxLookups), left: make(chan struct{})}
}

// enter waits for a place. It returns nil if the lookup is held back, and otherwise what to call when that has ended.
func (g *gate) enter(caller netip.Prefix, refresh bool, patience time.Duration) (leave func(succeeded bool)) {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	if !refresh && !g.awaitShare(caller, timeout.C) {
		return nil
	}
	leaveShare := func(succeeded bool) {
		if !refresh {
			g.leaveShare(caller, succeeded)
		}
	}
	select {
	case g.running <- struct{}{}:
		return func(succeeded bool) {
			<-g.running
			leaveShare(succeeded)
		}
	case <-timeout.C:
		leaveShare(true)
		return nil
	}
}

func (g *gate) awaitShare(caller netip.Prefix, timeout <-chan time.Time) bool {
	for {
		g.mu.Lock()
		left := g.left
		g.mu.Unlock()
		if d, _ := g.failures.Peek(context.Background(), caller.String(), 1); !d.Allowed() {
			return false
		}
		if g.first.Acquire(caller, 1, maxFirstLookups) {
			return true
		}
		select {
		case <-left:
		case <-timeout:
			return false
		}
	}
}

func (g *gate) leaveShare(caller netip.Prefix, succeeded bool) {
	if !succeeded {
		_, _ = g.failures.Charge(context.Background(), caller.String(), 1) // memory does not fail
	}
	g.first.Release(caller, 1)
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.left)
	g.left = make(chan struct{})
}

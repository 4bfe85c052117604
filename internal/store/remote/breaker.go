package remote

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

const (
	failuresToOpen = 3
	probeInterval  = 250 * time.Millisecond
	// A probe may have to connect, which takes a distant store several round
	// trips. One that ends after Timeout still fails, but leaves its connection.
	probePatience = 2 * time.Second
	// Probing waits while an executor that ignores deadlines holds this many goroutines.
	maxHungBatches = 64
	warnInterval   = time.Minute
	// A node that owns none of this many keys has left the cluster.
	probeKeyTries = 1 << 16
	// This many keys meet every node of a cluster of a hundred.
	nodeKeyTries = 1024
)

// ProbeName begins the stored key of each probe.
const ProbeName = "sluice~probe"

// A probe writes, so that a store that is full or read-only stays down.
var probeProfile = claim.NewProfile(ProbeName, meter.NewPolicy(
	[]meter.Limit{{Name: "probe", Kind: meter.Greedy, Capacity: 1, Tokens: 1, Period: meter.MinPeriod}},
	meter.Terms{Keep: time.Second.Microseconds()},
))

// failed counts a failed batch. The one that opens the breaker also answers
// every call that is still queued.
func (n *node) failed(cause *Failure) {
	n.breaker.Lock()
	defer n.breaker.Unlock()
	failures := min(n.failures.Load()+1, failuresToOpen)
	if failures == 1 {
		n.failingSince = n.remote.Local.Now().Micros
	}
	n.lastFailure = cause
	if n.failures.Store(failures); failures < failuresToOpen {
		return
	}
	cause = &Failure{Cause: cause.Cause, Since: n.failingSince}
	n.mu.Lock()
	n.gather(false)
	opening, queued := n.outage == nil, slices.Concat(n.queue, n.spare)
	n.outage, n.queue, n.spare = cause, nil, nil
	n.mu.Unlock()
	if opening {
		n.remote.Stats.Outages.Add(1)
		n.remote.Logger.Error("rate limit store is down", n.logAttrs("error", cause.Cause)...)
	}
	for _, call := range queued {
		n.remote.fail(call, cause, true)
	}
}

func (n *node) succeeded() {
	n.breaker.Lock()
	defer n.breaker.Unlock()
	if failures := n.failures.Swap(0); failures >= failuresToOpen {
		n.remote.lastOutage.Store(n.failingSince)
		n.remote.backAt.Store(int64(n.remote.Local.Uptime()))
		n.mu.Lock()
		n.outage = nil
		n.mu.Unlock()
		n.remote.Stats.Outages.Add(-1)
		n.remote.Logger.Info("rate limit store is back", n.logAttrs()...)
	} else if failures > 0 {
		n.remote.warn(n.lastFailure.Cause)
	}
}

// IsDown reports whether the breaker of a stored key's node is open.
func (r *Remote) IsDown(key string) bool {
	if down := r.Stats.Outages.Load() > 0; !down || r.partitioner == nil {
		return down
	}
	name, _ := r.partitioner.Partition(key)
	n := r.node(name)
	if n == nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.outage != nil
}

// KeyOnEachNode returns stored keys with some prefix, of which each node that is known has one.
func (r *Remote) KeyOnEachNode(prefix string) (keys []string) {
	if r.partitioner == nil {
		return []string{prefix + "0"}
	}
	nodes := map[string]bool{}
	for i := range nodeKeyTries {
		key := prefix + strconv.Itoa(i)
		if name, _ := r.partitioner.Partition(key); !nodes[name] {
			nodes[name], keys = true, append(keys, key)
		}
	}
	return keys
}

// JustBack reports whether a breaker has closed in the last while and, if so, when its outage began, on the local clock.
func (r *Remote) JustBack(while time.Duration) (since int64, back bool) {
	if at := time.Duration(r.backAt.Load()); at > 0 && r.Local.Uptime()-at < while {
		return r.lastOutage.Load(), true
	}
	return 0, false
}

// warn logs, now and then, a failure that opens no breaker.
func (r *Remote) warn(cause error) {
	if r.warnings.DueEvery(warnInterval) {
		r.Logger.Warn("rate limit store fails some calls", "error", cause)
	}
}

func (n *node) logAttrs(attrs ...any) []any {
	if n.name != "" {
		attrs = append(attrs, "node", n.name)
	}
	return attrs
}

// awaitProbe returns, after a pause, a call that tests the node. It
// returns nil if the store closes or the node no longer holds any keys.
func (n *node) awaitProbe() *Call {
	for waiting := true; waiting; waiting = n.hung.Load() >= maxHungBatches {
		select {
		case <-n.remote.closing:
			return nil
		case <-time.After(probeInterval):
		}
	}
	for i := range probeKeyTries {
		key := strconv.Itoa(i)
		stored, name, slot := probeProfile.StoredKey(key), n.name, 0
		if p := n.remote.partitioner; p != nil {
			name, slot = p.Partition(stored)
		}
		if name == n.name {
			probe := n.remote.newCall([]claim.Claim{{Profile: probeProfile, Key: key, Op: meter.Op{Verb: meter.Reset}}})
			// Nobody waits for its answer.
			probe.answered.Store(true)
			probe.HashSlot = slot
			return probe
		}
	}
	n.succeeded()
	return nil
}

// Suspect tests the store in the background, after a failure that no batch has met. The breaker would
// otherwise stay closed for as long as such failures kept every call from the store.
func (r *Remote) Suspect() {
	if r.suspected.Swap(true) {
		return
	}
	go func() {
		defer r.suspected.Store(false)
		for range failuresToOpen {
			// It is no caller's call, so its failure is not counted.
			if r.send(context.Background(), []claim.Claim{{Profile: probeProfile, Op: meter.Op{Verb: meter.Inspect}}}, r.longestWait()) == nil {
				return
			}
		}
	}()
}

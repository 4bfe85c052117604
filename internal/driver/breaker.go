package driver

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/meter"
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
)

// A probe writes, so that a store that is full or read-only stays down.
var probeProfile = NewProfile("sluice~probe", meter.NewPolicy(
	[]meter.Limit{{Name: "probe", Kind: meter.Greedy, Capacity: 1, Tokens: 1, Period: meter.MinPeriod}},
	meter.Terms{Keep: time.Second.Microseconds()},
))

// failed counts a failed batch. The one that opens the breaker also answers
// every call that is still queued.
func (l *lane) failed(cause *Failure) {
	l.lastFailure = cause
	if l.failures = min(l.failures+1, failuresToOpen); l.failures < failuresToOpen {
		return
	}
	l.mu.Lock()
	opening, queued := l.outage == nil, l.queue
	l.outage, l.queue = cause, nil
	l.mu.Unlock()
	if opening {
		l.remote.Stats.Outages.Add(1)
		l.remote.Logger.Error("rate limit store is down", l.logAttrs("error", cause.Cause)...)
	}
	for _, call := range queued {
		call.Err = cause
		call.done <- struct{}{}
	}
}

func (l *lane) succeeded() {
	if l.failures >= failuresToOpen {
		l.mu.Lock()
		l.outage = nil
		l.mu.Unlock()
		l.remote.Stats.Outages.Add(-1)
		l.remote.Logger.Info("rate limit store is back", l.logAttrs()...)
	} else if l.failures > 0 {
		l.remote.warn(l.lastFailure.Cause)
	}
	l.failures = 0
}

// warn logs, now and then, a failure that opens no breaker.
func (r *Remote) warn(cause error) {
	now, last := time.Now().UnixNano(), r.lastWarning.Load()
	if time.Duration(now-last).Abs() >= warnInterval && r.lastWarning.CompareAndSwap(last, now) {
		r.Logger.Warn("rate limit store fails some calls", "error", cause)
	}
}

func (l *lane) logAttrs(attrs ...any) []any {
	if l.node != "" {
		attrs = append(attrs, "node", l.node)
	}
	return attrs
}

// awaitProbe returns, after a pause, a call that tests the lane's node. It
// returns nil if the store closes or the node no longer holds any keys.
func (l *lane) awaitProbe() *Call {
	for waiting := true; waiting; waiting = l.hung.Load() >= maxHungBatches {
		select {
		case <-l.remote.closing:
			return nil
		case <-time.After(probeInterval):
		}
	}
	for i := range probeKeyTries {
		key := strconv.Itoa(i)
		stored, node, slot := probeProfile.StoredKey(key), l.node, 0
		if p := l.remote.partitioner; p != nil {
			node, slot = p.Partition(stored)
		}
		if node == l.node {
			return &Call{
				Claims: []Claim{{Profile: probeProfile, Key: key, Op: meter.Op{Verb: meter.Reset}}},
				Keys:   []string{stored}, Slot: slot, done: make(chan struct{}, 1),
			}
		}
	}
	l.succeeded()
	return nil
}

package remote

import (
	"errors"
	"sync"
	"time"
)

const (
	maxPostponedCalls = 16_384
	// A few batches at a time leave room for the callers who are waiting.
	resentPerRound = 4 * maxBatchClaims
)

var errLostSettlement = errors.New("a settlement was lost, or the store did not confirm it")

// backlog holds the durable calls that the store has yet to get, and offers them
// again until it does. A call that may have run never enters it.
type backlog struct {
	remote *Remote
	// settlements has the *Settlement of each postponed *Call that has one.
	settlements sync.Map

	mu    sync.Mutex
	calls []*Call
	// nextRound is set while calls are waiting.
	nextRound *time.Timer
	closed    bool
}

// add reports false if the backlog is full or closed.
func (b *backlog) add(call *Call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	postponed := &b.remote.Stats.Postponed
	if b.closed || !call.postponed && postponed.Load() >= maxPostponedCalls {
		return false
	}
	if !call.postponed {
		var s *Settlement
		if call, s = b.remote.withReceipts(call); s != nil {
			b.settlements.Store(call, s)
		}
		call.postponed = true
		postponed.Add(1)
	}
	b.calls = append(b.calls, call)
	b.scheduleRound()
	return true
}

// end counts a durable call that will not be sent again.
func (b *backlog) end(call *Call, confirmed bool) {
	if !confirmed {
		b.remote.Stats.Lost.Add(1)
		b.remote.warn(errLostSettlement)
	}
	if call.postponed {
		b.settlements.Delete(call)
		b.remote.Stats.Postponed.Add(-1)
	}
}

func (b *backlog) scheduleRound() {
	if b.nextRound == nil && len(b.calls) > 0 {
		b.nextRound = time.AfterFunc(probeInterval, func() { b.resend(resentPerRound) })
	}
}

// resend submits the oldest calls. Those whose node is still down come straight back.
func (b *backlog) resend(most int) {
	b.mu.Lock()
	count := min(most, len(b.calls))
	calls := b.calls[:count:count]
	b.calls, b.nextRound = b.calls[count:], nil
	b.scheduleRound()
	b.mu.Unlock()
	for _, call := range calls {
		b.remote.submit(call, false)
	}
	clear(calls)
}

// close gives every call a last try.
func (b *backlog) close() {
	b.mu.Lock()
	b.closed = true
	if b.nextRound != nil {
		b.nextRound.Stop()
	}
	b.mu.Unlock()
	b.resend(maxPostponedCalls)
}

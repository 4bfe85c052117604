package driver

import (
	"context"
	"time"
)

// Punctual is an Executor that may return by its context's deadline unaided. A
// lone caller then sends its own call, since waking the lane's runner and being
// woken by it can cost as much as a round trip to a nearby server. That caller
// notices a cancellation only when its call ends.
type Punctual interface {
	KeepsDeadlines() bool
}

// mayGoDirect reports whether a caller can wait for as long as a batch may take.
func (r *Remote) mayGoDirect(ctx context.Context, timeout time.Duration) bool {
	if !r.punctual || timeout < r.Timeout {
		return false
	}
	deadline, bounded := ctx.Deadline()
	return !bounded || time.Until(deadline) >= timeout
}

// sendDirect runs a call on its caller's goroutine, which holds the lane's turn.
func (l *lane) sendDirect(call *Call) {
	defer func() { <-l.turn }()
	r, calls := l.remote, []*Call{call}
	r.Stats.countBatch(1)
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	err := r.executor.Execute(ctx, Batch{Calls: calls, Clock: r.Clock})
	if err != nil {
		// Only the runner can open the breaker, and probe.
		l.mu.Lock()
		l.quiet = false
		l.mu.Unlock()
	}
	l.conclude(ctx, calls, err)
}

package driver

import (
	"context"
	"errors"
	"sync"
)

const (
	// A batch blocks Redis while it runs, and holds a PostgreSQL lock per key.
	maxBatchClaims = 256
	maxQueuedCalls = 65_536
)

var errQueueFull = &Failure{errors.New("too many calls are waiting")}

// lane is the queue and the breaker of one node. One batch is in flight at a
// time, which keeps calls in order; those that arrive meanwhile form the next.
type lane struct {
	remote *Remote
	node   string
	wake   chan struct{}

	mu    sync.Mutex
	queue []*Call
	// outage is set while the breaker is open.
	outage *Failure

	// failures counts failed batches in a row. Only the runner touches it.
	failures int
}

func startLane(r *Remote, node string) *lane {
	l := &lane{remote: r, node: node, wake: make(chan struct{}, 1)}
	r.runners.Add(1)
	go l.run()
	return l
}

func (l *lane) push(call *Call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outage != nil {
		return l.outage
	}
	if len(l.queue) >= maxQueuedCalls {
		return errQueueFull
	}
	if l.queue = append(l.queue, call); len(l.queue) == 1 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	return nil
}

// run sends batches until the store closes, or until one hangs and another
// goroutine takes over.
func (l *lane) run() {
	var batch []*Call
	for {
		if batch = l.next(batch[:0]); len(batch) == 0 {
			l.remote.runners.Done()
			return
		}
		if !l.execute(batch) {
			return
		}
		clear(batch)
	}
}

// next waits for calls to send. It returns none once the store has closed.
func (l *lane) next(batch []*Call) []*Call {
	if l.failures >= failuresToOpen {
		if probe := l.awaitProbe(); probe != nil {
			return append(batch, probe)
		}
	}
	for {
		if batch = l.pop(batch); len(batch) > 0 {
			return batch
		}
		select {
		case <-l.wake:
		case <-l.remote.closing:
			return l.pop(batch)
		}
	}
}

// pop moves the oldest calls whose callers still wait into batch.
func (l *lane) pop(batch []*Call) []*Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken, claims := 0, 0
	for _, call := range l.queue {
		if !call.abandoned.Load() {
			if claims += len(call.Claims); claims > maxBatchClaims {
				break
			}
			batch = append(batch, call)
		}
		taken++
	}
	clear(l.queue[:taken])
	if taken == len(l.queue) {
		l.queue = l.queue[:0]
	} else {
		l.queue = l.queue[taken:]
	}
	return batch
}

// execute sends one batch. It reports false if the executor overran the
// timeout: the callers have left by then, and the lane has a new runner.
func (l *lane) execute(calls []*Call) (inTime bool) {
	r := l.remote
	r.Stats.countBatch(len(calls))
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	stopWatch := context.AfterFunc(ctx, func() {
		l.failed(r.timedOut)
		l.run()
	})
	err := r.executor.Execute(ctx, Batch{Calls: calls, Clock: r.Clock})
	if !stopWatch() {
		return false
	}

	if err != nil {
		l.failed(&Failure{err})
	} else {
		l.succeeded()
	}
	for _, call := range calls {
		if err != nil {
			call.Err = err
		}
		if call.Err != nil {
			call.Err = &Failure{call.Err}
		}
	}
	if r.refusals != nil {
		r.refusals.record(calls)
	}
	for _, call := range calls {
		call.done <- struct{}{}
	}
	return true
}

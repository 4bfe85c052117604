package driver

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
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
	// turn is full while a caller sends its own call. The runner waits for it.
	turn chan struct{}

	mu    sync.Mutex
	queue []*Call
	// outage is set while the breaker is open.
	outage *Failure
	// alone reports that the runner's last batch had one call, and quiet that it
	// also succeeded and the runner has nothing to do.
	alone, quiet bool

	// hung counts the batches that overran their deadline and have not returned.
	hung atomic.Int32

	// failures counts failed batches in a row, and lastFailure is the latest.
	// Only the one who sends touches them.
	failures    int
	lastFailure *Failure
}

func startLane(r *Remote, node string) *lane {
	l := &lane{remote: r, node: node, wake: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	r.runners.Add(1)
	go l.run()
	return l
}

// push queues a call or, if the lane is quiet and direct is set, gives its
// caller the turn.
func (l *lane) push(call *Call, direct bool) (hasTurn bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outage != nil {
		return false, l.outage
	}
	if len(l.queue) >= maxQueuedCalls {
		l.remote.warn(errQueueFull.Cause)
		return false, errQueueFull
	}
	if direct && l.quiet && len(l.queue) == 0 {
		select {
		case l.turn <- struct{}{}:
			return true, nil
		default:
		}
	}
	if l.queue = append(l.queue, call); len(l.queue) == 1 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	return false, nil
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
		if len(batch) > 1 {
			// The callers just answered often ask again at once. Letting them run
			// first fills the next batch, and costs nothing if none is runnable.
			runtime.Gosched()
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
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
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
	if len(batch) > 0 {
		l.alone = len(batch) == 1
	}
	l.quiet = len(batch) == 0 && l.alone && l.failures == 0
	return batch
}

// execute sends one batch. It reports false if the executor overran the
// timeout: the callers have left by then, and the lane has a new runner.
func (l *lane) execute(calls []*Call) (inTime bool) {
	r := l.remote
	r.Stats.countBatch(len(calls))
	due, patience := time.Now().Add(r.Timeout), r.Timeout
	if l.failures >= failuresToOpen {
		patience = max(patience, probePatience)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	stopWatch := context.AfterFunc(ctx, func() {
		l.hung.Add(1)
		l.failed(r.timedOut)
		l.run()
	})
	err := r.executor.Execute(ctx, Batch{Calls: calls, Clock: r.Clock})
	if !stopWatch() {
		l.hung.Add(-1)
		return false
	}
	if err == nil && patience > r.Timeout && time.Now().After(due) {
		err = r.timedOut.Cause
	}
	l.conclude(ctx, calls, err)
	for _, call := range calls {
		call.done <- struct{}{}
	}
	return true
}

// conclude tells the breaker, the calls and the refusal cache how a batch went.
func (l *lane) conclude(ctx context.Context, calls []*Call, err error) {
	if err != nil {
		// A socket's deadline can pass just before the context's timer fires.
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) {
			err = l.remote.timedOut.Cause
		}
		l.failed(&Failure{err})
	} else {
		l.succeeded()
	}
	for _, call := range calls {
		switch {
		case err != nil:
			call.Err = err
		case call.Err != nil:
			l.remote.warn(call.Err)
		case call.late.Load():
			l.remote.warn(l.remote.timedOut.Cause)
		}
		if call.Err != nil {
			call.Err = &Failure{call.Err}
		}
	}
	if refusals := l.remote.refusals; refusals != nil {
		refusals.record(calls)
	}
}

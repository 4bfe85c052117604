package remote

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/store/claim"
)

// flight is a batch on its way to the store and back.
type flight struct {
	calls  []*Call
	runner int
	// direct says that the caller sends the batch, and the executor enforces the timeout.
	direct bool
	// patience is how much silence the batch may meet before it is abandoned.
	patience time.Duration

	// The node's lock guards the rest.

	silence time.Duration
	// late says that some caller has timed out during this flight.
	late bool
	// landed is set when the executor returns.
	landed bool
	// abandoned is set if the watchdog gave the batch up first.
	abandoned bool
}

// sendDirect runs a call on its caller's goroutine, which push has made the sender.
func (n *node) sendDirect(call *Call) {
	defer func() { <-n.sender }()
	n.send(&flight{calls: []*Call{call}, direct: true})
}

// send runs one batch and answers its calls. If the watchdog has abandoned it,
// the callers have left by then, and the node has a new runner.
func (n *node) send(f *flight) (abandoned bool) {
	r := n.remote
	r.Stats.countBatch(len(f.calls))
	r.holdings.depart(n, f.calls)
	timeout := r.CurrentTimeout()
	f.patience = timeout
	longest := r.longestWait()
	if f.direct {
		longest = timeout
	} else if n.failures.Load() >= failuresToOpen {
		f.patience, longest = max(f.patience, probePatience), max(longest, probePatience)
	}
	ctx, cancel := context.WithTimeout(context.Background(), longest)
	defer cancel()
	watchdog := time.AfterFunc(r.silenceStep(), func() { n.watch(ctx, cancel, f) })
	err := r.executor.Execute(ctx, Batch{Calls: f.calls, Clock: r.Clock})
	watchdog.Stop()

	n.mu.Lock()
	if f.landed = true; !f.abandoned && !f.direct {
		n.alarm.sent[f.runner] = n.alarm.sent[f.runner][:0]
	}
	if err == nil && !f.abandoned {
		n.answeredAt = n.silence
	}
	// Only the runner can open the breaker and probe, so it sends the calls after a failure.
	n.idle = n.idle && err == nil
	n.mu.Unlock()

	if f.abandoned {
		n.hung.Add(-1)
		r.concludeAbandoned(f.calls, err)
		return true
	}
	// A socket's deadline can pass just before the context's timer fires.
	deadline, _ := ctx.Deadline()
	slowProbe := f.patience > timeout && f.silence >= timeout
	if err != nil && !time.Now().Before(deadline) || err == nil && slowProbe {
		err = r.timedOut.Cause
	}
	n.conclude(f, err)
	return false
}

// conclude tells the breaker, the refusal cache and the callers how a batch went.
func (n *node) conclude(f *flight, err error) {
	r := n.remote
	if err != nil {
		n.failed(&Failure{Cause: err})
	} else {
		n.succeeded()
	}
	if err == nil && f.late {
		r.warn(r.timedOut.Cause)
	}
	for _, call := range f.calls {
		if err != nil {
			call.Err = err
		} else if call.Err != nil && !errors.Is(call.Err, ErrSpansHashSlots) {
			r.warn(call.Err)
		}
	}
	r.holdings.land(f.calls, false)
	if r.refusals != nil {
		r.refusals.record(f.calls)
	}
	for _, call := range f.calls {
		if errors.Is(call.Err, ErrSpansHashSlots) && call.answer(ErrSpansHashSlots) {
			continue
		}
		if call.Err != nil {
			r.fail(call, &Failure{Cause: call.Err, Busy: errors.Is(call.Err, ErrLocked)}, call.Retriable)
			continue
		}
		if claim.Testify(call.Claims); call.durable {
			r.confirm(call)
		} else if !call.answer(nil) {
			call.fate.learn(claim.Allowed(call.Claims))
			if call.slots {
				r.holdings.disown(call)
			}
		}
	}
}

// concludeAbandoned learns, late, what became of the calls in a batch.
func (r *Remote) concludeAbandoned(calls []*Call, err error) {
	for _, call := range calls {
		if err != nil || call.Err != nil {
			r.fail(call, r.timedOut, call.Retriable)
		} else if claim.Testify(call.Claims); call.durable {
			r.confirm(call)
		} else {
			call.fate.learn(claim.Allowed(call.Claims))
		}
	}
}

// confirm ends a durable call that the store has applied.
func (r *Remote) confirm(call *Call) {
	r.backlog.end(call, true)
	if late := call.Claims[0].Profile.Late; !call.answer(nil) && late != nil {
		go late(call.Claims[0])
	}
}

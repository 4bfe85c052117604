package remote

import (
	"context"
	"os"
	"runtime"
	"slices"
	"time"
)

// The timeout bounds the store's silence. Elapsed time would overstate that,
// because a process that is busy or stopped is late to read the answer. So a
// watchdog counts the silence in steps, and leaves out any delay of its own.
const stepsPerTimeout = 8

func (r *Remote) silenceStep() time.Duration { return (r.Timeout-1)/stepsPerTimeout + 1 }

// watch runs from the end of a flight's first step until the flight is over. If
// the store stays silent, watch abandons the batch and becomes the node's runner.
func (n *node) watch(ctx context.Context, cancel context.CancelFunc, f *flight) {
	for step := n.remote.silenceStep(); ; {
		awaitOwnDelay()
		left, abandon := n.addSilence(f, step, ctx.Err() != nil)
		if abandon {
			break
		}
		if left <= 0 {
			return
		}
		step = min(step, left)
		select {
		case <-time.After(step):
		case <-ctx.Done():
		}
	}
	cancel()
	n.failed(n.remote.timedOut)
	n.remote.holdings.land(f.calls, true)
	for _, call := range f.calls {
		call.answer(n.remote.timedOut)
	}
	n.run(f.runner, nil)
}

// awaitOwnDelay takes as long as this process now needs to notice an answer. It
// sends a byte through a pipe, which waits behind every socket that is ready and
// then behind every goroutine that can run.
func awaitOwnDelay() {
	reader, writer, err := os.Pipe()
	if err != nil {
		runtime.Gosched()
		return
	}
	defer reader.Close()
	defer writer.Close()
	raw, _ := reader.SyscallConn() // it fails only for a nil file
	written := false
	// Read waits for the poller whenever this function returns false.
	_ = raw.Read(func(uintptr) (done bool) {
		if written {
			return true
		}
		written = true
		_, err := writer.Write([]byte{0})
		return err != nil
	})
}

// addSilence counts a step of silence, and fails the calls that have met a whole
// timeout of it. It returns how much more to watch for, or else whether to abandon the batch.
func (n *node) addSilence(f *flight, step time.Duration, expired bool) (left time.Duration, abandon bool) {
	r := n.remote
	n.mu.Lock()
	defer n.mu.Unlock()
	if f.landed {
		return 0, false
	}
	n.catchUp()
	if r.progress != nil && r.progress.MadeProgress() {
		f.silence, n.answeredAt, step = 0, n.silence, 0
	}
	f.silence += step
	if f.runner == 0 || !n.overlap.running {
		n.silence += step
	}
	waiting := func(call *Call) bool { return n.silence-max(call.queuedAt, n.answeredAt) < r.CurrentTimeout() }
	for _, queue := range []*[]*Call{&n.queue, &n.spare} {
		overdue := slices.IndexFunc(*queue, waiting)
		if overdue < 0 {
			overdue = len(*queue)
		}
		for _, call := range (*queue)[:overdue] {
			f.late = true
			r.fail(call, r.timedOut, true)
		}
		dropFirst(queue, overdue)
	}

	if expired || f.silence >= f.patience {
		f.abandoned = !f.direct
		if f.abandoned {
			n.hung.Add(1)
		}
		return 0, f.abandoned
	}
	// A call may have met some of its silence in the queue, behind a batch that failed.
	for _, call := range f.calls {
		if !f.direct && !waiting(call) && call.answer(r.timedOut) {
			f.late = true
		}
	}
	return f.patience - f.silence, false
}

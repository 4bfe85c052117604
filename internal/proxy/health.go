package proxy

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/durations"
)

const (
	// failuresToGoDown is how many requests in a row must fail.
	failuresToGoDown = 3
	// A failing upstream gets one request after firstRest. Each rest is twice the last, up to longestRest.
	firstRest   = 5 * time.Second
	longestRest = 40 * time.Second
)

var started = time.Now()

// uptime is a monotonic clock that fits an atomic. It is never 0.
func uptime() int64 { return int64(time.Since(started)) + 1 }

// health is what requests have shown of one upstream on one route. It outlasts reloads.
type health struct {
	lastSuccess atomic.Int64
	// failures counts them in a row.
	failures atomic.Int32
	// A client may be able to cause failures, so the messages about them are paced.
	downLog, upLog durations.LogPacer

	mu sync.Mutex
	// failingSince is when the first of those requests was sent.
	failingSince int64
	// unreachable says that the last failure was to connect, so that trying costs a request nothing.
	unreachable bool
	rest        time.Duration
	restUntil   int64
}

func (h *health) down() bool { return h.failures.Load() >= failuresToGoDown }

// succeeded reports whether the upstream was down until now.
func (h *health) succeeded() (wasDown bool) {
	h.lastSuccess.Store(uptime())
	return h.failures.Load() > 0 && h.failures.Swap(0) >= failuresToGoDown
}

// failed counts a request that was sent at some time, and reports whether it took the upstream down.
func (h *health) failed(sent int64, unreachable bool) (wentDown bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.failures.Load()
	if before == 0 {
		h.failingSince = sent
	}
	h.unreachable = unreachable
	if unreachable || before+1 >= failuresToGoDown {
		h.failures.Store(failuresToGoDown)
	} else {
		h.failures.Store(before + 1)
	}
	wentDown = before < failuresToGoDown && h.down()
	if wentDown || unreachable {
		h.rest, h.restUntil = firstRest, uptime()+int64(firstRest)
	}
	return wentDown
}

// claimTrial reports whether an upstream that is down has rested enough to get the next request.
func (h *health) claimTrial() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := uptime()
	if now < h.restUntil {
		return false
	}
	h.rest = min(2*h.rest, longestRest)
	h.restUntil = now + int64(h.rest)
	return true
}

func (h *health) failure() (since int64, unreachable bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failingSince, h.unreachable
}

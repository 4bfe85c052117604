package core

import (
	"sync/atomic"
	"time"
)

// timingInterval is how often a busy memory store times a decision. Reading the
// clock a second time can cost a tenth of one.
const timingInterval = 50 * time.Microsecond

// stopwatch has the time of the last decision that was timed, and the uptime from which the next is.
type stopwatch struct{ last, due atomic.Int64 }

// Uptime reads the monotonic clock.
func (s *Store) Uptime() time.Duration { return s.clock.Uptime() }

// Elapsed returns the time since an Uptime. A memory store that has just timed a decision repeats that time.
func (s *Store) Elapsed(start time.Duration) time.Duration {
	w := &s.stopwatch
	if int64(start) < w.due.Load() {
		return time.Duration(w.last.Load())
	}
	elapsed := s.Uptime() - start
	if s.remote == nil {
		w.last.Store(int64(elapsed))
		w.due.Store(int64(start + timingInterval))
	}
	return elapsed
}

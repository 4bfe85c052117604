package remote

import (
	"fmt"
	"time"
)

// DistantTimeout is the default for a server that is far away. A login takes up to eight round trips, and tells of no progress.
const DistantTimeout = 1500 * time.Millisecond

// Stretcher is an Executor, or a sluice.Backend, that may need longer than the Timeout while it is far away.
type Stretcher interface {
	// LeastTimeout returns what it needs just now, or 0.
	LeastTimeout() time.Duration
}

// CurrentTimeout returns how long the store may be silent.
func (r *Remote) CurrentTimeout() time.Duration {
	if r.stretcher == nil {
		return r.Timeout
	}
	return max(r.Timeout, r.stretcher.LeastTimeout())
}

func (r *Remote) longestWait() time.Duration {
	timeout := r.CurrentTimeout()
	// The larger of the two, in case the product overflows.
	return max(timeout, TimeoutsPerWait*timeout)
}

// overdue is an error that names a time, which may have changed since the error was made.
type overdue struct {
	format string
	limit  func() time.Duration
}

func (o *overdue) Error() string { return fmt.Sprintf(o.format, o.limit()) }

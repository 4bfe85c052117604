package redisstore

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store/remote"
)

// promptAnswer leaves room for the round trips of a new connection in the usual timeout.
const promptAnswer = 50 * time.Millisecond

// distance lengthens the default timeout for a server that has answered, but never promptly. Before
// any answer it does not, since a server that hangs is far more common.
type distance struct {
	// near is also set if the user has chosen the timeout.
	near, answered atomic.Bool
}

// timed runs an exchange with the server.
func (d *distance) timed(exchange func() error) error {
	if d.near.Load() {
		return exchange()
	}
	asked := time.Now()
	err := exchange()
	if err == nil {
		d.near.CompareAndSwap(false, time.Since(asked) < promptAnswer)
		d.answered.Store(true)
	}
	return err
}

// LeastTimeout implements remote.Stretcher.
func (d *distance) LeastTimeout() time.Duration {
	if !d.near.Load() && d.answered.Load() {
		return remote.DistantTimeout
	}
	return 0
}

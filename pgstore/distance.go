package pgstore

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store/remote"
)

const (
	// A server is distant if none of its last few answers was prompt.
	promptAnswer       = 30 * time.Millisecond
	slowAnswersToCount = 8
)

// distance chooses the default timeout. Only answers change it, so a near server that hangs is still given up soon.
// A server that has never answered may be distant.
type distance struct {
	// fixed is set if the user has chosen the timeout.
	fixed bool
	// credit is the number of slow answers after which the server is distant.
	credit atomic.Int32
}

func (d *distance) measure(answer time.Duration) {
	if answer < promptAnswer {
		d.credit.Store(slowAnswersToCount)
	} else if left := d.credit.Load(); left > 0 {
		d.credit.CompareAndSwap(left, left-1)
	}
}

func (d *distance) isFar() bool { return !d.fixed && d.credit.Load() == 0 }

// LeastTimeout implements remote.Stretcher.
func (b *backend) LeastTimeout() time.Duration {
	if b.distance.isFar() {
		return remote.DistantTimeout
	}
	return b.timeout
}

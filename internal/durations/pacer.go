package durations

import (
	"sync/atomic"
	"time"
)

// logInterval is the least time between two messages that a client can cause.
const logInterval = 10 * time.Second

// LogPacer bounds how often one kind of message is logged. The zero LogPacer is ready to use.
type LogPacer struct{ last atomic.Int64 }

// Due reports whether a message that a client can cause may be logged now.
func (p *LogPacer) Due() bool { return p.DueEvery(logInterval) }

// DueEvery is Due with another interval. A clock that is set back does not silence the log.
func (p *LogPacer) DueEvery(interval time.Duration) bool {
	now, last := time.Now().UnixNano(), p.last.Load()
	return time.Duration(now-last).Abs() >= interval && p.last.CompareAndSwap(last, now)
}

package core

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/meter"
)

// MicrosDown returns d in the meter's unit, rounded down.
func MicrosDown(d time.Duration) int64 { return min(d.Microseconds(), meter.MaxWait) }

// MicrosUp returns d in the meter's unit, rounded up.
func MicrosUp(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return min(d.Microseconds()+1, meter.MaxWait)
	}
	return MicrosDown(d)
}

// Duration returns a time of the meter's. meter.Never is the longest Duration.
func Duration(micros int64) time.Duration {
	if micros == meter.Never {
		return math.MaxInt64
	}
	return time.Duration(micros) * time.Microsecond
}

package jsonapi

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/response"
)

// ParseTTL reads a field that is a duration such as "1h" or "30 min", or a number of seconds.
func ParseTTL(value any) (time.Duration, *response.Problem) {
	switch value := value.(type) {
	case string:
		if err := durations.CheckUnambiguous(value); err != nil {
			return 0, response.Problemf(http.StatusBadRequest, "ttl: %v", err)
		}
		if ttl, err := durations.Parse(value); err == nil {
			return ttl, nil
		}
		if ttl, unit, err := durations.ParsePeriod(value, false); err == nil && unit == "" {
			return ttl, nil
		}
		// The command line and the dashboard send even seconds as text.
		if seconds, err := strconv.ParseFloat(value, 64); err == nil {
			return ParseTTL(seconds)
		}
	case float64:
		if math.Abs(value) < math.MaxInt32 {
			return time.Duration(value * float64(time.Second)), nil
		}
	}
	return 0, response.Problemf(http.StatusBadRequest, `ttl must be a duration such as "15m" or "2d", or a number of seconds`)
}

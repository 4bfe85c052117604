package durations

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/calendar"
)

var (
	countAndUnit = regexp.MustCompile(`^(-?[\d.]+)? ?([a-z]+)$`)

	unitSpellings = map[string]string{
		"ms": "ms", "millisecond": "ms", "milliseconds": "ms",
		"s": "s", "sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"m": "m", "min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"h": "h", "hr": "h", "hrs": "h", "hour": "h", "hours": "h",
		"d": "d", "day": "d", "days": "d",
	}
	usualDays = map[calendar.Unit]string{calendar.Week: "7d", calendar.Month: "30d", calendar.Quarter: "90d", calendar.Year: "365d"}
)

// ParsePeriod reads the period of a limit. That is a duration, a unit in words
// with or without a count ("min", "15 minutes"), or one calendar unit. A day is
// 24 hours unless onCalendar is set. Letter case is ignored, except that 1M is refused.
func ParsePeriod(text string, onCalendar bool) (period time.Duration, calendarUnit string, err error) {
	if capitalM.MatchString(text) {
		return 0, "", errAmbiguousPeriod
	}
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	if unit, found := calendar.ParseUnit(text); found && (unit != calendar.Day || onCalendar) {
		return 0, string(unit), nil
	}
	if parts := countAndUnit.FindStringSubmatch(text); parts != nil {
		if unit, found := calendar.ParseUnit(parts[2]); found && unit != calendar.Day {
			return 0, "", fmt.Errorf("a calendar period is one week, month, quarter or year; write any other length in days, as in %s", usualDays[unit])
		}
		if unit, ok := unitSpellings[parts[2]]; ok {
			text = cmp.Or(parts[1], "1") + unit
		}
	}
	period, err = Parse(text)
	if err != nil {
		return 0, "", fmt.Errorf("unknown period %.200q; write s, min, hour, day, week, month, quarter, year or a duration such as 15m, and then at most "+
			"greedy, interval or aligned, or in ZONE from START", text)
	}
	return period, "", nil
}

package durations

import (
	"errors"
	"regexp"
)

// capitalM is months to some tools and minutes to others. Beside another unit, as in 1H30M, it is clear.
var capitalM = regexp.MustCompile(`^\s*[-+]?[\d.]*\s*M\s*$`)

var (
	errAmbiguousPeriod   = errors.New("a capital M could mean months or minutes; write month for a month, or 1m for a minute")
	errAmbiguousDuration = errors.New("a capital M could mean months or minutes; write 30d for a month, or 1m for a minute")
)

// CheckUnambiguous refuses a duration such as 1M. It is for the settings that can be as long as a month.
func CheckUnambiguous(text string) error {
	if capitalM.MatchString(text) {
		return errAmbiguousDuration
	}
	return nil
}

package fleet

import (
	"regexp"
	"slices"
)

// minutesAsCapitalM matches a limit such as 100/1M, which earlier releases stored and took for minutes.
var minutesAsCapitalM = regexp.MustCompile(`^(\d+ ?(?i:r ?/|/|per ) ?\+?[\d.]* ?)M( |$)`)

// migrated returns an override as this release would spell it. Only copies that leave the package are
// migrated. If the shards were too, replicas of two releases would rewrite each other's digests for ever.
func (o Override) migrated() Override {
	if slices.ContainsFunc(o.Limits, minutesAsCapitalM.MatchString) {
		o.Limits = slices.Clone(o.Limits)
		for i, limit := range o.Limits {
			o.Limits[i] = minutesAsCapitalM.ReplaceAllString(limit, "${1}m${2}")
		}
	}
	return o
}

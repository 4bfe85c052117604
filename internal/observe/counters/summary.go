package counters

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/observe/prom"
	"github.com/sluice/sluice/internal/observe/top"
)

// TopKeys is the length of a rule's list of its most refused keys.
const TopKeys = 50

// Summary is what a replica tells the others of its traffic.
type Summary struct {
	Stats Stats                    `json:"stats"`
	Top   map[string][]top.Counted `json:"top"`
	// Partial says that some routes or keys were left out, to keep within a bound.
	Partial bool `json:"partial,omitempty"`
}

// Summary leaves out what has had no request. It has at most some number of routes, and the keys of as many rules.
func (m *Monitor) Summary(most int) Summary {
	set := m.shown.Load()
	routes, allRoutes := busiest(set.routeNames, most, func(name string) (requests int64) {
		for i := range outcomes {
			requests += set.routes[name].requests[i].Load()
		}
		return requests
	})
	refusals := func(name string) int64 {
		d := &set.rules[name].decisions
		return d.Total(prom.Limited) + d.Total(prom.ShadowLimited)
	}
	rules, _ := busiest(set.ruleNames, len(set.ruleNames), func(name string) int64 { return refusals(name) + set.rules[name].decisions.Total(prom.Allowed) })
	refusing, allRules := busiest(rules, most, refusals)
	summary := Summary{Stats: m.statsOf(set, routes, rules), Top: map[string][]top.Counted{}, Partial: !allRoutes || !allRules}
	for _, name := range refusing {
		summary.Top[name] = set.Top(name, TopKeys)
	}
	return summary
}

func busiest(names []string, most int, count func(name string) int64) (kept []string, all bool) {
	counts := map[string]int64{}
	for _, name := range names {
		if n := count(name); n > 0 {
			kept, counts[name] = append(kept, name), n
		}
	}
	slices.SortStableFunc(kept, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	return kept[:min(most, len(kept))], len(kept) <= most
}

// Sum adds up the readings of several replicas. own gives the time, and the order of routes and rules. Its
// counts are included only if it is among the readings.
func Sum(own Stats, readings []Stats) Stats {
	sum := Stats{Time: own.Time, StartedAt: own.Time, HistoryStart: own.HistoryStart, Store: StoreStats{Shared: own.Store.Shared, Up: true}, Rules: []RuleStats{}}
	for _, r := range readings {
		// The history ends where every replica has reported it, or its last seconds would show a dip.
		sum.HistoryStart = min(sum.HistoryStart, r.HistoryStart)
	}
	routes, rules := map[string]int{}, map[string]int{}
	for i, r := range append([]Stats{own}, readings...) {
		for _, route := range r.Routes {
			at := placeOf(routes, route.Name, &sum.Routes, func() RouteStats { return emptyRoute(route.Name) })
			if i > 0 {
				at.add(route, int(r.HistoryStart-sum.HistoryStart))
			}
		}
		for _, rule := range r.Rules {
			at := placeOf(rules, rule.Name, &sum.Rules, func() RuleStats {
				return RuleStats{Name: rule.Name, Shadow: rule.Shadow, Utilization: make([]uint64, len(rule.Utilization))}
			})
			if i > 0 {
				at.add(rule)
			}
		}
	}
	for _, r := range readings {
		if r.StartedAt.Before(sum.StartedAt) {
			sum.StartedAt = r.StartedAt
		}
		sum.LastReloadFailed, sum.Store.Up = sum.LastReloadFailed || r.LastReloadFailed, sum.Store.Up && r.Store.Up
		sum.Store.Errors += r.Store.Errors
		sum.Store.MemoryBuckets += r.Store.MemoryBuckets
		sum.Store.MemoryEvictions += r.Store.MemoryEvictions
		sum.Store.MemoryRefusals += r.Store.MemoryRefusals
		// Each replica notices the same reset.
		sum.Store.Resets = max(sum.Store.Resets, r.Store.Resets)
		sum.Store.Evicts, sum.Store.FileFailing = sum.Store.Evicts || r.Store.Evicts, sum.Store.FileFailing || r.Store.FileFailing
	}
	return sum
}

func placeOf[T any](places map[string]int, name string, all *[]T, empty func() T) *T {
	if _, listed := places[name]; !listed {
		places[name], *all = len(*all), append(*all, empty())
	}
	return &(*all)[places[name]]
}

func emptyRoute(name string) RouteStats { return (&routeCounts{}).stats(name, 0, time.Time{}) }

// add takes a reading whose history starts some seconds later than r's.
func (r *RouteStats) add(other RouteStats, later int) {
	for outcome, n := range other.Requests {
		r.Requests[outcome] += n
	}
	for class, n := range other.Upstream {
		r.Upstream[class] += n
	}
	r.UpstreamErrors += other.UpstreamErrors
	addEach(r.Admitted[min(later, historySeconds):], other.Admitted)
	addEach(r.Refused[min(later, historySeconds):], other.Refused)
	for _, cause := range other.Causes {
		i := slices.IndexFunc(r.Causes, func(c Cause) bool { return c.Cause == cause.Cause && c.Rule == cause.Rule })
		if i < 0 {
			r.Causes = append(r.Causes, cause)
			continue
		}
		c := &r.Causes[i]
		c.Total, c.LastMinute, c.LastFiveMinutes = c.Total+cause.Total, c.LastMinute+cause.LastMinute, c.LastFiveMinutes+cause.LastFiveMinutes
		c.Keys = top.Sum(keysPerCause, c.Keys, cause.Keys)
	}
	sortCauses(r.Causes)
}

func (r *RuleStats) add(other RuleStats) {
	r.Allowed, r.Limited, r.ShadowLimited = r.Allowed+other.Allowed, r.Limited+other.Limited, r.ShadowLimited+other.ShadowLimited
	r.Degraded, r.Bans, r.Cost = r.Degraded+other.Degraded, r.Bans+other.Bans, r.Cost+other.Cost
	r.UtilizationSum += other.UtilizationSum
	addEach(r.Utilization, other.Utilization)
}

func addEach[N uint32 | uint64](to, from []N) {
	for i := range min(len(to), len(from)) {
		to[i] += from[i]
	}
}

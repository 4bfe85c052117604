package counters

import (
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/observe/prom"
)

// Stats is a reading of one replica. Counts are since it started.
type Stats struct {
	Time      time.Time `json:"time"`
	StartedAt time.Time `json:"started_at"`
	// HistoryStart is the Unix time of the first second of each route's Admitted and Refused.
	HistoryStart     int64        `json:"history_start"`
	LastReloadFailed bool         `json:"last_reload_failed"`
	Store            StoreStats   `json:"store"`
	Routes           []RouteStats `json:"routes"`
	Rules            []RuleStats  `json:"rules"`
}

// StoreStats is the store's health.
type StoreStats struct {
	Shared          bool  `json:"shared"`
	Up              bool  `json:"up"`
	Errors          int64 `json:"errors"`
	MemoryBuckets   int64 `json:"memory_buckets"`
	MemoryEvictions int64 `json:"memory_evictions"`
	// MemoryRefusals counts the requests of new keys for whose quota there was no room.
	MemoryRefusals int64 `json:"memory_refusals"`
	// Evicts says that Redis can evict quotas, and Resets counts the times that the store has come back empty.
	Evicts bool  `json:"evicts"`
	Resets int64 `json:"resets"`
	// FileFailing says that the last write to the store's file failed.
	FileFailing bool `json:"file_failing"`
}

// RouteStats is what became of a route's requests.
type RouteStats struct {
	Name           string                   `json:"name"`
	Requests       map[engine.Outcome]int64 `json:"requests"`
	Upstream       map[string]int64         `json:"upstream"`
	UpstreamErrors int64                    `json:"upstream_errors"`
	// Admitted and Refused have one count for each of the last 300 whole seconds.
	Admitted []uint32 `json:"admitted"`
	Refused  []uint32 `json:"refused"`
	Causes   []Cause  `json:"causes"`
}

// RuleStats is what a rule decided, on all routes.
type RuleStats struct {
	Name          string `json:"name"`
	Shadow        bool   `json:"shadow"`
	Allowed       int64  `json:"allowed"`
	Limited       int64  `json:"limited"`
	ShadowLimited int64  `json:"shadow_limited"`
	// Degraded counts those of the above that were decided without the store.
	Degraded int64 `json:"degraded"`
	Bans     int64 `json:"bans,omitempty"`
	Cost     int64 `json:"cost"`
	// Utilization counts the decisions in each tenth, from the lowest.
	Utilization    []uint64 `json:"utilization"`
	UtilizationSum float64  `json:"utilization_sum"`
}

// Stats reads the counters.
func (m *Monitor) Stats() Stats {
	set := m.shown.Load()
	return m.statsOf(set, set.routeNames, set.ruleNames)
}

func (m *Monitor) statsOf(set *Set, routes, rules []string) Stats {
	now, store := time.Now(), m.store.Stats()
	stats := Stats{
		Time: now.UTC(), StartedAt: m.started.UTC(), HistoryStart: now.Unix() - historySeconds, LastReloadFailed: m.lastReloadFailed.Load(),
		Store: StoreStats{
			Shared: store.Shared, Up: store.Up, Errors: store.Errors, MemoryBuckets: store.MemoryBuckets, MemoryEvictions: store.MemoryEvictions,
			MemoryRefusals: (*core.Store)(m.store).Memory().TurnedAway(),
			Evicts:         m.StoreEvicts.Load(), Resets: m.StoreResets.Load(), FileFailing: m.file() != nil && m.file().Failing(),
		},
		Rules: []RuleStats{},
	}
	for _, name := range routes {
		stats.Routes = append(stats.Routes, set.routes[name].stats(name, stats.HistoryStart, now))
	}
	for _, name := range rules {
		stats.Rules = append(stats.Rules, set.rules[name].stats(name, set.shadows[name]))
	}
	return stats
}

func (r *routeCounts) stats(name string, historyStart int64, now time.Time) RouteStats {
	stats := RouteStats{
		Name: name, Requests: map[engine.Outcome]int64{}, Upstream: map[string]int64{}, UpstreamErrors: r.upstreamErrors.Load(),
		Admitted: r.admitted.since(historyStart), Refused: r.refused.since(historyStart), Causes: r.readCauses(historyStart, now),
	}
	for i, outcome := range outcomes {
		// Most routes hold no request and block nobody.
		if n := r.requests[i].Load(); n > 0 || outcome != engine.Abandoned && outcome != engine.Blocked {
			stats.Requests[outcome] = n
		}
	}
	for i, class := range upstreamClasses {
		stats.Upstream[class] = r.upstream[i].Load()
	}
	return stats
}

func (r *ruleCounts) stats(name string, shadow bool) RuleStats {
	d := &r.decisions
	stats := RuleStats{
		Name: name, Shadow: shadow, Degraded: d.Degraded(), Bans: r.bans.Load(), Cost: r.totalCost(),
		Allowed: d.Total(prom.Allowed), Limited: d.Total(prom.Limited), ShadowLimited: d.Total(prom.ShadowLimited),
	}
	stats.Utilization, stats.UtilizationSum = r.utilization.Tenths()
	return stats
}

package prom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/store/remote"
)

var (
	storeUpDesc         = prometheus.NewDesc("sluice_store_up", "0 while the store's breaker is open, and otherwise 1.", nil, nil)
	storeErrorsDesc     = prometheus.NewDesc("sluice_store_errors_total", "Calls that the shared store failed.", nil, nil)
	batchSizeDesc       = prometheus.NewDesc("sluice_store_batch_size", "Calls carried by each round trip to the shared store.", nil, nil)
	memoryBucketsDesc   = prometheus.NewDesc("sluice_memory_buckets", "Buckets in this process's memory.", nil, nil)
	memoryEvictionsDesc = prometheus.NewDesc("sluice_memory_evictions_total", "Buckets evicted from memory before they were full.", nil, nil)
	memoryRefusalsDesc  = prometheus.NewDesc("sluice_memory_refusals_total", "Requests of new keys that were refused, as there was no room to keep their quota.", nil, nil)

	quotasOwedDesc        = prometheus.NewDesc("sluice_quotas_owed", "Keys whose use of a quota in an outage the store has yet to be charged.", nil, nil)
	settlementsQueuedDesc = prometheus.NewDesc("sluice_settlements_queued", "Settlements that are waiting for the store's return.", nil, nil)
	settlementsLostDesc   = prometheus.NewDesc("sluice_settlements_lost_total", "Settlements that were given up, or sent and never confirmed.", nil, nil)
	shadowDroppedDesc     = prometheus.NewDesc("sluice_shadow_dropped_total", "Calls of shadow rules for which the store had no room.", nil, nil)
)

// CollectStore sends a store's gauges and counters.
func CollectStore(out chan<- prometheus.Metric, store *sluice.Store) {
	stats := store.Stats()
	inner, background, owed := (*core.Store)(store), &remote.Stats{}, 0
	if stats.Shared {
		background, owed = &inner.Remote().Stats, inner.Fallback().Owed()
	}
	upTo := make(map[float64]uint64, len(stats.BatchesUpTo))
	for size, batches := range stats.BatchesUpTo {
		upTo[float64(size)] = uint64(batches)
	}
	out <- Flag(storeUpDesc, stats.Up)
	out <- Counter(storeErrorsDesc, stats.Errors)
	out <- prometheus.MustNewConstHistogram(batchSizeDesc, uint64(stats.Batches), float64(stats.Calls), upTo)
	out <- Gauge(settlementsQueuedDesc, background.Postponed.Load())
	out <- Counter(settlementsLostDesc, background.Lost.Load())
	out <- Gauge(quotasOwedDesc, int64(owed))
	out <- Counter(memoryRefusalsDesc, inner.Memory().TurnedAway())
	out <- Counter(shadowDroppedDesc, background.Dropped.Load())
	out <- Gauge(memoryBucketsDesc, stats.MemoryBuckets)
	out <- Counter(memoryEvictionsDesc, stats.MemoryEvictions)
}

package prom

import (
	"cmp"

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

	settlementsQueuedDesc = prometheus.NewDesc("sluice_settlements_queued", "Settlements that are waiting for the store's return.", nil, nil)
	settlementsLostDesc   = prometheus.NewDesc("sluice_settlements_lost_total", "Settlements that were given up, or sent and never confirmed.", nil, nil)
	shadowDroppedDesc     = prometheus.NewDesc("sluice_shadow_dropped_total", "Calls of shadow rules for which the store had no room.", nil, nil)
)

// CollectStore sends a store's gauges and counters.
func CollectStore(out chan<- prometheus.Metric, store *sluice.Store) {
	stats := store.Stats()
	_, _, background := (*core.Store)(store).Counts()
	background = cmp.Or(background, &remote.Stats{})
	upTo := make(map[float64]uint64, len(stats.BatchesUpTo))
	for size, batches := range stats.BatchesUpTo {
		upTo[float64(size)] = uint64(batches)
	}
	out <- Flag(storeUpDesc, stats.Up)
	out <- Counter(storeErrorsDesc, stats.Errors)
	out <- prometheus.MustNewConstHistogram(batchSizeDesc, uint64(stats.Batches), float64(stats.Calls), upTo)
	out <- Gauge(settlementsQueuedDesc, background.Postponed.Load())
	out <- Counter(settlementsLostDesc, background.Lost.Load())
	out <- Counter(shadowDroppedDesc, background.Dropped.Load())
	out <- Gauge(memoryBucketsDesc, stats.MemoryBuckets)
	out <- Counter(memoryEvictionsDesc, stats.MemoryEvictions)
}

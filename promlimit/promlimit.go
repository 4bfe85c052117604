// Package promlimit exports Prometheus metrics for limiters and their store,
// under the names that the gateway uses.
package promlimit

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/metrics"
)

// Collector is a prometheus.Collector. No label holds a key: the label "rule" is
// a limiter's Name, up to any "~", so that a rule's plans count together.
type Collector struct {
	store   *sluice.Store
	latency metrics.Latency
	// rules maps a name to its *rule.
	rules sync.Map
}

type rule struct {
	decisions   metrics.Decisions
	utilization metrics.Utilization
}

// New returns a Collector. With a nil store it leaves out the store's metrics.
// To register several, tell them apart with prometheus.WrapRegistererWith.
func New(store *sluice.Store) *Collector { return &Collector{store: store} }

// Observe counts an event. Make it the Observer of any number of limiters.
func (c *Collector) Observe(event sluice.Event) {
	// As in the gateway, a refused take-all counts only for the claims that refused it.
	if event.Allowed != event.Decision.Allowed() {
		return
	}
	name, _, _ := strings.Cut(event.Name, "~")
	found, known := c.rules.Load(name)
	if !known {
		found, _ = c.rules.LoadOrStore(name, &rule{})
	}
	r := found.(*rule)
	r.decisions.Count(&event.Decision, false)
	r.utilization.Observe(&event.Decision)
	c.latency.Observe(event.Elapsed)
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descs chan<- *prometheus.Desc) { metrics.Describe(descs) }

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	for name, found := range c.rules.Range {
		r := found.(*rule)
		r.decisions.Collect(out, "", name.(string), false)
		out <- r.utilization.Metric(name.(string))
	}
	out <- c.latency.Metric()
	if c.store != nil {
		metrics.CollectStore(out, c.store)
	}
}

// Package promlimit exports Prometheus metrics for limiters and their store,
// under the names that the gateway uses.
package promlimit

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/observe/prom"
)

const maxStripes = 32

// Collector is a prometheus.Collector. No label holds a key: the label "rule" is
// a limiter's Name, up to any "~", so that a rule's plans count together.
type Collector struct {
	store *sluice.Store
	// Counters that every core writes would cost more than a decision. A pool
	// tends to hand each core the same cursor, and so a stripe of its own.
	stripes []stripe
	cursors sync.Pool
}

type stripe struct {
	latency prom.Latency
	// rules maps a name to its *rule.
	rules sync.Map
	_     [64]byte
}

type rule struct {
	decisions   prom.Decisions
	utilization prom.Utilization
	bans        prom.Bans
	// shadow is the mode of its first decision.
	shadow bool
}

// cursor is a stripe, with the rule that its holder counted last.
type cursor struct {
	*stripe
	limiter string
	rule    *rule
}

// New returns a Collector. With a nil store it leaves out the store's metrics.
// To register several, tell them apart with prometheus.WrapRegistererWith.
func New(store *sluice.Store) *Collector {
	c := &Collector{store: store, stripes: make([]stripe, min(runtime.GOMAXPROCS(0), maxStripes))}
	var nextStripe atomic.Uint32
	c.cursors.New = func() any { return &cursor{stripe: &c.stripes[int(nextStripe.Add(1)%maxStripes)%len(c.stripes)]} }
	return c
}

// Observe counts an event. Make it the Observer of any number of limiters.
func (c *Collector) Observe(event sluice.Event) {
	// As in the gateway, a refused take-all counts only for the claims that refused it.
	if !event.Allowed && event.Decision.Allowed() {
		return
	}
	results := (*core.Decision)(&event.Decision).Results()
	at, shadow := c.cursors.Get().(*cursor), results.Shadow()
	if at.rule == nil || at.limiter != event.Name {
		at.moveTo(event.Name, shadow)
	}
	at.rule.decisions.Count(event.Allowed, results.Degraded(), shadow)
	at.rule.utilization.Observe(results, event.Allowed)
	if !event.Allowed {
		at.rule.bans.Count(results)
	}
	at.latency.Observe(event.Elapsed)
	c.cursors.Put(at)
}

func (c *cursor) moveTo(limiter string, shadow bool) {
	name, _, _ := strings.Cut(limiter, "~")
	found, known := c.rules.Load(name)
	if !known {
		found, _ = c.rules.LoadOrStore(name, &rule{shadow: shadow})
	}
	c.limiter, c.rule = limiter, found.(*rule)
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descs chan<- *prometheus.Desc) { prom.Describe(descs) }

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	var latency prom.Latency
	totals := map[string]*rule{}
	for i := range c.stripes {
		latency.Add(&c.stripes[i].latency)
		for key, found := range c.stripes[i].rules.Range {
			name, r := key.(string), found.(*rule)
			if totals[name] == nil {
				totals[name] = &rule{shadow: r.shadow}
			}
			totals[name].decisions.Add(&r.decisions)
			totals[name].utilization.Add(&r.utilization)
			totals[name].bans.Add(r.bans.Load())
		}
	}
	for name, r := range totals {
		r.decisions.Collect(prom.Series{Out: out}, "", name, r.shadow)
		out <- r.utilization.Metric(name)
		r.bans.Collect(prom.Series{Out: out, SkipZeros: true}, name)
	}
	out <- latency.Metric()
	if c.store != nil {
		prom.CollectStore(out, c.store)
	}
}

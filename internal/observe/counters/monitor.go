// Package counters counts what the gateway does, for Prometheus and for the admin
// API. Every counter is named by the configuration, so no client can add one.
package counters

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/filestore"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/observe/prom"
)

var identityFailures = []identity.Failure{
	identity.UnknownAPIKey, identity.Malformed, identity.UnknownKey, identity.BadSignature, identity.Expired, identity.BadClaims, identity.LookupFailed,
	identity.RefreshHeldBack, identity.Unproven,
}

// Monitor lasts for a gateway's life. It is a prometheus.Collector.
type Monitor struct {
	Connections Connections
	// UnreadableAddresses counts what trusted proxies sent in place of a client's address.
	UnreadableAddresses atomic.Int64
	// LateEnvoyCalls counts the calls that Envoy had stopped waiting for when their answer was ready.
	LateEnvoyCalls atomic.Int64
	// StoreResets counts the times that the store has come back empty. StoreEvicts is set while it can evict quotas.
	StoreResets atomic.Int64
	StoreEvicts atomic.Bool

	store   *sluice.Store
	started time.Time
	engine  *engine.Engine
	shown   atomic.Pointer[Set]

	clock func() time.Time
	// clockAhead is how far the store's clock is from it, and second is the one that is being counted.
	clockAhead, second atomic.Int64
	past               past

	latency                prom.Latency
	identityFailures       map[identity.Failure]*atomic.Int64
	reloads, failedReloads atomic.Int64
	lastReloadFailed       atomic.Bool

	// These are set before the first scrape.
	droppedLines map[string]func() int64
	upstreams    func() map[string]bool
	file         func() *filestore.File
	ledger       *ledger.Ledger
	adaptive     func(rule string) []core.AdaptiveState
}

// New returns a monitor with no routes yet.
func New(store *sluice.Store, e *engine.Engine, clock func() time.Time) *Monitor {
	m := &Monitor{store: store, engine: e, clock: clock, started: clock(), identityFailures: map[identity.Failure]*atomic.Int64{}}
	m.past.routes, m.past.rules = map[string]*routeCounts{}, map[ruleID]*ruleCounts{}
	m.second.Store(m.started.Unix())
	m.droppedLines, m.upstreams = map[string]func() int64{}, func() map[string]bool { return nil }
	m.adaptive = func(string) []core.AdaptiveState { return nil }
	m.file = func() *filestore.File { return nil }
	for _, reason := range identityFailures {
		m.identityFailures[reason] = new(atomic.Int64)
	}
	m.shown.Store(&Set{})
	return m
}

// Show makes a set the one that is reported.
func (m *Monitor) Show(s *Set) { m.shown.Store(s) }

// CountIdentityFailure counts a credential that did not hold.
func (m *Monitor) CountIdentityFailure(reason identity.Failure) {
	if count := m.identityFailures[reason]; count != nil {
		count.Add(1)
	}
}

// CountReload counts an attempt to reload.
func (m *Monitor) CountReload(applied bool) {
	m.lastReloadFailed.Store(!applied)
	if applied {
		m.reloads.Add(1)
	} else {
		m.failedReloads.Add(1)
	}
}

// WatchLog reports the lines that a log has dropped.
func (m *Monitor) WatchLog(name string, dropped func() int64) { m.droppedLines[name] = dropped }

// WatchUpstreams reports whether each upstream is up.
func (m *Monitor) WatchUpstreams(up func() map[string]bool) { m.upstreams = up }

// WatchFile reports the failures of the store's file, whenever it has one.
func (m *Monitor) WatchFile(file func() *filestore.File) { m.file = file }

// WatchLedger reports a ledger's backlog and failures.
func (m *Monitor) WatchLedger(l *ledger.Ledger) { m.ledger = l }

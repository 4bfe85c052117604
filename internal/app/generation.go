package app

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/observe/accesslog"
	"github.com/sluice/sluice/internal/observe/counters"
	"github.com/sluice/sluice/internal/request"
)

// Generation is what one configuration makes. It is immutable.
type Generation struct {
	Config *config.Config
	*Rules
	Counters *counters.Set
	// Tracer is nil if tracing is off.
	Tracer Tracer

	Identifier *identity.Identifier

	// blocks has the keys that are blocked on every route, or nil.
	blocks atomic.Pointer[engine.Overrides]
	// usage is nil without a usage_path.
	usage *usagePage
	// access is nil if the access log is off.
	access *accesslog.Log
	// wasReady keeps /readyz passing while a reload fetches a new JWKS.
	wasReady bool
}

func (a *App) build(cfg *config.Config, previous *identity.Identifier) (*Generation, error) {
	gen := &Generation{
		Config: cfg, Counters: a.monitor.NewSet(cfg), Tracer: a.tracer,
		Identifier: identity.New(cfg.Identity, previous, a.Logger, a.monitor.CountIdentityFailure),
	}
	gen.Identifier.UseLookups(previous, a.clients, a.Logger)
	if cfg.Log.Access {
		forLog := identity.New(cfg.Identity, gen.Identifier, a.Logger, nil)
		forLog.UseLookups(gen.Identifier, a.clients, a.Logger)
		gen.access = accesslog.New(a.accessOut, forLog, a.conceal)
	}
	var usage engine.Ledger = noLedger{}
	if a.ledger != nil {
		usage = a.ledger
	}
	var err error
	gen.Rules, err = Compile(cfg, a.store.Store, &a.engine, gen.Identifier.Identify, usage)
	if err == nil && cfg.UsagePath != "" {
		gen.usage, err = newUsagePage(cfg, gen.Rules, a.store.Store, a.ledger)
	}
	if err != nil {
		gen.close()
		return nil, err
	}
	report := request.LogUnreadableAddresses(a.Logger, cfg.Proxies.Header)
	gen.Site.Bodies.Pool, gen.Site.OnUnreadableAddress = a.bodies, func(entry string) {
		a.monitor.UnreadableAddresses.Add(1)
		report(entry)
	}
	return gen, nil
}

// close ends the generation's background work. Its requests can still finish.
func (gen *Generation) close() {
	gen.Identifier.Close()
	if gen.access != nil {
		gen.access.Close()
	}
}

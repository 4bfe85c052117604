// Package app is one configuration made live: its store, its rules and routes,
// its counters, and its reloads. Every listener works on it.
package app

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/observe/counters"
	"github.com/sluice/sluice/internal/observe/logpipe"
	"github.com/sluice/sluice/internal/request"
)

// Options are an application's surroundings.
type Options struct {
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Store replaces the one that the configuration names. The application closes it.
	Store *stores.Store
	// AccessLog gets the lines of log.access. The default is standard output.
	AccessLog io.Writer
	// Unsent gets the usage that the ledger cannot be given. The default is standard error.
	Unsent io.Writer
	// Version is shown to the other replicas.
	Version string
	// Tracer is nil if tracing is off.
	Tracer Tracer
	// DefaultsToFile gives a configuration that names no store its ServedStore. Otherwise it runs in memory.
	DefaultsToFile bool
	// Spools keeps on disk what a restart in an outage would lose.
	Spools bool
	// ClockError is added to the machine's clock for the counters, so that a test can have replicas whose clocks differ.
	ClockError time.Duration

	// simulation is set by NewOffline.
	simulation engine.Simulation
}

// App keeps its store, its engine and its counters for life. Everything else is
// of one configuration, and a reload swaps it whole.
type App struct {
	Logger *slog.Logger

	store          *stores.Store
	engine         engine.Engine
	monitor        *counters.Monitor
	bodies         *request.BodyPool
	accessOut      *logpipe.Writer
	tracer         Tracer
	current        atomic.Pointer[Generation]
	stopping       atomic.Bool
	overrides      liveOverrides
	clients        *fleet.Clients
	fleet          membership
	reporting      reporting
	eviction       evictionWatch
	spool          spooling
	defaultsToFile bool
	// ledger is nil unless the configuration has usage. restoreDue is told when the store is found empty,
	// and whether this replica has seen it lose its data.
	ledger     *ledger.Ledger
	restoreDue chan bool
	// restoredAtStart says that a shared store was restored before the first request, until its marks are checked.
	restoredAtStart bool
	// lacksFile is set if the default file could not be opened.
	lacksFile atomic.Bool
	// keysFit is closed once the store is known to have its records under this configuration's keys.
	keysFit chan struct{}
	unfit   chan error

	// changing orders reloads and Close.
	changing            sync.Mutex
	followers           []func(*Generation)
	closed, keysChecked bool
}

// New returns an application. It waits only a moment for its store.
func New(cfg *config.Config, options Options) (*App, error) {
	a := &App{Logger: cmp.Or(options.Logger, slog.Default()), store: options.Store, bodies: request.NewBodyPool(), defaultsToFile: options.DefaultsToFile}
	if a.store == nil {
		var err error
		a.store, err = stores.Open(cfg.Store, a.Logger)
		if err != nil {
			return nil, err
		}
	}
	a.keysFit, a.unfit = make(chan struct{}), make(chan error, 1)
	a.restoreDue = make(chan bool, 1)
	a.engine.Logger, a.engine.Simulation, a.tracer = a.Logger, options.simulation, options.Tracer
	a.monitor = counters.New(a.store.Store, &a.engine, func() time.Time { return time.Now().Add(options.ClockError) })
	a.accessOut = logpipe.New(cmp.Or[io.Writer](options.AccessLog, os.Stdout), 0)
	a.monitor.WatchLog("access", a.accessOut.Dropped)
	records := fleet.RecordsOf(a.store.Store)
	namingKeys := fleet.Encrypted(records, cfg.Store.Secret())
	a.overrides.shared, a.reporting.shared, a.reporting.version = fleet.NewOverrides(namingKeys), fleet.NewReports[StoredReport](namingKeys), options.Version
	a.clients = fleet.NewClients(fleet.ClientsConfig{Store: a.store.Store, Timeout: cfg.Store.Timeout, Logger: a.Logger})
	a.fleet.census = fleet.NewCensus(records, a.reporting.shared.ID)
	a.fleet.ctx, a.fleet.stop = context.WithCancel(context.Background())
	a.monitor.WatchFile(a.store.File)
	a.monitor.WatchAdaptive(func(name string) []core.AdaptiveState {
		if rule := a.Current().ByName[name]; rule != nil {
			return rule.AdaptiveStates()
		}
		return nil
	})
	if options.Spools {
		a.openSpool(cfg)
	}
	var first *Generation
	err := a.openLedger(cfg, options.Unsent)
	if err == nil {
		first, err = a.prepare(cfg, nil)
	}
	if err != nil {
		a.fleet.stop()
		return nil, errors.Join(err, a.closeStoreAndLedger(context.Background()))
	}
	a.adopt(first)
	a.startLedger()
	a.joinFleet()
	return a, nil
}

// prepare builds the generation of a configuration whose quotas the store will keep. old is nil at the start.
func (a *App) prepare(cfg *config.Config, old *Generation) (*Generation, error) {
	var earlier *config.Config
	var previous *identity.Identifier
	if old != nil {
		earlier, previous = old.Config, old.Identifier
		if err := checkRenames(quotaNames(earlier), cfg); err != nil {
			return nil, err
		}
	}
	if err := a.refuseEviction(cfg); err != nil {
		return nil, err
	}
	gen, err := a.build(cfg, previous)
	if err != nil {
		return nil, err
	}
	if err = a.useDefaultFile(cfg); err == nil {
		err = a.admitStoredKeys(cfg)
	}
	if err == nil {
		err = a.admitQuotas(cfg, earlier)
	}
	if err != nil {
		gen.close()
		return nil, err
	}
	return gen, nil
}

// Current returns the generation in force. Use one for the whole of a request.
func (a *App) Current() *Generation { return a.current.Load() }

// Follow calls follower with the generation in force, then with each later one,
// and with nil when the application closes.
func (a *App) Follow(follower func(*Generation)) {
	a.changing.Lock()
	defer a.changing.Unlock()
	a.followers = append(a.followers, follower)
	follower(a.Current())
}

func (a *App) adopt(gen *Generation) {
	a.overrides.mu.Lock()
	a.applyOverrides(gen)
	a.current.Store(gen)
	a.overrides.mu.Unlock()
	a.monitor.Show(gen.Counters)
	if a.ledger != nil {
		a.ledger.Configure(gen.Config.Usage.Settings)
	}
	a.tellFollowers(gen)
}

func (a *App) tellFollowers(gen *Generation) {
	for _, follower := range a.followers {
		follower(gen)
	}
}

// Store returns the application's store.
func (a *App) Store() *sluice.Store { return a.store.Store }

// Monitor returns the application's counters.
func (a *App) Monitor() *counters.Monitor { return a.monitor }

// CheckStore logs why the store cannot be used, if it cannot.
func (a *App) CheckStore(ctx context.Context) {
	if _, err := a.store.Ping(ctx); err != nil && ctx.Err() == nil {
		a.Logger.Error("cannot use the store; until it answers, each rule's on_store_error decides",
			"store", a.StoreName(), "error", err)
	}
}

// Owes reports whether the store has yet to be charged for what was admitted or settled in its outage.
func (a *App) Owes() bool {
	store := (*core.Store)(a.store.Store)
	return a.SharesStore() && (store.Fallback().Owed() > 0 || store.Remote().Stats.Postponed.Load() > 0 || a.engine.Unconfirmed() > 0)
}

// Close releases the store, and writes out the ledger and the access log. Call it after the last request.
func (a *App) Close(ctx context.Context) error {
	a.changing.Lock()
	if !a.closed {
		a.closed = true
		a.leaveFleet(ctx)
		a.Current().close()
		a.tellFollowers(nil)
	}
	a.changing.Unlock()
	defer a.accessOut.Flush(ctx)
	return a.closeStoreAndLedger(ctx)
}

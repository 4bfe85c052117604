package app

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/config"
)

// ErrNeedsRestart is the error of a change that a running gateway cannot make.
var ErrNeedsRestart = errors.New("this change needs a restart")

// Reload puts a configuration in force, or changes nothing. Requests that are
// under way finish under the old one. Buckets are the store's, so they stay.
func (a *App) Reload(cfg *config.Config) error {
	a.changing.Lock()
	defer a.changing.Unlock()
	old := a.current.Load()
	if a.closed {
		return errors.New("the gateway has shut down")
	}
	if names := old.Config.NeedsRestart(cfg); len(names) > 0 {
		return fmt.Errorf("%w: %s", ErrNeedsRestart, strings.Join(names, ", "))
	}
	next, err := a.prepare(cfg, old)
	if err != nil {
		return err
	}
	// Replicas reload together, so a new jwks_url that is down must not take them all out.
	next.wasReady = old.ready()
	a.adopt(next)
	old.close()
	return nil
}

// BeginShutdown makes Ready fail from now on.
func (a *App) BeginShutdown() { a.stopping.Store(true) }

// Stopping reports whether BeginShutdown has been called.
func (a *App) Stopping() bool { return a.stopping.Load() }

// Ready returns why the gateway should get no traffic, or nil. A replica that has the overrides
// ignores the store, or an outage would remove every one.
func (a *App) Ready() error {
	switch {
	case a.stopping.Load():
		return errors.New("shutting down")
	case !a.current.Load().ready():
		return errors.New("waiting for the first JWKS")
	case !a.KnowsOverrides() && !a.spool.recalled:
		return errors.New("waiting for the store, to read the overrides")
	default:
		return nil
	}
}

func (gen *Generation) ready() bool { return gen.wasReady || gen.Identifier.Ready() }

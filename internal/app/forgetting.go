package app

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/store/eviction"
)

// This file watches for a shared store that can forget quotas, or has.

const (
	// evictionPatience is how long a start or a reload waits to hear whether Redis can evict.
	evictionPatience = time.Second
	evictionInterval = 5 * time.Second
)

// evictionWatch is what is known of a Redis's memory settings.
type evictionWatch struct {
	// policy is nil until Redis has told, and then "" if it cannot evict.
	policy atomic.Pointer[string]
	// untold is set once Redis has refused to tell. It is then asked only at a reload.
	untold atomic.Bool
}

// refuseEviction returns an error if a configuration's quotas would be on a Redis that can evict them.
func (a *App) refuseEviction(cfg *config.Config) error {
	if !cfg.HasQuotaOrLongWindow() || cfg.AllowEviction {
		return nil
	}
	asked := make(chan struct{})
	go func() {
		defer close(asked)
		a.askOfEviction(context.Background())
	}()
	select {
	case <-asked:
	case <-time.After(evictionPatience):
	}
	return a.eviction.risk()
}

func (a *App) askOfEviction(ctx context.Context) {
	switch policy, err := a.store.EvictionPolicy(ctx); {
	case err == nil:
		a.eviction.policy.Store(&policy)
		a.eviction.untold.Store(false)
	case errors.Is(err, eviction.ErrWillNotTell) && !a.eviction.untold.Swap(true):
		eviction.LogUntold(a.Logger, err)
	}
}

func (w *evictionWatch) risk() error {
	if policy := w.policy.Load(); policy != nil && *policy != "" {
		return fmt.Errorf("%w, or accept that risk with store.allow_eviction: true", eviction.Risk(*policy))
	}
	return nil
}

// watchEviction notices a Redis that was down at the start, or whose settings have changed since. It also covers
// the quotas that come from a lookup or an override.
func (a *App) watchEviction(ctx context.Context) error {
	var err error
	if cfg := a.Current().Config; (cfg.HasQuotaOrLongWindow() || (*core.Store)(a.store.Store).HasQuotas()) && !cfg.AllowEviction {
		if !a.eviction.untold.Load() {
			a.askOfEviction(ctx)
		}
		err = a.eviction.risk()
	}
	if known := a.monitor.StoreEvicts.Swap(err != nil); err != nil && !known {
		eviction.LogRisk(a.Logger, err)
	}
	return nil
}

func (a *App) watchMarks(marks *fleet.Marks) func(context.Context) error {
	return func(ctx context.Context) error {
		lost, _ := marks.Check(ctx, time.Now()) // requests and the other loops report an outage
		// A store that no replica has marked may have lost its data while all were stopped.
		if marks.TakeUnmarked() && !a.restoredAtStart || lost {
			select {
			case a.restoreDue <- lost:
			default:
			}
		}
		if a.restoredAtStart = false; lost {
			a.monitor.StoreResets.Add(1)
			a.clients.Rewrite()
			_ = fleet.AdoptSecret(ctx, fleet.RecordsOf(a.store.Store), a.Current().Config.Store.Secret()) // the daily check tries again
			// Without its list of quotas, a replica that starts takes the store for one of an earlier release.
			_ = a.admitQuotas(a.Current().Config, nil) // a shared store gives no error
			advice := "so usage, credit and bans may be lost; restore a backup with sluice store copy"
			if a.ledger != nil {
				advice = "so bans and rates are lost; the ledger restores the quotas that it has"
			}
			a.Logger.Error("the store has come back empty or without its last writes, "+advice, "store", a.StoreName())
		}
		return nil
	}
}

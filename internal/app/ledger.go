package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/spool"
)

const (
	// restorePatience is how long a start waits for the quotas of a store that is new.
	restorePatience   = 30 * time.Second
	lastWritePatience = 5 * time.Second
	// followPatience bounds what a ledger that hangs can add to a start.
	followPatience = 5 * time.Second
	followInterval = 2 * time.Second
)

// Ledger returns nil unless the configuration has usage.
func (a *App) Ledger() *ledger.Ledger { return a.ledger }

func (a *App) openLedger(cfg *config.Config, unsent io.Writer) (err error) {
	if cfg.Usage.URL == "" || a.engine.Simulation != nil {
		return nil
	}
	// A store's file must be there before the ledger joins it.
	if err := a.useDefaultFile(cfg); err != nil {
		return err
	}
	a.ledger, err = ledger.Open(cfg.Usage.Location, cfg.Usage.Settings, ledger.Options{
		Logger: a.Logger, Unsent: cmp.Or[io.Writer](unsent, os.Stderr), Secret: cfg.Store.Secret(),
		Spool: a.spool.folder.File(spool.Name("usage", cfg.Usage.Redacted(), cfg.Usage.Table)),
	})
	// A server may be down for a while, but a file that is wrong stays so.
	if kind, _ := (stores.Config{URL: cfg.Usage.URL}).Kind(); err == nil && kind == stores.File {
		err = a.ledger.Prepare(context.Background())
	}
	if err != nil {
		return fmt.Errorf("usage: %s: %w", cfg.Usage.Redacted(), err)
	}
	a.monitor.WatchLedger(a.ledger)
	return nil
}

// startLedger comes before the first request, which would otherwise find a fresh quota, or have its refund undone
// by the restore. A file is restored only then, while memory has none of its records.
func (a *App) startLedger() {
	if a.ledger == nil {
		return
	}
	a.ledger.Start()
	file := a.store.File()
	ctx, cancel := context.WithTimeout(context.Background(), restorePatience)
	defer cancel()
	switch {
	case a.SharesStore():
		// restoreWhenDue tries again, and reports a failure.
		a.restoredAtStart = a.isBehindLedger(ctx, firstSyncPatience) && a.restoreQuotas(ctx) == nil
	case file != nil && (file.IsNew() || a.isBehindLedger(ctx, followPatience)):
		if err := a.restoreQuotas(ctx); err != nil {
			a.Logger.Error("cannot restore quotas from the ledger; restart the gateway once that answers", "error", err)
		}
	}
}

// isBehindLedger reports whether the store is known to lack counts. If it has them all, the ledger notes that it is in use.
func (a *App) isBehindLedger(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	behind, _ := a.ledger.Follow(ctx, a.store) // requests and the ledger's writes report an outage
	return behind
}

// watchFile finds a file whose ledger was down at the start.
func (a *App) watchFile(ctx context.Context) error {
	if a.store.File() != nil && a.isBehindLedger(ctx, followPatience) {
		a.Logger.Error("the store's file may lack counts that the ledger has; restart the gateway to restore them")
	}
	return nil
}

// restoreQuotas first gives the ledger what this replica knows.
func (a *App) restoreQuotas(ctx context.Context) error {
	if err := a.ledger.Flush(ctx); err != nil {
		return err
	}
	restored, err := a.ledger.Restore(ctx, a.store)
	if restored.Changed > 0 {
		a.Logger.Info("restored quotas from the ledger", "keys", restored.Changed)
	}
	return err
}

// restoreWhenDue restores a shared store that has lost data or has been copied into, once both it and the ledger answer.
func (a *App) restoreWhenDue(ctx context.Context) {
	var warnings durations.LogPacer
	for passes := 0; ctx.Err() == nil; {
		if passes == 0 && a.isBehindLedger(ctx, followPatience) {
			passes = 1
		}
		if passes > 0 {
			if err := a.restoreQuotas(ctx); err == nil {
				passes--
			} else if ctx.Err() == nil && warnings.DueEvery(time.Minute) {
				a.Logger.Error("cannot restore quotas from the ledger yet", "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(followInterval):
		case lost := <-a.restoreDue:
			// A second pass has what the other replicas had yet to write. On a new store it could only undo their resets and refunds.
			if passes = max(passes, 1); lost {
				passes = 2
			}
		}
	}
}

// closeStoreAndLedger comes after the last request. A store's file is closed last, and a shared store
// first, since its last answers may still reach the ledger.
func (a *App) closeStoreAndLedger(ctx context.Context) error {
	defer a.leaveDebts()()
	a.engine.Close(ctx)
	if a.ledger != nil && a.Current() != nil && a.StoreLasts() && a.store.Stats().Up && !a.ledger.Failing() {
		// Even a backup of the last second must show as one.
		a.isBehindLedger(ctx, time.Second)
	}
	if a.ledger == nil {
		return a.store.Close(ctx)
	} else if !a.SharesStore() {
		return errors.Join(a.ledger.Close(ctx), a.store.Close(ctx))
	}
	err := a.store.Close(ctx)
	// A store that hangs must not take the ledger's time.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWritePatience)
	defer cancel()
	return errors.Join(err, a.ledger.Close(last))
}

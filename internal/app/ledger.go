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

// startLedger comes before the first request. A file is restored only then, while memory has none of its records.
func (a *App) startLedger() {
	if a.ledger == nil {
		return
	}
	a.ledger.Start()
	if file := a.store.File(); file != nil && file.IsNew() {
		ctx, cancel := context.WithTimeout(context.Background(), restorePatience)
		defer cancel()
		if err := a.restoreQuotas(ctx); err != nil {
			a.Logger.Error("cannot restore quotas from the ledger; stop the gateway, and run sluice usage restore", "error", err)
		}
	}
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

// restoreWhenDue restores a shared store that has been found empty, once both it and the ledger answer.
func (a *App) restoreWhenDue(ctx context.Context) {
	var warnings durations.LogPacer
	for {
		wanted := 1
		select {
		case <-ctx.Done():
			return
		case lost := <-a.restoreDue:
			// A second pass has what the other replicas had yet to write. On a new store it could only undo their resets and refunds.
			if lost {
				wanted = 2
			}
		}
		for passes := 0; passes < wanted && ctx.Err() == nil; {
			if err := a.restoreQuotas(ctx); err == nil {
				passes++
			} else if ctx.Err() == nil && warnings.DueEvery(time.Minute) {
				a.Logger.Error("cannot restore quotas from the ledger yet", "error", err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(2 * time.Second):
			}
		}
	}
}

// closeStoreAndLedger comes after the last request. A store's file is closed last, and a shared store
// first, since its last answers may still reach the ledger.
func (a *App) closeStoreAndLedger(ctx context.Context) error {
	a.leaveDebts()
	a.engine.Close(ctx)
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

package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
)

// This file finds a store whose records a configuration would look for under other keys, and so hand out again.

const (
	// scanPatience is how long a start waits for the listing of a store that answers.
	scanPatience   = 20 * time.Second
	recheckKeysIn  = time.Second
	renewSecretsIn = 24 * time.Hour
)

var errRespelled = errors.New("the store has usage under the keys of an earlier release")

func isKeysFault(err error) bool {
	return slices.ContainsFunc([]error{fleet.ErrNeedsSecret, fleet.ErrOtherSecret, fleet.ErrUnsealed, errRespelled, remote.ErrMayNotList}, func(fault error) bool { return errors.Is(err, fault) })
}

// Unfit delivers why the application must stop: its store was down at the start, and has its records under other keys.
func (a *App) Unfit() <-chan error { return a.unfit }

// admitStoredKeys refuses to start on such a store. If a shared one is down, it is checked once it is back.
func (a *App) admitStoredKeys(cfg *config.Config) error {
	if !a.StoreLasts() || a.keysChecked {
		return nil
	}
	scanning, first := make(chan struct{}, 1), make(chan error, 1)
	a.keysChecked = true
	a.fleet.running.Go(func() {
		var warnings durations.LogPacer
		passed := sync.OnceFunc(func() { close(a.keysFit) })
		for ctx := a.fleet.ctx; ctx.Err() == nil; {
			err, pause := a.checkStoredKeys(ctx, cfg, scanning, &warnings), renewSecretsIn
			select {
			case first <- err:
			default:
			}
			switch {
			case isKeysFault(err):
				if a.unfit <- err; a.Current() != nil {
					a.Logger.Error("this replica does not fit its store", "error", err)
				}
				return
			case err != nil:
				pause = recheckKeysIn
			default:
				passed()
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
	for patience := firstSyncPatience; ; patience = scanPatience {
		select {
		case err := <-first:
			if isKeysFault(err) {
				return err
			}
			return nil
		case <-time.After(patience):
			return nil
		case <-scanning:
		}
	}
}

func (a *App) checkStoredKeys(ctx context.Context, cfg *config.Config, scanning chan<- struct{}, warnings *durations.LogPacer) error {
	has := func(wanted func(key string) bool) (bool, error) {
		select {
		case scanning <- struct{}{}:
		default:
		}
		found, err := a.store.HasKey(ctx, wanted)
		if errors.Is(err, remote.ErrMayNotList) {
			return false, fmt.Errorf("cannot tell whether the store has records under earlier keys, which would start afresh: %w", err)
		} else if err != nil && ctx.Err() == nil && warnings.DueEvery(time.Hour) {
			a.Logger.Warn("cannot tell whether the store has records under earlier keys, which would start afresh; see the changelog", "error", err)
		}
		if errors.Is(err, stores.ErrCannotList) {
			return false, nil
		}
		return found, err
	}
	records := fleet.RecordsOf(a.store.Store)
	if err := fleet.CheckSecret(ctx, records, cfg.Store.Secret(), func() (bool, error) { return has(claim.HoldsHash) }); err != nil {
		return err
	}
	respelled := slices.DeleteFunc(slices.Clone(cfg.Rules), func(r *config.Rule) bool { return !r.HasQuota || r.Respelled == "" })
	if len(respelled) == 0 {
		return nil
	}
	// Only an earlier release keeps a quota without listing it.
	listed, err := fleet.Quotas(ctx, records)
	for _, r := range respelled {
		if err != nil || slices.Contains(listed, r.StoredName()) {
			continue
		}
		var found bool
		if found, err = has(func(key string) bool { return strings.HasPrefix(key, claim.EscapeName(r.StoredName())+"@") }); found {
			return fmt.Errorf("%s: %w, and the rule %q %s", r.At, errRespelled, r.Name, r.Respelled)
		}
	}
	return err
}

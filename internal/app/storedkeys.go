package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	return slices.ContainsFunc([]error{fleet.ErrNeedsSecret, fleet.ErrOtherSecret, fleet.ErrUnsealed, errRespelled, errRenamed, remote.ErrMayNotList}, func(fault error) bool { return errors.Is(err, fault) })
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
		for ctx, passed, late := a.fleet.ctx, false, false; ctx.Err() == nil; late = true {
			has, pause := a.scanner(ctx, scanning, &warnings), renewSecretsIn
			err := fleet.CheckSecret(ctx, fleet.RecordsOf(a.store.Store), cfg.Store.Secret(), func() (bool, error) { return unlessGrid(has(claim.HoldsHash)) })
			// Once it has passed, a reload may drop the quotas of cfg.
			if err == nil && !passed {
				err = a.checkQuotaKeys(ctx, cfg, late, has)
			}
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
			case !passed:
				passed = true
				close(a.keysFit)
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

// scan reports whether the store has a record whose key is wanted.
type scan func(wanted func(key string) bool) (bool, error)

func (a *App) scanner(ctx context.Context, scanning chan<- struct{}, warnings *durations.LogPacer) scan {
	return func(wanted func(key string) bool) (bool, error) {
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
		return found, err
	}
}

// unlessGrid finds nothing in a store that cannot list its keys.
func unlessGrid(found bool, err error) (bool, error) {
	if errors.Is(err, stores.ErrCannotList) {
		return false, nil
	}
	return found, err
}

func (a *App) checkQuotaKeys(ctx context.Context, cfg *config.Config, late bool, has scan) error {
	if !cfg.HasQuota() {
		return nil
	}
	hasQuota := func(name string) (bool, error) {
		return has(func(key string) bool { return strings.HasPrefix(key, claim.EscapeName(name)+"@") })
	}
	listed, err := fleet.Quotas(ctx, fleet.RecordsOf(a.store.Store))
	for _, r := range cfg.Rules {
		// Only an earlier release keeps a quota without listing it.
		if err != nil || !r.HasQuota || r.Respelled == "" || slices.Contains(listed, r.StoredName()) {
			continue
		}
		var found bool
		if found, err = unlessGrid(hasQuota(r.StoredName())); found {
			return fmt.Errorf("%s: %w, and the rule %q %s", r.At, errRespelled, r.Name, r.Respelled)
		}
	}
	if err != nil || !a.SharesStore() {
		return err
	}
	return a.checkSharedRenames(ctx, listed, cfg, late, hasQuota)
}

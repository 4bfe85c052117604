package app

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/spool"
)

const (
	// firstSyncPatience is how long a start waits for the overrides, so that a blocked key gets no requests in.
	firstSyncPatience = 500 * time.Millisecond
	// noticeTime lets every other replica poll, and so count a new one.
	noticeTime    = fleet.PollInterval + 150*time.Millisecond
	roomInterval  = 10 * time.Second
	renewInterval = time.Minute
	// leavingPatience bounds what the last report can add to a shutdown.
	leavingPatience = 250 * time.Millisecond
)

// membership is the application's part in its fleet.
type membership struct {
	census  *fleet.Census
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	woken   chan struct{}
}

func (m *membership) wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}

// SharesStore reports whether other replicas can have the application's store.
func (a *App) SharesStore() bool { return a.store.Stats().Shared }

func (a *App) joinFleet() {
	m := &a.fleet
	m.woken = make(chan struct{}, 1)
	m.running.Go(func() { a.timeOverrides(m.ctx) })
	m.running.Go(func() { a.monitor.KeepTime(m.ctx) })
	first := []<-chan struct{}{a.repeat(fleet.PollInterval, a.syncOverrides)}
	a.repeat(renewInterval, a.overrides.shared.Renew)
	if !a.SharesStore() {
		a.repeat(roomInterval, a.watchRoom())
		if a.ledger != nil {
			a.repeat(renewInterval, a.watchFile)
		}
		<-first[0]
		return
	}
	first = append(first, a.repeat(fleet.PollInterval, a.countReplicas), a.repeat(fleet.PublishInterval, a.watchMarks(fleet.NewMarks(a.store.Store))))
	first = append(first, a.repeat(fleet.PublishInterval, a.report), a.repeat(spool.Interval, a.adoptDebts))
	a.repeat(spool.Interval, a.spoolDebts)
	a.repeat(evictionInterval, a.watchEviction)
	if a.ledger != nil {
		m.running.Go(func() { a.restoreWhenDue(m.ctx) })
	}
	ctx, cancel := context.WithTimeout(m.ctx, firstSyncPatience)
	defer cancel()
	for _, tried := range first {
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
	// Until the others count this replica, their shares of a quota would leave none for it in an outage.
	if cfg := a.Current().Config; cfg.HasQuota() && cfg.Store.Replicas == 0 && (*core.Store)(a.store.Store).Fallback().Replicas() > 1 {
		time.Sleep(noticeTime)
	}
}

func (a *App) syncOverrides(ctx context.Context) error {
	a.clients.Retry()
	err := a.overrides.shared.Sync(ctx)
	a.refreshOverrides()
	a.fleet.wake()
	if a.overrides.shared.Known() {
		a.overrides.known.Store(true)
	}
	a.spoolOverrides()
	return err
}

func (a *App) countReplicas(ctx context.Context) error {
	store := (*core.Store)(a.store.Store)
	// A replica with no requests must know of an outage too, since it has to be careful when that ends.
	defer time.AfterFunc(store.Remote().CurrentTimeout(), store.Suspect).Stop()
	size, err := a.fleet.census.Count(ctx, a.monitor.Now())
	store.Fallback().SetReplicas(cmp.Or(a.Current().Config.Store.Replicas, size))
	if err != nil && ctx.Err() == nil {
		store.Suspect()
	}
	return err
}

// timeOverrides ends overrides on time, even while the store hangs.
func (a *App) timeOverrides(ctx context.Context) {
	for {
		var due <-chan time.Time
		if next := a.refreshOverrides(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-a.fleet.woken:
		case <-due:
		}
	}
}

// repeat returns a channel that is closed once the work has been tried.
func (a *App) repeat(interval time.Duration, work func(context.Context) error) <-chan struct{} {
	const failuresToTell = 3
	ctx, first := a.fleet.ctx, make(chan struct{})
	tried := sync.OnceFunc(func() { close(first) })
	a.fleet.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for failures := 0; ctx.Err() == nil; {
			if err := work(ctx); err == nil {
				failures = 0
			} else if failures++; failures == failuresToTell && ctx.Err() == nil && a.store.Stats().Up {
				// An outage that requests have met is logged already.
				a.Logger.Warn("cannot share overrides and reports with other replicas; the overrides known so far stay in force", "error", err)
			}
			tried()
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	})
	return first
}

func (a *App) leaveFleet(ctx context.Context) {
	a.fleet.stop()
	ctx, cancel := context.WithTimeout(ctx, leavingPatience)
	defer cancel()
	left := make(chan struct{})
	go func() {
		defer close(left)
		if a.fleet.running.Wait(); a.SharesStore() && ctx.Err() == nil {
			// If these fail, its silence says the same.
			a.monitor.EndSecond(a.monitor.Now().Unix() + 1)
			_ = a.publish(ctx, true)
			_ = a.fleet.census.Leave(ctx, a.monitor.Now())
		}
	}()
	select {
	case <-left:
	case <-ctx.Done():
	}
}

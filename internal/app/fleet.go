package app

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/observe/counters"
)

const (
	// firstSyncPatience is how long a start waits for the overrides, so that a blocked key gets no requests in.
	firstSyncPatience = 500 * time.Millisecond
	renewInterval     = time.Minute
	// goneAfter is the silence after which a replica counts as gone.
	goneAfter = 4 * fleet.PublishInterval
	// reportsKept is how long the fleet's reports are cached, so that one refresh of the dashboard reads
	// them once.
	reportsKept     = time.Second
	readingPatience = 3 * time.Second
	mostRoutes      = 256
	// leavingPatience bounds what the last report can add to a shutdown.
	leavingPatience = 250 * time.Millisecond
)

// Replica is one running gateway, or one service that has the rules file.
type Replica struct {
	ID           string    `json:"id"`
	Host         string    `json:"host"`
	Version      string    `json:"version"`
	ConfigDigest string    `json:"config_digest"`
	StartedAt    time.Time `json:"started_at"`
	LastSeen     time.Time `json:"last_seen"`
	Gone         bool      `json:"gone"`
}

// Report is what a replica publishes.
type Report struct {
	Replica Replica `json:"replica"`
	counters.Summary
}

// membership is the application's part in its fleet.
type membership struct {
	reports *fleet.Reports[Report]
	version string
	stop    context.CancelFunc
	running sync.WaitGroup
	woken   chan struct{}

	reading sync.Mutex
	readAt  time.Time
	read    []Report
	readErr error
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
	ctx, stop := context.WithCancel(context.Background())
	m.stop, m.woken = stop, make(chan struct{}, 1)
	m.running.Go(func() { a.timeOverrides(ctx) })
	if !a.SharesStore() {
		return
	}
	synced := make(chan struct{})
	tried := sync.OnceFunc(func() { close(synced) })
	a.repeat(ctx, fleet.PollInterval, func(ctx context.Context) error {
		defer tried()
		a.clients.Retry()
		err := a.overrides.shared.Sync(ctx)
		a.refreshOverrides()
		m.wake()
		return err
	})
	a.repeat(ctx, renewInterval, a.overrides.shared.Renew)
	a.repeat(ctx, fleet.PublishInterval, func(ctx context.Context) error { return a.publish(ctx, false) })
	select {
	case <-synced:
	case <-time.After(firstSyncPatience):
	}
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

func (a *App) repeat(ctx context.Context, interval time.Duration, work func(context.Context) error) {
	const failuresToTell = 3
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
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	})
}

func (a *App) leaveFleet(ctx context.Context) {
	a.fleet.stop()
	ctx, cancel := context.WithTimeout(ctx, leavingPatience)
	defer cancel()
	left := make(chan struct{})
	go func() {
		defer close(left)
		if a.fleet.running.Wait(); a.SharesStore() && ctx.Err() == nil {
			_ = a.publish(ctx, true) // otherwise its silence says the same
		}
	}()
	select {
	case <-left:
	case <-ctx.Done():
	}
}

func (a *App) publish(ctx context.Context, gone bool) error {
	for most := mostRoutes; ; most /= 2 {
		report := a.report(most)
		report.Replica.Gone = gone
		if err := a.fleet.reports.Publish(ctx, report, time.Now()); !errors.Is(err, fleet.ErrReportTooLarge) || most == 0 {
			return err
		}
	}
}

func (a *App) report(most int) Report {
	host, _ := os.Hostname() // it is only a label
	cfg, summary := a.Current().Config, a.monitor.Summary(most)
	if _, port, err := net.SplitHostPort(cmp.Or(cfg.Listen, cfg.Decisions.Listen, cfg.Envoy.Listen)); err == nil {
		host += ":" + port
	}
	return Report{Replica{
		ID: a.fleet.reports.ID, Host: host, Version: a.fleet.version, ConfigDigest: cfg.Digest,
		StartedAt: summary.Stats.StartedAt, LastSeen: summary.Stats.Time,
	}, summary}
}

// Reports returns this replica's report, and then the last of each other one. With an error, it returns its own alone.
func (a *App) Reports(ctx context.Context) ([]Report, error) {
	m := &a.fleet
	m.reading.Lock()
	defer m.reading.Unlock()
	if time.Since(m.readAt) < reportsKept {
		return m.read, m.readErr
	}
	var others []Report
	if m.readErr = errors.New("the store is down"); a.store.Stats().Up {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readingPatience)
		defer cancel()
		others, m.readErr = m.reports.Others(ctx)
	}
	m.read, m.readAt = append([]Report{a.report(math.MaxInt)}, others...), time.Now()
	for i := range m.read {
		r := &m.read[i].Replica
		r.Gone = r.Gone || m.readAt.Sub(r.LastSeen) > goneAfter
	}
	return m.read, m.readErr
}

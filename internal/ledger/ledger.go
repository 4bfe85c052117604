// Package ledger keeps what each key has used in SQL tables, from which an invoice can be made.
//
// A replica sums in memory, and writes one batch a second. A batch carries the replica's id and a number, so one that
// is sent twice counts once. The same transaction puts the events that the batch causes in an outbox.
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/money"
	"github.com/sluice/sluice/internal/spool"
	"github.com/sluice/sluice/internal/store/claim"
)

const (
	// writeEvery leaves time for the write itself, so that a replica that is killed loses at most a second.
	writeEvery = 900 * time.Millisecond
	pollEvery  = time.Second
	pruneEvery = 10 * time.Minute
	// patience bounds one transaction.
	patience = 10 * time.Second
	// finalAfter is how long after its end a period is closed.
	finalAfter = time.Hour
)

// Location says where a ledger is.
type Location struct {
	// URL is as that of a store on PostgreSQL or in a file. It is empty if there is no ledger.
	URL string
	// Table begins the name of each table. The default is DefaultTable.
	Table string
}

// Redacted names the database for a log.
func (l Location) Redacted() string { return stores.Config{URL: l.URL}.Redacted() }

// Settings are those that a reload can change.
type Settings struct {
	// Keep is how long after its end a period of one of the Rules is deleted.
	Keep time.Duration
	// Webhook is nil if this replica delivers no events.
	Webhook *Webhook
	// Rules are by their stored names.
	Rules map[string]Rule
}

// Rule is a rule whose usage is kept.
type Rule struct {
	Name string
	// Notify has percentages of the included amount, in order.
	Notify []int64
}

// nameOf returns the present name of a rule.
func (s *Settings) nameOf(stored string) string {
	return cmp.Or(s.Rules[stored].Name, strings.TrimSuffix(stored, money.Suffix))
}

// present gives a row its rule's present name in place of the stored one, which tells its unit.
func (s *Settings) present(r *Row) {
	r.Rule, r.Unit = s.nameOf(r.Rule), money.UnitOf(strings.HasSuffix(r.Rule, money.Suffix))
}

// Options are a ledger's surroundings.
type Options struct {
	Logger *slog.Logger
	// Unsent gets, as JSON lines, the usage that cannot be written or kept.
	Unsent io.Writer
	// Spool, which may be nil, has that usage for a later process.
	Spool *spool.File
	// Secret is the store's.
	Secret claim.Secret
	// AllRegions has a restore give a store the counts of those that run beside it too.
	AllRegions bool
	// Now defaults to time.Now.
	Now func() time.Time
}

// Ledger is one process's use of a ledger. It implements engine.Ledger.
type Ledger struct {
	Options
	*database
	settings atomic.Pointer[Settings]
	pending  pending
	// Logged counts the rows that have gone to Unsent, and Lost the entries for which there was no room at all.
	Logged, Lost atomic.Int64
	// FailedDeliveries counts the tries that a webhook did not accept.
	FailedDeliveries                       atomic.Int64
	writeFailed, foldFailed, hasUnreadable atomic.Bool
	// store is the id of the replica's, once that is known. followed is set once it has been seen to lack no counts.
	store    atomic.Int64
	followed atomic.Bool
	// ownTable is empty for the DefaultTable.
	ownTable string

	// writing lets one batch leave at a time. A change to the next four needs both locks.
	writing, cutting sync.Mutex
	writer           string
	sequence         int64
	// unconfirmed is sent again, as it is, until the database has it.
	unconfirmed *batch
	cutAt       time.Time
	logging     sync.Mutex

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open does not wait for a connection, so a gateway starts while its database is down.
func Open(where Location, settings Settings, options Options) (*Ledger, error) {
	db, err := connect(where)
	if err != nil {
		return nil, err
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("ledger", where.Redacted())
	l := &Ledger{Options: options, database: db, writer: rand.Text(), stop: func() {}}
	if where.Table != DefaultTable {
		l.ownTable = url.QueryEscape(where.Table)
	}
	l.Configure(settings)
	return l, nil
}

// Configure puts settings in force.
func (l *Ledger) Configure(s Settings) { l.settings.Store(&s) }

// Failing reports whether the last batch, or the last fold of the journal, has failed in whole or in part.
func (l *Ledger) Failing() bool {
	return l.writeFailed.Load() || l.foldFailed.Load() || l.hasUnreadable.Load()
}

// Start begins the regular work.
func (l *Ledger) Start() {
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.repeat(ctx, writeEvery, "cannot write to the ledger, so usage waits for it", l.Flush)
	l.repeat(ctx, spool.Interval, "cannot spool the usage that waits for the ledger", l.spoolIfLate)
	l.repeat(ctx, pollEvery, "cannot add the usage that an earlier process has spooled", l.adoptUsage)
	l.repeat(ctx, writeEvery, "cannot log the usage that has no room in memory", func(context.Context) error { return l.logOverflow() })
	// The first fold also has what this replica left, if it was killed.
	fold := l.foldAll
	l.repeat(ctx, foldEvery, "cannot add the journal to the ledger's tables", func(ctx context.Context) (err error) {
		err, fold = fold(ctx), l.foldOwn
		return err
	})
	l.repeat(ctx, pollEvery, "cannot close the periods that have ended", l.closePeriods)
	l.repeat(ctx, pollEvery, "cannot deliver events", l.deliver)
	l.repeat(ctx, pruneEvery, "cannot delete old usage", l.prune)
}

func (l *Ledger) repeat(ctx context.Context, interval time.Duration, failure string, work func(context.Context) error) {
	l.running.Go(func() {
		var warnings durations.LogPacer
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for ctx.Err() == nil {
			if err := work(ctx); err != nil && ctx.Err() == nil && warnings.DueEvery(time.Minute) {
				l.Logger.Warn(failure, "error", err)
			}
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	})
}

// Close writes what is left or, if it cannot before ctx ends, spools and logs it.
func (l *Ledger) Close(ctx context.Context) error {
	l.stop()
	l.running.Wait()
	err := l.Flush(ctx)
	if err != nil && ctx.Err() == nil {
		// The first try may have met only a connection that the stop has cut.
		err = l.Flush(ctx)
	}
	if err != nil {
		l.Logger.Error("stopping with usage that the ledger lacks; unless a replica finds this one's spool, give the lines that have "+lineTag+" to sluice usage import", "error", err)
		err = l.leaveAll()
	} else if l.sequence > 0 {
		_ = l.foldOwn(ctx) // or else the next replica does
	}
	l.Spool.Close()
	l.disconnect(ctx)
	return err
}

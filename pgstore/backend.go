package pgstore

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/remote"
)

const (
	// defaultTimeout is that of sluice.StoreConfig.
	defaultTimeout = 250 * time.Millisecond
	// maxAttempts allows for a dead connection, a missing table and a blocked
	// key, all in one batch.
	maxAttempts = 6
	minGrace    = time.Second
)

type updateFunc = func(now time.Time, records []sluice.Record) error

// backend is a sluice.Backend on one table.
type backend struct {
	pool    *pgxpool.Pool
	table   tableName
	locking Locking
	timeout time.Duration
	logger  *slog.Logger
	sql     statements

	contention
	progress progress
	distance distance
	spare    spare
	tasks    *tasks
	creating atomic.Pointer[creation]
	sweeping sync.Once
}

func newBackend(pool *pgxpool.Pool, cfg Config) (*backend, error) {
	if err := cfg.check(pool); err != nil {
		return nil, err
	}
	table, err := parseTable(cfg.Table)
	if err != nil {
		return nil, err
	}
	fixed := cfg.Timeout != 0
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	b := &backend{
		pool: pool, table: table, locking: cfg.Locking, timeout: cfg.Timeout,
		logger: cmp.Or(cfg.Logger, slog.Default()), sql: newStatements(table, cfg), tasks: newTasks(),
	}
	b.distance.fixed, b.spare.open = fixed, spareOf(b.tasks.ctx, pool.Config())
	return b, nil
}

// Update implements sluice.Backend. It starts over only after an attempt that
// is known not to have committed.
func (b *backend) Update(ctx context.Context, keys []string, fn updateFunc) error {
	wait, delayed, start := briefly, false, new(time.Now())
	defer b.progress.end(start)
	for attempt := 1; ; attempt++ {
		conn, err := b.acquire(ctx)
		if err != nil {
			return err
		}
		b.progress.heard(start, b.timeout)
		tx := transaction{backend: b, conn: conn.Conn(), keys: keys, wait: wait, delayed: delayed, start: start}
		err = tx.run(ctx, fn)
		disconnected := release(ctx, conn, err)

		switch {
		case err == nil:
			b.sweeping.Do(func() { b.tasks.start(b.sweepRegularly) })
			return nil
		case tx.final || attempt == maxAttempts:
			return withAdvice(err)
		case hasCode(err, undefinedTable):
			if err := b.awaitTable(ctx); err != nil {
				return err
			}
		case hasCode(err, idleInTransaction):
			delayed = true
		case isContention(err):
			wait = b.after(wait, keys)
		case !disconnected || b.tasks.ctx.Err() != nil:
			return withAdvice(err)
		}
	}
}

// release returns a connection to its pool, given the error of its last use. It
// closes one to a read-only server, since after a failover the same address leads
// to the primary, and the pool would keep the old connection for an hour.
func release(ctx context.Context, conn *pgxpool.Conn, err error) (closed bool) {
	defer conn.Release()
	if hasCode(err, readOnlyServer) {
		_ = conn.Conn().Close(ctx) // the socket is closed even if the goodbye fails
	}
	return conn.Conn().IsClosed()
}

// TakesLargeBatches implements remote.LargeBatcher. Advisory locks fill a table
// that the whole server shares, and row locks do not.
func (b *backend) TakesLargeBatches() bool { return b.locking == Row }

// Close stops the sweeper, and any statement that has outlived its batch.
func (b *backend) Close(ctx context.Context) error { return b.tasks.stop(ctx) }

// graceContext bounds a transaction's I/O, some time after its batch has timed
// out. pgx closes a connection whose context ends, so without the grace a slow
// server would face a new login, and new statements to prepare, for each batch.
func (b *backend) graceContext() (context.Context, context.CancelFunc) {
	return context.WithDeadline(b.tasks.ctx, time.Now().Add(remote.TimeoutsPerWait*b.LeastTimeout()).Add(minGrace))
}

package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/filestore"
)

// Readers have connections of their own, so that no number of them can hold up a write.
const writerConnections, readerConnections = 4, 4

// database is the connections to a ledger.
type database struct {
	*dialect
	writers, readers *sql.DB
	// ready is set while the tables are known to be there.
	ready atomic.Bool
}

// Check reports what is wrong with a location, without connecting.
func (l Location) Check() error {
	store := stores.Config{URL: l.URL}
	if kind, _ := store.Kind(); kind != stores.Postgres && kind != stores.File {
		return errors.New("want a postgres:// URL, or file:PATH for SQLite")
	} else if _, err := postgresDialect(l.Table); err != nil {
		return err
	}
	return store.Check()
}

func connect(where Location) (*database, error) { return connectBy(where, filestore.Share) }

// connectToRead changes nothing in a file.
func connectToRead(where Location) (*database, error) {
	return connectBy(where, func(path string) (_, _ *sql.DB, _ error) {
		db := filestore.ShareToRead(path)
		return db, db, nil
	})
}

func connectBy(where Location, openFile func(path string) (writers, readers *sql.DB, _ error)) (d *database, err error) {
	if err := where.Check(); err != nil {
		return nil, err
	}
	d = &database{}
	store := stores.Config{URL: where.URL}
	if kind, _ := store.Kind(); kind == stores.File {
		path, _ := store.Path() // it has been checked
		d.dialect = sqliteDialect()
		d.writers, d.readers, err = openFile(path)
		return d, err
	}
	d.dialect, _ = postgresDialect(where.Table) // so have these
	pool, _ := store.PoolConfig()
	// Unnamed statements pass through PgBouncer, and are planned for their own ranges.
	pool.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	open := func(connections int) *sql.DB {
		db := stdlib.OpenDB(*pool.ConnConfig)
		db.SetMaxOpenConns(connections)
		db.SetMaxIdleConns(connections)
		db.SetConnMaxIdleTime(time.Minute)
		return db
	}
	d.writers, d.readers = open(writerConnections), open(readerConnections)
	return d, nil
}

// disconnect does not wait past ctx for a server that is frozen.
func (d *database) disconnect(ctx context.Context) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.readers.Close()
		d.writers.Close()
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
}

// querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
}

// session runs statements that have words in braces.
type session struct {
	*dialect
	ctx context.Context
	on  querier
}

// query calls each, which may be nil if the statement returns no rows.
func (s session) query(each func(*sql.Rows) error, statement string, arguments ...any) error {
	rows, err := s.on.QueryContext(s.ctx, s.spelling.Replace(statement), arguments...)
	return eachRow(rows, err, each)
}

// scan reads the one row that a statement returns. It changes nothing if there is none.
func (s session) scan(into *int64, statement string, arguments ...any) error {
	return s.query(func(rows *sql.Rows) error { return rows.Scan(into) }, statement, arguments...)
}

// count returns the number of rows that a statement returns.
func (s session) count(statement string, arguments ...any) (rows int, _ error) {
	err := s.query(func(*sql.Rows) error { rows++; return nil }, statement, arguments...)
	return rows, err
}

// upsert is for a session of a transaction. In onConflict, the table is t.
func (s session) upsert(t *table, all []values, onConflict string, each func(*sql.Rows) error) error {
	if all[0].len() == 0 {
		return nil
	}
	columns := make([]column, len(all))
	for i := range all {
		columns[i] = all[i].column
	}
	into, rest := fmt.Sprintf("INSERT INTO %s AS t (%s)", t.name, names(columns)), fmt.Sprintf("ON CONFLICT (%s) %s", names(t.key), onConflict)
	return s.insert(s.ctx, s.on.(*sql.Tx), s.spelling.Replace(into), all, s.spelling.Replace(rest), each)
}

// version returns that of the tables, or 0 if there are none. It refuses those of a later release.
func (s session) version() (found int64, _ error) {
	if err := s.scan(&found, s.findVersion, s.versionTable); err != nil || found == 0 {
		return 0, err
	}
	if err := s.scan(&found, "SELECT version FROM {version}"); err != nil {
		return 0, err
	} else if found > version {
		return 0, errors.New("the ledger is from a later release")
	}
	return found, nil
}

// Prepare creates the tables, unless they are there.
func (d *database) Prepare(ctx context.Context) error {
	if d.ready.Load() {
		return nil
	}
	err := d.transact(ctx, patience, func(s session) error {
		if d.lock != "" {
			if _, err := s.count(d.lock); err != nil {
				return err
			}
		}
		found, err := s.version()
		if found == version || err != nil {
			return err
		}
		statements := d.schema()
		if found > 0 {
			statements = d.upgrade()
		}
		if _, err := s.on.(*sql.Tx).ExecContext(s.ctx, statements); err != nil {
			return fmt.Errorf("its tables are missing and cannot be created; sluice usage schema prints them: %w", err)
		}
		return nil
	})
	d.ready.Store(err == nil)
	return err
}

func (d *database) transact(ctx context.Context, patience time.Duration, work func(session) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tx, err := d.writers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if d.begin != "" {
		_, err = tx.ExecContext(ctx, d.begin)
	}
	if err == nil {
		err = work(session{d.dialect, ctx, tx})
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// write runs one transaction. After an error it may have been committed all the same.
func (d *database) write(ctx context.Context, work func(session) error) error {
	return d.writeWithin(ctx, patience, work)
}

func (d *database) writeWithin(ctx context.Context, patience time.Duration, work func(session) error) error {
	return d.withTables(ctx, func() error { return d.transact(ctx, patience, work) })
}

func (d *database) read(ctx context.Context, each func(*sql.Rows) error, statement string, arguments ...any) error {
	return d.withTables(ctx, func() error { return session{d.dialect, ctx, d.readers}.query(each, statement, arguments...) })
}

func (d *database) withTables(ctx context.Context, work func() error) error {
	err := d.Prepare(ctx)
	if err == nil {
		// The database may have come back empty.
		if err = work(); err != nil && ctx.Err() == nil {
			d.ready.Store(false)
		}
	}
	return err
}

// momentOf spells a time as both databases take it.
func momentOf(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// scanned is a moment or a date as either database gives it.
type scanned struct{ time.Time }

func (s *scanned) Scan(value any) (err error) {
	switch value := value.(type) {
	case time.Time:
		s.Time = value.UTC()
	case string:
		if s.Time, err = time.Parse(time.RFC3339, value); len(value) == len(time.DateOnly) {
			s.Time, err = time.Parse(time.DateOnly, value)
		}
	default:
		err = fmt.Errorf("%T is no time", value)
	}
	return err
}

func (s scanned) day() string { return s.Format(time.DateOnly) }

// listOf returns the argument of {each}, which gives each tuple as its column value.
func listOf(tuples [][]string) string {
	list, _ := json.Marshal(append([][]string{}, tuples...)) // strings always encode
	return string(list)
}

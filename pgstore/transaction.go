package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/remote"
)

// transaction is one attempt at a batch.
type transaction struct {
	*backend
	conn *pgx.Conn
	keys []string
	wait waiting
	// delayed says that the server ended the last attempt because this process was slow to go on.
	delayed bool
	// start is when the first attempt began.
	start *time.Time

	records []sluice.Record
	// placeholders marks the rows that exist only to be locked.
	placeholders []bool
	// final forbids another attempt: this one may have committed, or fn refused.
	final bool
}

func (tx *transaction) run(ctx context.Context, fn updateFunc) error {
	ioCtx, cancel := tx.graceContext()
	defer cancel()
	defer rollBack(ioCtx, tx.conn)

	asked := time.Now()
	now, err := tx.lockAndRead(ioCtx)
	if err != nil {
		return err
	}
	// A wait in line says nothing of the distance.
	if tx.progress.heard(tx.start, tx.timeout); tx.wait == briefly {
		tx.distance.measure(time.Since(asked))
	}
	// Callers who have left are not charged.
	err = ctx.Err()
	if err == nil {
		err = fn(now, tx.records)
	}
	if err != nil {
		tx.final = true
		return err
	}
	return tx.writeAndCommit(ioCtx)
}

// lockAndRead is the first round trip. The read of several keys is a statement of
// its own, so that its snapshot and its clock are from after the wait for the locks.
func (tx *transaction) lockAndRead(ctx context.Context) (time.Time, error) {
	var (
		batch   pgx.Batch
		micros  int64
		states  [][]byte
		blocked []int32
	)
	batch.Queue(beginSQL)
	batch.Queue(tx.sql.configure[patience{tx.wait == inLine, tx.delayed, tx.distance.isFar()}])
	if tx.wait == inLine {
		defer tx.joinLine(tx.LeastTimeout())()
	}
	readAll := func(row pgx.Row) error { return row.Scan(&micros, &states) }
	switch {
	case tx.wait == skipping:
		tx.queueLockEach(&batch, &blocked)
		batch.Queue(tx.sql.read, tx.keys).QueryRow(readAll)
	case len(tx.keys) == 1 && tx.locking == Row:
		states = make([][]byte, 1)
		batch.Queue(tx.sql.lockAndReadOne, tx.keys[0]).QueryRow(func(row pgx.Row) error { return row.Scan(&micros, &states[0]) })
	default:
		tx.queueLockAll(&batch)
		batch.Queue(tx.sql.read, tx.keys).QueryRow(readAll)
	}
	if err := tx.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return time.Time{}, err
	}

	tx.note(tx.keys, blocked)
	tx.records, tx.placeholders = make([]sluice.Record, len(tx.keys)), make([]bool, len(tx.keys))
	for i, state := range states {
		tx.records[i].Value, tx.placeholders[i] = state, state != nil && len(state) == 0
	}
	for _, i := range blocked {
		tx.records[i], tx.placeholders[i] = sluice.Record{Err: remote.ErrLocked}, false
	}
	return time.UnixMicro(micros), nil
}

// writeAndCommit is the second round trip. With nothing to write it leaves the
// transaction to be rolled back, which waits for no disk.
func (tx *transaction) writeAndCommit(ctx context.Context) error {
	var (
		written, deleted []string
		states           [][]byte
		ttls             []int64
		changed          bool
	)
	for i := range tx.records {
		r := &tx.records[i]
		changed = changed || r.Changed
		if r.Changed && len(r.Value) > 0 {
			written, states, ttls = append(written, tx.keys[i]), append(states, r.Value), append(ttls, r.TTL.Microseconds())
		} else if r.Changed || tx.placeholders[i] {
			deleted = append(deleted, tx.keys[i])
		}
	}
	if !changed {
		return nil
	}

	var batch pgx.Batch
	if len(written) > 0 {
		batch.Queue(tx.sql.write, written, states, ttls)
	}
	if len(deleted) > 0 {
		batch.Queue(tx.sql.delete, deleted)
	}
	batch.Queue("COMMIT")
	err := tx.conn.SendBatch(ctx, &batch).Close()
	// Only a server that says the transaction has failed proves that it did not commit.
	failed := hasCode(err, idleInTransaction) || !tx.conn.IsClosed() && tx.conn.PgConn().TxStatus() == txFailed
	tx.final = !failed
	return err
}

// The transaction states that the server reports after each round trip.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

// rollBack ends the transaction, if one is open.
func rollBack(ctx context.Context, conn *pgx.Conn) {
	if !conn.IsClosed() && conn.PgConn().TxStatus() != txIdle {
		_, _ = conn.Exec(ctx, "ROLLBACK") // the pool closes a connection that is left in a transaction
	}
}

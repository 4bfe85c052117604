package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/pgstore"
)

// BenchmarkPostgres compares each locking with a transaction per decision. Both
// sides have a pool of 16 on one server, and wait for each commit to reach the disk.
func BenchmarkPostgres(b *testing.B) {
	b.Run("row", func(b *testing.B) { comparePostgres(b, pgstore.Row) })
	b.Run("advisory", func(b *testing.B) { comparePostgres(b, pgstore.Advisory) })
}

func comparePostgres(b *testing.B, locking pgstore.Locking) {
	pg := testserver.Postgres(b, "fsync=on")
	store, err := pgstore.New(postgresPool(b, pg), pgstore.Config{
		StoreConfig: sluice.StoreConfig{Timeout: time.Minute}, Locking: locking,
	})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close(context.Background())
	compare(b, sluiceOn(b, store), transactionPerDecision(b, postgresPool(b, pg)))
}

func postgresPool(b *testing.B, pg *testserver.PostgresServer) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), pg.URL+"&pool_max_conns=16")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(pool.Close)
	return pool
}

// transactionPerDecision is the usual token bucket on PostgreSQL: BEGIN, SELECT
// FOR UPDATE, UPDATE, COMMIT. Like Sluice it has prepared statements and HOT updates.
func transactionPerDecision(b *testing.B, pool *pgxpool.Pool) contender {
	ctx := context.Background()
	if _, err := pool.Exec(ctx, `CREATE TABLE peer_buckets (
		key text COLLATE "C" PRIMARY KEY, tokens float8 NOT NULL, at timestamptz NOT NULL) WITH (fillfactor = 70)`); err != nil {
		b.Fatal(err)
	}
	return func(capacity int64) decide {
		return func(key string) (bool, error) {
			admitted, err := takeInTransaction(ctx, pool, key, capacity)
			if !errors.Is(err, pgx.ErrNoRows) {
				return admitted, err
			}
			// Only the warm-up comes here.
			if _, err := pool.Exec(ctx, `INSERT INTO peer_buckets VALUES ($1, $2, now()) ON CONFLICT DO NOTHING`, key, capacity); err != nil {
				return false, err
			}
			return takeInTransaction(ctx, pool, key, capacity)
		}
	}
}

func takeInTransaction(ctx context.Context, pool *pgxpool.Pool, key string, capacity int64) (bool, error) {
	tx, err := pool.Begin(ctx)
	if err != nil {
		return false, err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // it does nothing after a commit

	var tokens float64
	var at, now time.Time
	err = tx.QueryRow(ctx, `SELECT tokens, at, clock_timestamp() FROM peer_buckets WHERE key = $1 FOR UPDATE`, key).Scan(&tokens, &at, &now)
	if err != nil {
		return false, err
	}
	tokens = min(float64(capacity), tokens+max(0, now.Sub(at).Seconds()/refillPeriod.Seconds()))
	if tokens < 1 {
		return false, nil
	}
	if _, err := tx.Exec(ctx, `UPDATE peer_buckets SET tokens = $2, at = $3 WHERE key = $1`, key, tokens-1, now); err != nil {
		return false, err
	}
	return true, tx.Commit(ctx)
}

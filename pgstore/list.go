package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/store/remote"
)

// List implements remote.Lister. Row-level security would hide every row from a role that has no policy, so
// it is turned into an error.
func (b *backend) List(ctx context.Context, each func([]remote.Listed) error) error {
	var hidden bool
	err := b.pool.QueryRow(ctx, `SELECT row_security_active($1::text) AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = $1::text::regclass)`,
		b.table.quoted()).Scan(&hidden)
	if err != nil {
		return withAdvice(err)
	} else if hidden {
		return fmt.Errorf("table %s hides its rows from this role; %s", b.table.quoted(), policyAdvice)
	}
	return remote.ListInOrder(each, func(after string, most int) ([]remote.Listed, error) {
		rows, _ := b.pool.Query(ctx, b.sql.list, after, most) // the rows have any error
		return pgx.CollectRows(rows, func(row pgx.CollectableRow) (record remote.Listed, err error) {
			var micros int64
			err = row.Scan(&record.Key, &record.Value, &micros)
			record.TTL = time.Duration(micros) * time.Microsecond
			return record, err
		})
	})
}

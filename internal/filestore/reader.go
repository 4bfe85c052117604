package filestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/store/remote"
)

// Reader lists a file, which a gateway may be using.
type Reader struct {
	db    *sql.DB
	empty bool
}

// Read opens a file that exists, and changes nothing in it.
func Read(path string) (*Reader, error) {
	resolved, err := realPath(path)
	if err != nil {
		return nil, err
	}
	empty, err := inspect(resolved, "mode=ro")
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return &Reader{connect(resolved, "mode=ro&"+patience, 1), empty}, nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.db.Close() }

// Get returns a record's state, or nil.
func (r *Reader) Get(ctx context.Context, key string) (state []byte, err error) {
	if !r.empty {
		err = r.db.QueryRowContext(ctx, selectState, key, time.Now().UnixMicro()).Scan(&state)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return state, err
}

// List implements remote.Lister. It reads a page at a time, so that the file's log need not grow meanwhile.
func (r *Reader) List(ctx context.Context, each func([]remote.Listed) error) error {
	if r.empty {
		return nil
	}
	return remote.ListInOrder(each, func(after string, most int) (page []remote.Listed, _ error) {
		now := time.Now().UnixMicro()
		rows, err := r.db.QueryContext(ctx, `SELECT key, state, expires_at FROM sluice_buckets WHERE key > ? AND expires_at > ? ORDER BY key LIMIT ?`, after, now, most)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		for rows.Next() {
			var record remote.Listed
			var expires int64
			if err := rows.Scan(&record.Key, &record.Value, &expires); err != nil {
				return nil, err
			}
			record.TTL = time.Duration(expires-now) * time.Microsecond
			page = append(page, record)
		}
		return page, rows.Err()
	})
}

package ledger

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
)

const restoredAtOnce = 1000

// Restored counts the quotas that the ledger knows, and those of them that the store had otherwise.
type Restored struct{ Quotas, Changed int }

// quota is what a store has confirmed of one record, in one period or of its credit.
type quota struct {
	unit calendar.Unit
	meter.Known
}

// A record's credit comes before its periods.
const selectQuotas = `SELECT * FROM (SELECT key, rule, unit, period_start, period_end, max(included), CAST(sum(stored_included) AS bigint) AS plan,
		CAST(sum(stored_credit_used) AS bigint) AS credit_used, CAST(sum(stored_overage) AS bigint) AS overage, CAST(sum(unspent) AS bigint) AS credit,
		CAST(sum(lowered) AS bigint), CAST(sum(credit_lowered) AS bigint) AS credit_lowered, max(lowered_at) AS lowered_at
	FROM {quotas} WHERE store IN (0, $2) AND (period_end > $1 AND period_start <= $1 OR ` + isCredit + `) GROUP BY key, rule, unit, period_start, period_end) AS sums
	WHERE plan > 0 OR credit_used > 0 OR overage > 0 OR credit > 0 OR credit_lowered > 0 OR lowered_at > 0 ORDER BY key, rule, unit, period_end`

// Restore raises each running quota in a store to what the store had confirmed, and gives it its unspent credit. What a
// replica has yet to charge after an outage is no part of that. It lowers a count only by a reset or a refund that the
// record has missed, so any number of replicas may run it.
func (l *Ledger) Restore(ctx context.Context, store *stores.Store) (Restored, error) {
	return l.mend(ctx, store, func(s *standing) (Restored, error) {
		return l.updateQuotas(ctx, store, s, func(_ string, record *sluice.Record, known []quota) bool { return restore(record, known, l.Now()) })
	})
}

// Repair is Restore for a store that may have lost nothing. There a record can be lower than the ledger because of a
// refund or a reset that is yet to be written. So it restores only those that still differ after a wait.
func (l *Ledger) Repair(ctx context.Context, store *stores.Store, wait func(time.Duration)) (Restored, error) {
	return l.mend(ctx, store, func(s *standing) (Restored, error) {
		differs := map[string]bool{}
		counts, err := l.updateQuotas(ctx, store, s, func(key string, record *sluice.Record, known []quota) bool {
			differs[key] = restore(new(*record), known, l.Now())
			return differs[key]
		})
		if err != nil || counts.Changed == 0 {
			return Restored{Quotas: counts.Quotas}, err
		}
		wait(2 * writeEvery)
		return l.updateQuotas(ctx, store, s, func(key string, record *sluice.Record, known []quota) bool {
			return differs[key] && restore(record, known, l.Now())
		})
	})
}

// mend leaves a store behind the ledger until work has succeeded, so that a restore that is cut short is run again.
func (l *Ledger) mend(ctx context.Context, store *stores.Store, work func(*standing) (Restored, error)) (counts Restored, _ error) {
	s, err := l.compare(ctx, store)
	if err == nil {
		counts, err = work(&s)
	}
	if err == nil {
		err = l.confirm(ctx, store, &s)
	}
	if err == nil && s.alone {
		_ = l.disinherit(ctx, &s) // the next restore tries again
	}
	return counts, err
}

// updateQuotas calls change with each record that the ledger knows, and counts those for which it reports true.
func (l *Ledger) updateQuotas(ctx context.Context, store *stores.Store, s *standing, change func(string, *sluice.Record, []quota) bool) (counts Restored, _ error) {
	if err := l.foldAll(ctx); errors.Is(err, errUnreadable) {
		// Counts that lack one batch are better than quotas that all start afresh.
		l.Logger.Warn("restoring quotas without a part of the journal", "error", err)
	} else if err != nil {
		return counts, err
	}
	if err := l.inherit(ctx, s); err != nil {
		return counts, err
	}
	page := map[string][]quota{}
	write := func() error {
		keys, changed := slices.Sorted(maps.Keys(page)), map[int]bool{}
		err := store.UpdateEach(ctx, keys, func(i int, record *sluice.Record) { changed[i] = change(keys[i], record, page[keys[i]]) })
		for _, was := range changed {
			if counts.Quotas++; was {
				counts.Changed++
			}
		}
		clear(page)
		return err
	}
	err := l.read(ctx, func(rows *sql.Rows) error {
		q := quota{Known: meter.Known{Since: s.since()}}
		var key, rule string
		var start, end scanned
		err := rows.Scan(&key, &rule, &q.unit, &start, &end, &q.Allowance, &q.Included, &q.CreditUsed, &q.Overage, &q.Credit,
			&q.CountFall.By, &q.CreditFall.By, &q.CountFall.At)
		if err != nil {
			return err
		}
		q.Start, q.End, key = start.UnixMicro(), end.UnixMicro(), l.storedKey(rule, q.unit, key)
		if page[key] == nil && len(page) >= restoredAtOnce {
			err = write()
		}
		page[key] = withRow(page[key], q)
		return err
	}, selectQuotas, momentOf(l.Now()), s.ID)
	if err == nil {
		err = write()
	}
	return counts, err
}

// withRow adds a row to those of one record. Each period gets the credit, which stands alone only if there is none.
func withRow(known []quota, q quota) []quota {
	if q.End == 0 {
		q.CreditFall.At, q.CountFall.At = q.CountFall.At, 0
	} else if known != nil {
		q.Credit, q.CreditFall, q.CreditFallInPeriod = known[0].Credit, known[0].CreditFall, q.CreditFall.By
	}
	return append(slices.DeleteFunc(known, func(q quota) bool { return q.End == 0 }), q)
}

// restore may run several times for one record. A key has several running periods only if its billing day has moved.
func restore(record *sluice.Record, known []quota, now time.Time) (changed bool) {
	value := record.Value
	// A record that is there may have credit. Its next write gives it its true lifetime.
	ttl := core.Duration(meter.MaxPeriod)
	for _, q := range known {
		if len(value) == 0 && q.Credit <= 0 {
			ttl = time.UnixMicro(q.End).Sub(now) + q.unit.Longest()
		}
		value = meter.Restored(value, q.Known, now.UnixMicro())
	}
	if !bytes.Equal(value, record.Value) {
		record.Value, record.TTL, record.Changed = value, ttl, true
	}
	return record.Changed
}

package ledger

import (
	"context"
	"database/sql"
	"fmt"
)

const prunedAtOnce = 200

// prune deletes the periods of this replica's own rules that ended longer ago than Keep. Another service may
// share the ledger, and keep its rules for longer.
func (l *Ledger) prune(ctx context.Context) error {
	settings, now := l.settings.Load(), l.Now()
	var rules [][]string
	for stored := range settings.Rules {
		rules = append(rules, []string{stored})
	}
	const isOld = "period_end < $1 AND rule IN (SELECT value->>0 FROM {each}($2))"
	before, listed := momentOf(now.Add(-settings.Keep)), listOf(rules)
	for _, pass := range []func(session) (deleted int, _ error){
		func(s session) (int, error) { return prunePeriods(s, isOld, before, listed) },
		func(s session) (int, error) {
			return s.count(deletion(&events, "state <> 'pending' AND "+isOld), before, listed)
		},
		// With no webhook, nothing has tried these.
		func(s session) (int, error) {
			return s.count(fmt.Sprintf(`UPDATE {events} SET state = 'failed', last_error = coalesce(nullif(last_error, ''), 'no replica had a webhook') WHERE id IN
				(SELECT id FROM {events} WHERE state = 'pending' AND give_up_at <= $1 LIMIT %d {unlocked}) RETURNING 1`, prunedAtOnce), momentOf(now))
		},
		// A restore needs only the running periods, and the credit that a backup may still have.
		func(s session) (int, error) {
			return s.count(deletion(&quotas, "period_end < $1 AND (NOT "+isCredit+" OR unspent = 0 AND changed_at < $2)"),
				momentOf(now.Add(-finalAfter)), now.Add(-settings.Keep).UnixMicro())
		},
		// A line of a log must not be imported again while its period is there, which may be a year.
		func(s session) (int, error) {
			return s.count(deletion(&writers, "written_at < $1"), momentOf(now.Add(-settings.Keep).AddDate(-1, 0, -1)))
		},
	} {
		for deleted := prunedAtOnce; deleted == prunedAtOnce; {
			if err := l.write(ctx, func(s session) (err error) { deleted, err = pass(s); return err }); err != nil {
				return err
			}
		}
	}
	return nil
}

func deletion(t *table, where string) string {
	return fmt.Sprintf("DELETE FROM %s WHERE (%s) IN (SELECT %[2]s FROM %[1]s WHERE %[3]s LIMIT %d {unlocked}) RETURNING %[2]s", t.name, names(t.key), where, prunedAtOnce)
}

// prunePeriods deletes only periods that have been reported, and their days.
func prunePeriods(s session, isOld string, arguments ...any) (int, error) {
	var gone [][]string
	err := s.query(func(rows *sql.Rows) error {
		var key, rule string
		var start, end scanned
		err := rows.Scan(&key, &rule, &start, &end)
		gone = append(gone, []string{key, rule, momentOf(start.Time), momentOf(end.Time)})
		return err
	}, deletion(&periods, "due = 0 AND "+isOld), arguments...)
	if err != nil || gone == nil {
		return 0, err
	}
	return len(gone), s.query(nil, `DELETE FROM {days} WHERE (key, rule, period_start, period_end) IN
		(SELECT value->>0, value->>1, CAST(value->>2 AS {moment}), CAST(value->>3 AS {moment}) FROM {each}($1))`, listOf(gone))
}

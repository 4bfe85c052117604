package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"
)

const copiedAtOnce = 5000

// Copy merges one ledger into another, and returns the rows that it has read. If the two have had no writer in common,
// they have counted different requests, and their rows add up. Otherwise the row that has counted more stays. It does
// nothing if the first database has no ledger, and may be run again.
func Copy(ctx context.Context, from, to Location) (rows int, _ error) {
	source, err := connectToRead(from)
	if err != nil {
		return 0, err
	}
	defer source.disconnect(context.WithoutCancel(ctx))
	unfolded := source.awaitFolds(ctx)
	// One snapshot keeps the days and their periods in step.
	snapshot, err := source.readers.BeginTx(ctx, &sql.TxOptions{Isolation: source.snapshot, ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer snapshot.Rollback() //nolint:errcheck // it has written nothing
	reading := session{source.dialect, ctx, snapshot}
	found, err := reading.version()
	if found == 0 {
		return 0, err
	}
	target, err := connect(to)
	if err != nil {
		return 0, err
	}
	defer target.disconnect(context.WithoutCancel(ctx))
	// The writers go first, so that a copy that is run again adds nothing twice.
	var unknown int
	all, err := copyTable(ctx, &writers, writers.selection(), "DO NOTHING RETURNING id", func(*sql.Rows) error { unknown++; return nil }, reading, target)
	for i := 0; i < len(copied) && err == nil; i++ {
		t, count := copied[i], 0
		query, onConflict := t.selection(), t.replacing()
		switch {
		case all > 0 && unknown == all && (t == &days || t == &periods):
			onConflict = t.adding()
		case found < version && t == &quotas:
			query = quotasOfVersion1
		case found < version && t == &storeRows:
			continue
		}
		count, err = copyTable(ctx, t, query, onConflict, nil, reading, target)
		rows += count
	}
	return rows, cmp.Or(err, unfolded)
}

// awaitFolds waits until the rows have all that the journal has now. It fails if no replica is left to fold that.
func (d *database) awaitFolds(ctx context.Context) error {
	for start := momentOf(time.Now()); ctx.Err() == nil; time.Sleep(pollEvery) {
		var oldest scanned
		rows, err := d.readers.QueryContext(ctx, d.spelling.Replace("SELECT written_at FROM {journal} WHERE written_at <= $1 ORDER BY written_at LIMIT 1"), start)
		if err = eachRow(rows, err, func(rows *sql.Rows) error { return rows.Scan(&oldest) }); err != nil || oldest.IsZero() {
			return err
		} else if time.Since(oldest.Time) > orphanedAfter+foldEvery {
			return errors.New("a replica was killed before it had added its last seconds to the rows; start and stop a gateway on the source, " +
				"mend any damaged batch that its log names, and copy again")
		}
	}
	return ctx.Err()
}

func copyTable(ctx context.Context, t *table, query, onConflict string, written func(*sql.Rows) error, from session, to *database) (count int, _ error) {
	columns := t.all()
	page := make([]values, len(columns))
	write := func() error {
		defer clear(page)
		return to.write(ctx, func(s session) error { return s.upsert(t, page, onConflict, written) })
	}
	into := make([]any, len(columns))
	for i, c := range columns {
		into[i] = map[string]any{text: new(string), number: new(int64), moment: new(scanned), date: new(scanned)}[c.kind]
	}
	err := from.query(func(rows *sql.Rows) error {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for i, c := range columns {
			page[i].column = c
			page[i].add(into[i])
		}
		if count++; page[0].len() < copiedAtOnce {
			return nil
		}
		return write()
	}, query)
	if err != nil {
		return count, err
	}
	return count, write()
}

func (t *table) selection() string { return "SELECT " + names(t.all()) + " FROM " + t.name }

// adding returns the action on a conflict that adds up two rows of days or of periods.
func (t *table) adding() string {
	var assignments []string
	for _, c := range t.columns {
		if slices.Contains(sumNames[:], c.name) {
			assignments = append(assignments, addition(c.name))
		}
	}
	if t == &periods {
		assignments = append(assignments, laterTerms, "notified = {greatest}(t.notified, excluded.notified), revision = {greatest}(t.revision, excluded.revision)")
	}
	return "DO UPDATE SET " + strings.Join(assignments, ", ")
}

func (v *values) add(scannedInto any) {
	switch value := scannedInto.(type) {
	case *int64:
		v.numbers = append(v.numbers, *value)
	case *string:
		v.texts = append(v.texts, *value)
	case *scanned:
		v.texts = append(v.texts, value.Format(layouts[v.kind]))
	}
}

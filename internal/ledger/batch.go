package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

// batchRows is about the most that one transaction has.
const batchRows = 10_000

// batch counts once, however often it is sent.
type batch struct {
	Writer   string  `json:"writer"`
	Sequence int64   `json:"sequence"`
	Entries  []entry `json:"entries"`
}

// Flush writes all that has been posted so far.
func (l *Ledger) Flush(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for last := false; !last; {
		if l.unconfirmed == nil {
			rows := l.cut()
			if last = rows < batchRows; rows == 0 {
				break
			}
		}
		err := l.write(ctx, func(s session) error {
			_, err := l.apply(s, l.unconfirmed)
			return err
		})
		if l.writeFailed.Store(err != nil); err != nil {
			return err
		}
		l.cutting.Lock()
		l.unconfirmed = nil
		l.cutting.Unlock()
		l.pending.leaving.Store(0)
	}
	return l.Spool.Save(func() []byte { return nil })
}

// cut makes the next batch, if any rows are pending, and returns their number.
func (l *Ledger) cut() (rows int) {
	l.cutting.Lock()
	defer l.cutting.Unlock()
	entries := l.pending.take(batchRows)
	if len(entries) > 0 {
		for i := range entries {
			// The first requests may come before the store is known.
			entries[i].Store = cmp.Or(entries[i].Store, l.store.Load())
		}
		l.sequence++
		l.unconfirmed, l.cutAt = &batch{l.writer, l.sequence, entries}, time.Now()
		l.pending.leaving.Store(int64(len(entries)))
		// The spool has all the pending rows under this number, and the batch may have only some.
		l.respool()
	}
	return len(entries)
}

// apply reports false if the ledger has had the batch.
func (l *Ledger) apply(s session, b *batch) (fresh bool, _ error) {
	var taken int64
	err := s.scan(&taken, `INSERT INTO {writers} AS t (id, sequence, written_at) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET sequence = excluded.sequence, written_at = excluded.written_at WHERE t.sequence < excluded.sequence
		RETURNING sequence`, b.Writer, b.Sequence, momentOf(l.Now()))
	if err != nil || taken == 0 {
		return false, err
	}
	// A small batch must not pass a reset that is still in the journal, or it could reach a threshold.
	var unfolded int64
	if err := s.scan(&unfolded, "SELECT count(*) FROM {journal} WHERE writer = $1", b.Writer); err != nil {
		return false, err
	}
	if unfolded > 0 || len(b.Entries) > directRows {
		return true, l.keepWhole(s, b)
	}
	return true, l.addToTables(s, b.Entries)
}

func (l *Ledger) addToTables(s session, entries []entry) error {
	// The periods come first. With their locks, no other replica can add a model meanwhile.
	if err := l.addToPeriods(s, having(merged(entries, byPeriod), 0, firstStoredSum)); err != nil {
		return err
	}
	if err := boundModels(s, entries); err != nil {
		return err
	}
	byDay := having(merged(entries, byPlace), 0, firstPeriodSum)
	if err := add(s, &days, byDay, nil, "", nil); err != nil {
		return err
	}
	return add(s, &quotas, having(merged(storedParts(entries), byQuota), firstStoredSum, engine.SumChangedAt), []string{"included"}, "included = excluded.included", nil)
}

// storedParts returns entries for the rows of quotas, in which credit has no period. Its falls stay in their period too.
func storedParts(entries []entry) []entry {
	parts := slices.Clone(entries)
	for i := range entries {
		e := &entries[i]
		change, fall, at := e.Sums[engine.SumStoredCredit], e.Sums[engine.SumCreditLowered], e.Sums[engine.SumChangedAt]
		if change == 0 && fall == 0 {
			continue
		}
		credit := sums{engine.SumStoredCredit: change, engine.SumCreditLowered: fall, engine.SumChangedAt: at}
		if fall > 0 {
			credit[engine.SumLoweredAt] = at
		}
		parts[i].Sums[engine.SumStoredCredit] = 0
		parts = append(parts, entry{place: place{Key: e.Key, Rule: e.Rule, Unit: e.Unit, Store: e.Store}, Sums: credit})
	}
	return parts
}

// having keeps the entries that have any of some sums.
func having(entries []*entry, from, to int) []*entry {
	return slices.DeleteFunc(entries, func(e *entry) bool {
		return !slices.ContainsFunc(e.Sums[from:to], func(n int64) bool { return n != 0 })
	})
}

// add adds entries to a table's sums. The columns that are given are set as well, as more says.
func add(s session, t *table, entries []*entry, given []string, more string, each func(*sql.Rows) error) error {
	var all []values
	var assignments []string
	for i, c := range t.all() {
		sum := slices.Index(sumNames[:], c.name)
		switch {
		case sum >= engine.SumChangedAt:
			assignments = append(assignments, fmt.Sprintf("%s = {greatest}(t.%[1]s, excluded.%[1]s)", c.name))
		case sum >= 0 && slices.ContainsFunc(entries, func(e *entry) bool { return e.Sums[sum] != 0 }):
			assignments = append(assignments, addition(c.name))
		case i >= len(t.key) && !slices.Contains(given, c.name):
			continue
		}
		all = append(all, valuesOf(c, sum, entries))
	}
	if more != "" {
		assignments = append(assignments, more)
	}
	return s.upsert(t, all, "DO UPDATE SET "+strings.Join(assignments, ", "), each)
}

func addition(sum string) string {
	return fmt.Sprintf("%s = {greatest}({least}(t.%[1]s + excluded.%[1]s, %d), -%[2]d)", sum, maxSum)
}

func valuesOf(c column, sum int, entries []*entry) values {
	v := values{column: c}
	if c.kind == number {
		get := numberFields[c.name]
		if sum >= 0 {
			get = func(e *entry) int64 { return e.Sums[sum] }
		}
		v.numbers = make([]int64, len(entries))
		for i, e := range entries {
			v.numbers[i] = get(e)
		}
		return v
	}
	get := textFields[c.name]
	if c.kind != text {
		// Few entries differ in these.
		seconds, layout, spelled := numberFields[c.name], layouts[c.kind], map[int64]string{}
		get = func(e *entry) string {
			at := seconds(e)
			if spelled[at] == "" {
				spelled[at] = time.Unix(at, 0).UTC().Format(layout)
			}
			return spelled[at]
		}
	}
	v.texts = make([]string, len(entries))
	for i, e := range entries {
		v.texts[i] = get(e)
	}
	return v
}

var textFields = map[string]func(*entry) string{
	"key": func(e *entry) string { return e.Key }, "rule": func(e *entry) string { return e.Rule },
	"plan": func(e *entry) string { return e.Plan }, "model": func(e *entry) string { return e.Model },
	"unit": func(e *entry) string { return string(e.Unit) }, "zone": func(e *entry) string { return e.Zone },
}

// numberFields has moments and dates in Unix seconds.
var numberFields = map[string]func(*entry) int64{
	"period_start": func(e *entry) int64 { return e.Start }, "period_end": func(e *entry) int64 { return e.End },
	"day": func(e *entry) int64 { return e.Day * secondsPerDay }, "first_day": func(e *entry) int64 { return e.FirstDay * secondsPerDay },
	"included": func(e *entry) int64 { return e.Included }, "last_at": func(e *entry) int64 { return e.At }, "due": func(*entry) int64 { return 1 },
	"store": func(e *entry) int64 { return e.Store }, "origin": func(e *entry) int64 { return e.Store },
}

func later(name string) string {
	return fmt.Sprintf("%s = CASE WHEN excluded.last_at > t.last_at THEN excluded.%[1]s ELSE t.%[1]s END, ", name)
}

// laterTerms are the assignments to a period's row beside its sums.
var laterTerms = later("plan") + later("included") + later("zone") + "due = 1, last_at = {greatest}(t.last_at, excluded.last_at)"

func (l *Ledger) addToPeriods(s session, entries []*entry) error {
	more := laterTerms
	settings, reached := l.settings.Load(), []threshold(nil)
	var each func(*sql.Rows) error
	if slices.ContainsFunc(entries, func(e *entry) bool { return settings.Rules[e.Rule].Notify != nil }) {
		more += " RETURNING key, rule, period_start, period_end, counted, included, notified"
		each = func(rows *sql.Rows) error {
			var t threshold
			var counted, included, notified int64
			err := rows.Scan(&t.key, &t.rule, &t.start, &t.end, &counted, &included, &notified)
			for _, t.share = range settings.Rules[t.rule].Notify {
				if t.share > notified && included > 0 && 100*counted >= t.share*included {
					reached = append(reached, t)
				}
			}
			return err
		}
	}
	if err := add(s, &periods, entries, []string{"first_day", "unit", "zone", "plan", "included", "last_at", "due"}, more, each); err != nil {
		return err
	}
	return l.notify(s, reached)
}

// boundModels renames the models for which a key's day has no room.
func boundModels(s session, entries []entry) error {
	type keyDay struct{ key, rule, day string }
	keyDayOf := func(e *entry) keyDay {
		return keyDay{e.Key, e.Rule, time.Unix(e.Day*secondsPerDay, 0).UTC().Format(time.DateOnly)}
	}
	models, asked := map[keyDay][]string{}, [][]string(nil)
	for i := range entries {
		if entries[i].Model == "" {
			continue
		}
		if id := keyDayOf(&entries[i]); models[id] == nil {
			models[id], asked = []string{}, append(asked, []string{id.key, id.rule, id.day})
		}
	}
	if asked == nil {
		return nil
	}
	err := s.query(func(rows *sql.Rows) error {
		var id keyDay
		var model string
		err := rows.Scan(&id.key, &id.rule, &id.day, &model)
		models[id] = append(models[id], model)
		return err
	}, `SELECT DISTINCT d.key, d.rule, asked.value->>2, d.model FROM {each}($1) AS asked CROSS JOIN {days} AS d
		WHERE d.key = asked.value->>0 AND d.rule = asked.value->>1 AND d.day = date(asked.value->>2) AND d.model NOT IN ('', $2)`, listOf(asked), otherModels)
	for i := 0; i < len(entries) && err == nil; i++ {
		e := &entries[i]
		if e.Model == "" || e.Model == otherModels {
			continue
		}
		switch id := keyDayOf(e); {
		case slices.Contains(models[id], e.Model):
		case len(models[id]) < maxModels:
			models[id] = append(models[id], e.Model)
		default:
			e.Model = otherModels
		}
	}
	return err
}

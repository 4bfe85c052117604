package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"
)

// Page is an answer to a Query. Its Cursor is nil if it is the last.
type Page struct {
	Usage  []Row   `json:"usage"`
	Cursor *string `json:"cursor"`
}

// conditions gathers a WHERE clause and its arguments.
type conditions struct {
	clauses   []string
	arguments []any
}

// add takes a clause with one %s, for the list of its values.
func (c *conditions) add(clause string, values ...string) {
	marks := make([]string, len(values))
	for i, value := range values {
		c.arguments = append(c.arguments, value)
		marks[i] = fmt.Sprint("$", len(c.arguments))
	}
	c.clauses = append(c.clauses, fmt.Sprintf(clause, strings.Join(marks, ", ")))
}

func (c *conditions) String() string { return strings.Join(c.clauses, " AND ") }

// where has the table as t. dated is the column that the range applies to.
func (q *Query) where(dated string) *conditions {
	c := &conditions{clauses: []string{anyUsage}}
	if q.Rule != "" {
		c.add("t.rule = %s", q.Rule)
	}
	if q.Keys != nil {
		c.add("t.key IN (%s)", q.Keys...)
	}
	if q.from != "" {
		c.add(dated+" >= %s", q.from)
	}
	if q.to != "" {
		c.add(dated+" < %s", q.to)
	}
	if q.after != nil {
		// The first of these is for the index, whose later columns may not be the groups.
		c.add("t.key >= %s", q.after[0])
		c.add("("+qualified("t", q.groups())+") > (%s)", q.after...)
	}
	return c
}

// Read returns a page in the order of the keys. With periods, a range has those that begin in it, and has them whole.
func (l *Ledger) Read(ctx context.Context, q Query) (Page, error) {
	page, now := Page{Usage: []Row{}}, l.Now()
	statement, arguments, scan := q.ofDays(now)
	if len(q.groups()) == len(periods.key) && q.Has("period") {
		statement, arguments, scan = q.ofPeriods(now)
	}
	err := l.read(ctx, func(rows *sql.Rows) error {
		row, err := scan(rows)
		page.Usage = append(page.Usage, row)
		return err
	}, fmt.Sprintf("%s ORDER BY %s LIMIT %d", statement, qualified("t", q.groups()), q.limit+1), arguments...)
	if len(page.Usage) > q.limit {
		page.Usage = page.Usage[:q.limit]
		page.Cursor = new(q.cursorAfter(&page.Usage[q.limit-1]))
	}
	for i, settings := 0, l.settings.Load(); i < len(page.Usage); i++ {
		settings.present(&page.Usage[i])
	}
	return page, err
}

type scanner func(*sql.Rows) (Row, error)

func (q *Query) ofPeriods(now time.Time) (statement string, arguments []any, _ scanner) {
	where := q.where("t.first_day")
	return "SELECT " + periodColumns + " FROM {periods} AS t WHERE " + where.String(), where.arguments, func(rows *sql.Rows) (Row, error) {
		p, err := scanPeriod(rows, now)
		return p.Row, err
	}
}

func (q *Query) ofDays(now time.Time) (statement string, arguments []any, _ scanner) {
	groups := qualified("t", q.groups())
	selected, from, where := groups+", max(t.period_end)", "{days} AS t", q.where("t.day")
	for _, name := range sumNames[:firstPeriodSum] {
		selected += ", CAST(sum(t." + name + ") AS bigint)"
	}
	if q.Has("period") {
		selected, where = selected+", max(p.zone), max(p.included), max(p.plan)", q.where("p.first_day")
		from += " JOIN {periods} AS p ON p.key = t.key AND p.rule = t.rule AND p.period_start = t.period_start AND p.period_end = t.period_end"
	}
	statement = fmt.Sprintf("SELECT %s FROM %s WHERE %s GROUP BY %s", selected, from, where, groups)
	return statement, where.arguments, func(rows *sql.Rows) (r Row, _ error) {
		var day, start, end, lastEnd scanned
		var plan, model, zone, latestPlan string
		var included int64
		places := map[string]any{"key": &r.Key, "rule": &r.Rule, "day": &day, "period_start": &start, "period_end": &end, "plan": &plan, "model": &model}
		var into []any
		for _, c := range q.groups() {
			into = append(into, places[c.name])
		}
		if into = append(append(into, &lastEnd), r.sums()...); q.Has("period") {
			into = append(into, &zone, &included, &latestPlan)
		}
		err := rows.Scan(into...)
		if q.Has("period") {
			r.Plan = &latestPlan
			r.setPeriod(start, end, zone, included)
		}
		if q.Has("day") {
			r.Day = day.day()
		}
		if q.Has("plan") {
			r.Plan = &plan
		}
		if q.Has("model") {
			r.Model = &model
		}
		r.Final = isFinal(lastEnd, now)
		return r, err
	}
}

// Day is a key's usage on one day.
type Day struct {
	Day      string `json:"day"`
	Requests int64  `json:"requests"`
	Used     int64  `json:"used"`
	Overage  int64  `json:"overage"`
}

// Recent returns the days of a key's running period, and its last final period, which may be nil.
func (l *Ledger) Recent(ctx context.Context, rule, key string) (running []Day, last *Row, _ error) {
	q, now := Query{Rule: rule, Keys: l.Spellings(rule, key)}, l.Now()
	where := q.where("")
	where.add("t.period_end > %s", momentOf(now))
	running = []Day{}
	err := l.read(ctx, func(rows *sql.Rows) error {
		var d Day
		var day scanned
		err := rows.Scan(&day, &d.Requests, &d.Used, &d.Overage)
		d.Day = day.day()
		running = append(running, d)
		return err
	}, "SELECT day, CAST(sum(requests) AS bigint), CAST(sum(used) AS bigint), CAST(sum(overage) AS bigint) FROM {days} AS t WHERE "+
		where.String()+" GROUP BY day ORDER BY day", where.arguments...)
	if err != nil {
		return nil, nil, err
	}
	where = q.where("")
	where.add("t.period_end <= %s", momentOf(now.Add(-finalAfter)))
	err = l.read(ctx, func(rows *sql.Rows) error {
		p, err := scanPeriod(rows, now)
		last = &p.Row
		l.settings.Load().present(last)
		return err
	}, "SELECT "+periodColumns+" FROM {periods} AS t WHERE "+where.String()+" ORDER BY period_end DESC LIMIT 1", where.arguments...)
	return running, last, err
}

// Top returns the running periods of a rule's keys that have used most, which is by its stored name.
func (l *Ledger) Top(ctx context.Context, rule string, most int) ([]Row, error) {
	now, top := l.Now(), []Row{}
	where := (&Query{Rule: rule}).where("")
	where.add("t.period_end > %s", momentOf(now))
	err := l.read(ctx, func(rows *sql.Rows) error {
		p, err := scanPeriod(rows, now)
		l.settings.Load().present(&p.Row)
		top = append(top, p.Row)
		return err
	}, fmt.Sprintf("SELECT %s FROM {periods} AS t WHERE %s ORDER BY used DESC, key LIMIT %d", periodColumns, where, most), where.arguments...)
	return top, err
}

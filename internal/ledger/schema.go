package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

const (
	// DefaultTable is that of the daily rows. The other tables have it as their prefix.
	DefaultTable = "sluice_usage"
	// version is that of the schema. docs/reference/usage.md describes the columns that users read.
	version = 2
)

// The types of columns. In SQLite, a moment is text in UTC and a date is text too, so both sort as they should.
const (
	text   = "text"
	number = "bigint"
	moment = "timestamptz"
	date   = "date"
	bytea  = "bytea"
)

var layouts = map[string]string{moment: time.RFC3339, date: time.DateOnly}

type column struct{ name, kind string }

// table has its primary key first.
type table struct {
	// name is in braces, as statements have it.
	name    string
	key     []column
	columns []column
	// index has the columns of a second index, if there is one.
	index string
	// copyWins says when a copy's row replaces the target's.
	copyWins string
}

// sumNames are the columns of the sums. A day has those before firstPeriodSum, a period those before firstStoredSum,
// and a quota the rest.
var sumNames = [engine.SumCount]string{
	engine.SumRequests: "requests", engine.SumUsed: "used", engine.SumCreditUsed: "credit_used", engine.SumGranted: "granted", engine.SumOverage: "overage",
	engine.SumInputTokens: "input_tokens", engine.SumOutputTokens: "output_tokens",
	engine.SumCacheReadTokens: "cache_read_tokens", engine.SumCacheWriteTokens: "cache_write_tokens",
	engine.SumCreditGiven: "credit_given", engine.SumResets: "resets", engine.SumCounted: "counted",
	engine.SumStoredIncluded: "stored_included", engine.SumStoredCreditUsed: "stored_credit_used", engine.SumStoredOverage: "stored_overage",
	engine.SumStoredCredit: "unspent", engine.SumLowered: "lowered", engine.SumCreditLowered: "credit_lowered",
	engine.SumChangedAt: "changed_at", engine.SumLoweredAt: "lowered_at",
}

const firstPeriodSum, firstStoredSum = engine.SumCreditGiven, engine.SumStoredIncluded

// isCredit finds the rows of quotas that have credit. It outlasts the periods in which it was given.
const isCredit = "period_end = '1970-01-01T00:00:00Z'"

func numbers(names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, column{name, number})
	}
	return columns
}

// Each key begins with the customer's, so one customer's rows lie together in its index.
var (
	days = table{
		name: "{days}", columns: numbers(sumNames[:firstPeriodSum]...), copyWins: "excluded.requests >= t.requests",
		key: []column{{"key", text}, {"rule", text}, {"day", date}, {"period_start", moment}, {"period_end", moment}, {"plan", text}, {"model", text}},
	}
	// A period's row adds up its days. Its lock orders the replicas, so exactly one sees it reach a threshold.
	// plan, included and zone are as at last_at, which is the Unix microsecond of its last request. notified is the
	// highest threshold that it has reached. due is 1 until a period.closed event has reported it as it is.
	periods = table{
		name: "{periods}", index: "due, period_end", copyWins: "excluded.requests >= t.requests",
		key: []column{{"key", text}, {"rule", text}, {"period_start", moment}, {"period_end", moment}},
		columns: slices.Concat([]column{{"first_day", date}, {"unit", text}, {"zone", text}, {"plan", text}},
			numbers("included", "last_at", "notified", "due", "revision"), numbers(sumNames[:firstStoredSum]...)),
	}
	// A quota's row has the changes that one store, its origin, has confirmed of one record. store is the one that is to
	// have them. If that is 0, every store is. Since stored format 11, it replaces some columns of periods and a table of credit.
	quotas = table{
		name: "{quotas}", index: "period_end", copyWins: "excluded.changed_at >= t.changed_at",
		key:     []column{{"key", text}, {"rule", text}, {"unit", text}, {"period_start", moment}, {"period_end", moment}, {"store", number}, {"origin", number}},
		columns: slices.Concat(numbers("included"), numbers(sumNames[firstStoredSum:]...)),
	}
	// A store's row is a lifetime.
	storeRows = table{
		name: "{stores}", key: numbers("id"), columns: slices.Concat([]column{{"address", text}}, numbers("born", "seen")), copyWins: "excluded.seen > t.seen",
	}
	// An event's state is pending, delivered or failed. It stays as long as its period does.
	events = table{
		name: "{events}", key: []column{{"id", text}}, index: "state, next_at", copyWins: "t.state <> 'delivered'",
		columns: []column{
			{"type", text}, {"rule", text}, {"key", text}, {"period_end", moment}, {"body", text}, {"created_at", moment},
			{"state", text}, {"attempts", number}, {"next_at", moment}, {"give_up_at", moment}, {"last_error", text},
		},
	}
	// A writer is one run of a replica. sequence is the number of its last batch.
	writers = table{
		name: "{writers}", key: []column{{"id", text}}, columns: []column{{"sequence", number}, {"written_at", moment}}, copyWins: "excluded.sequence > t.sequence",
	}
	// A copy leaves the journal out, since a later copy would bring the same usage in the other tables.
	journal = table{name: "{journal}", key: []column{{"writer", text}, {"sequence", number}}, columns: []column{{"written_at", moment}, {"batch", bytea}}}
	copied  = []*table{&days, &periods, &quotas, &storeRows, &events, &writers}
)

// quotasOfVersion1 selects the rows of quotas from the tables that had them at first.
const quotasOfVersion1 = `SELECT key, rule, unit, period_start, period_end, 0, 0, included, stored_included, stored_credit_used, stored_overage, 0, 0, 0, last_at, 0 FROM {periods}
	UNION ALL SELECT key, rule, unit, '1970-01-01T00:00:00Z', '1970-01-01T00:00:00Z', 0, 0, 0, 0, 0, 0, unspent, 0, 0, 0, 0 FROM {credit}`

func (t *table) all() []column { return slices.Concat(t.key, t.columns) }

func names(columns []column) string {
	listed := make([]string, len(columns))
	for i, c := range columns {
		listed[i] = c.name
	}
	return strings.Join(listed, ", ")
}

func qualified(table string, columns []column) string {
	return table + "." + strings.ReplaceAll(names(columns), ", ", ", "+table+".")
}

// replacing returns the action on a conflict that replaces a row as a copy does.
func (t *table) replacing() string {
	return fmt.Sprintf("DO UPDATE SET (%s) = (%s) WHERE %s", names(t.columns), qualified("excluded", t.columns), t.copyWins)
}

func (d *dialect) create(tables ...*table) string {
	var sql strings.Builder
	for _, t := range tables {
		fmt.Fprintf(&sql, "CREATE TABLE %s (\n", t.name)
		for _, c := range t.all() {
			fmt.Fprintf(&sql, "    %s %s NOT NULL%s,\n", c.name, d.types[c.kind], map[string]string{number: " DEFAULT 0"}[c.kind])
		}
		fmt.Fprintf(&sql, "    PRIMARY KEY (%s)\n) %s;\n", names(t.key), d.tableOptions)
		if t.index != "" {
			fmt.Fprintf(&sql, "CREATE INDEX {%s_index} ON %s (%s);\n", strings.Trim(t.name, "{}"), t.name, t.index)
		}
		sql.WriteString(strings.ReplaceAll(d.afterCreate, "{table}", t.name))
	}
	return sql.String()
}

// schema returns the statements that create the tables.
func (d *dialect) schema() string {
	return d.spelling.Replace(fmt.Sprintf("%s%sCREATE TABLE {version} (version bigint NOT NULL);\n%sINSERT INTO {version} VALUES (%d);\n",
		d.create(append(copied, &journal)...), d.tuning, strings.ReplaceAll(d.afterCreate, "{table}", "{version}"), version))
}

// upgrade returns the statements that bring the tables of version 1 up to date.
func (d *dialect) upgrade() string {
	return d.spelling.Replace(fmt.Sprintf("%sINSERT INTO {quotas} %s;\nDROP TABLE {credit};\nUPDATE {version} SET version = %d;\n",
		d.create(&quotas, &storeRows), quotasOfVersion1, version))
}

// Schema returns the statements that create a ledger on PostgreSQL, for a role that may not do that itself.
func Schema(table string) (string, error) {
	d, err := postgresDialect(table)
	if err != nil {
		return "", err
	}
	return d.schema(), nil
}

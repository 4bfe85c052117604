package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"
)

// maxTableBytes leaves room for the longest suffix within PostgreSQL's 63.
const maxTableBytes = 48

// dialect is all that differs between PostgreSQL and SQLite. A statement is written once, with words in braces.
type dialect struct {
	spelling                          *strings.Replacer
	types                             map[string]string
	tableOptions, afterCreate, tuning string
	// findVersion returns 1 if the table of the version exists. It takes versionTable.
	findVersion, versionTable string
	// begin is run first in each transaction, and lock makes the one that creates the tables run alone. Either may be empty.
	begin, lock string
	// snapshot is the isolation under which a transaction reads one state throughout.
	snapshot sql.IsolationLevel
	// insert runs "INSERT INTO table (names) " + some rows + " rest", and calls each for every row that this returns.
	insert func(ctx context.Context, tx *sql.Tx, into string, values []values, rest string, each func(*sql.Rows) error) error
}

// values are those of one column, in many rows. One of the slices is set.
type values struct {
	column
	texts   []string
	numbers []int64
}

func (v *values) len() int { return max(len(v.texts), len(v.numbers)) }

func spellingOf(table []string, words ...string) *strings.Replacer {
	named := func(suffix string) pgx.Identifier {
		return append(table[:len(table)-1:len(table)-1], table[len(table)-1]+suffix)
	}
	words = append(words, "{days}", named("").Sanitize())
	for _, name := range []string{"periods", "quotas", "stores", "credit", "events", "writers", "journal", "version"} {
		words = append(words, "{"+name+"}", named("_"+name).Sanitize(), "{"+name+"_index}", named("_" + name + "_index")[len(table)-1:].Sanitize())
	}
	return strings.NewReplacer(words...)
}

func postgresDialect(table string) (*dialect, error) {
	parts := strings.Split(cmp.Or(table, DefaultTable), ".")
	for _, part := range parts {
		if part == "" || len(parts) > 2 || len(part) > maxTableBytes || strings.ContainsFunc(part, unicode.IsControl) {
			return nil, fmt.Errorf("the ledger's table %q must be name or schema.name, each of 1 to %d bytes of text", table, maxTableBytes)
		}
	}
	spelling := spellingOf(parts, "{least}", "least", "{greatest}", "greatest", "{each}", "json_array_elements", "{moment}", moment, "{unlocked}", "FOR UPDATE SKIP LOCKED")
	return &dialect{
		spelling: spelling, types: map[string]string{text: `text COLLATE "C"`, number: number, moment: moment, date: date, bytea: bytea},
		// A row is updated every second. That leaves the index alone only while its page has room.
		tableOptions: "WITH (fillfactor = 70)",
		// A batch is gone in seconds, and is not worth compressing.
		tuning: "ALTER TABLE {journal} ALTER batch SET STORAGE EXTERNAL;\n",
		// Supabase serves every table to the public through these two roles.
		afterCreate: "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;\nCREATE POLICY sluice ON {table} USING (current_user NOT IN ('anon', 'authenticated'));\n",
		findVersion: "SELECT count(to_regclass($1))", versionTable: spelling.Replace("{version}"),
		// A replica that freezes must not keep its rows locked.
		begin:  "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'",
		lock:   "SELECT pg_advisory_xact_lock(hashtext('sluice_usage'))",
		insert: insertArrays, snapshot: sql.LevelRepeatableRead,
	}, nil
}

func insertArrays(ctx context.Context, tx *sql.Tx, into string, all []values, rest string, each func(*sql.Rows) error) error {
	arrays, arguments := make([]string, len(all)), make([]any, len(all))
	for i, v := range all {
		if arrays[i], arguments[i] = fmt.Sprintf("$%d::text[]::%s[]", i+1, v.kind), v.texts; v.kind == number {
			arrays[i], arguments[i] = fmt.Sprintf("$%d::bigint[]", i+1), v.numbers
		}
	}
	rows, err := tx.QueryContext(ctx, into+" SELECT * FROM unnest("+strings.Join(arrays, ", ")+") "+rest, arguments...)
	return eachRow(rows, err, each)
}

func sqliteDialect() *dialect {
	return &dialect{
		spelling: spellingOf([]string{DefaultTable}, "{least}", "min", "{greatest}", "max", "{each}", "json_each", "{moment}", text, "{unlocked}", ""),
		types:    map[string]string{text: text, number: "integer", moment: text, date: text, bytea: "blob"}, tableOptions: "WITHOUT ROWID",
		findVersion: "SELECT count(*) FROM sqlite_schema WHERE name = $1", versionTable: DefaultTable + "_version",
		insert: insertEach,
	}
}

func insertEach(ctx context.Context, tx *sql.Tx, into string, all []values, rest string, each func(*sql.Rows) error) error {
	statement, err := tx.PrepareContext(ctx, into+" VALUES (?"+strings.Repeat(", ?", len(all)-1)+") "+rest)
	if err != nil {
		return err
	}
	defer statement.Close()
	arguments := make([]any, len(all))
	// The transaction has the context. Given one, the driver would start a goroutine for each row.
	for row := 0; row < all[0].len() && err == nil; row++ {
		for i, v := range all {
			if v.kind == number {
				arguments[i] = v.numbers[row]
			} else {
				arguments[i] = v.texts[row]
			}
		}
		if each == nil {
			_, err = statement.Exec(arguments...)
		} else {
			rows, failure := statement.Query(arguments...)
			err = eachRow(rows, failure, each)
		}
	}
	return err
}

// eachRow takes the results of a query.
func eachRow(rows *sql.Rows, err error, each func(*sql.Rows) error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

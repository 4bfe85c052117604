package pgstore

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/store/remote"
)

const (
	beginSQL        = `BEGIN ISOLATION LEVEL READ COMMITTED`
	clockSQL        = `(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`
	lockAdvisorySQL = `SELECT count(pg_advisory_xact_lock(id)) FROM unnest($1::bigint[]) AS id`

	// A DO block has neither parameters nor results, so both go through settings. It needs PL/pgSQL, which a database has by default.
	lockEachInputSQL = `SELECT set_config('sluice.keys', $1::text[]::text, true) IS NULL,
		set_config('sluice.ids', $2::bigint[]::text, true) IS NULL, set_config('sluice.order', $3::int[]::text, true) IS NULL`
	lockEachOutputSQL = `SELECT current_setting('sluice.blocked')::int[]`

	// lockWaitsPerTimeout leaves a call time to queue behind a batch that meets a
	// blocked key, and then to meet one itself.
	lockWaitsPerTimeout = 6
)

// patience is how long an attempt may wait for locks, and rest while it holds them.
type patience struct{ inLine, delayed, distant bool }

// statements is the SQL that depends on a store's table and settings.
type statements struct {
	configure                                               map[patience]string
	lockRows, lockEach, lockAndReadOne, read, write, delete string
	configureSweep, sweep, list                             string
}

func newStatements(name tableName, cfg Config) statements {
	table, configure := name.quoted(), map[patience]string{}
	for bits := range 8 {
		p := patience{bits&1 != 0, bits&2 != 0, bits&4 != 0}
		configure[p] = configureSQL(p.limits(cfg.Timeout), cfg.AsyncCommit)
	}
	return statements{
		configure: configure,
		lockRows:  lockRowsSQL(table, "$1::text[]"),
		lockEach:  lockEachSQL(table, cfg.Timeout),
		// RETURNING runs once the row is locked. For one key, a spare version of the
		// row costs less than a second statement.
		lockAndReadOne: `INSERT INTO ` + table + ` AS bucket (key, state, expires_at) VALUES ($1::text, '', '-infinity')
			ON CONFLICT (key) DO UPDATE SET state = bucket.state RETURNING ` + clockSQL + `, state`,
		read: `SELECT ` + clockSQL + `, ARRAY(
			SELECT (SELECT state FROM ` + table + ` AS bucket WHERE bucket.key = wanted.key)
			FROM unnest($1::text[]) WITH ORDINALITY AS wanted(key, place) ORDER BY place)`,
		write:  writeSQL(table, cfg.Locking),
		delete: `DELETE FROM ` + table + ` WHERE key = ANY($1::text[])`,

		// A sweep that a crash undoes is simply done again.
		configureSweep: configureSQL(limits{cfg.Timeout / lockWaitsPerTimeout, sweepPageTimeout, cfg.Timeout}, true),
		sweep:          sweepSQL(table),
		list: `SELECT key, state, (extract(epoch FROM expires_at - now()) * 1000000)::bigint FROM ` + table + `
			WHERE key > $1::text AND expires_at > now() ORDER BY key LIMIT $2::int`,
	}
}

// writeSQL takes keys, states and TTLs. A locked row is there to update, which is
// cheaper. Under an advisory lock it may be new, or swept since it was read.
func writeSQL(table string, locking Locking) string {
	if locking == Row {
		// With no join, there is no plan that a table's growth could make bad.
		return `UPDATE ` + table + ` SET state = ($2::bytea[])[array_position($1::text[], key)],
			expires_at = clock_timestamp() + ($3::bigint[])[array_position($1::text[], key)] * interval '1 microsecond'
			WHERE key = ANY($1::text[])`
	}
	return `INSERT INTO ` + table + ` AS bucket (key, state, expires_at)
		SELECT key, state, clock_timestamp() + ttl * interval '1 microsecond'
		FROM unnest($1::text[], $2::bytea[], $3::bigint[]) AS written(key, state, ttl)
		ON CONFLICT (key) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at`
}

// limits bound the wait for one lock, a whole statement, and a rest between statements. The server ends a
// transaction that rests for longer, so that a frozen replica keeps no locks.
type limits struct{ lock, statement, rest time.Duration }

// A hot row passes through many hands, and the wait for each counts apart. So the statement has a limit too.
func (p patience) limits(timeout time.Duration) limits {
	if p.distant {
		timeout = remote.DistantTimeout
	}
	l := limits{timeout / lockWaitsPerTimeout, timeout / 2, timeout}
	if p.inLine {
		l.lock, l.statement = timeoutsInLine*timeout, timeoutsInLine*timeout
	}
	if p.delayed {
		l.rest = remote.TimeoutsPerWait * timeout
	}
	return l
}

// configureSQL sets everything for one transaction only, as the session may be
// shared with the application or, through a pooler, with anyone.
func configureSQL(l limits, asyncCommit bool) string {
	settings := [][2]string{
		{"lock_timeout", milliseconds(l.lock)},
		{"statement_timeout", milliseconds(l.statement)},
		{"idle_in_transaction_session_timeout", milliseconds(l.rest)},
		// One plan serves every batch, and one made for an empty table must
		// still suit a huge one.
		{"plan_cache_mode", "force_generic_plan"},
		{"enable_seqscan", "off"},
		{"enable_bitmapscan", "off"},
	}
	if asyncCommit {
		settings = append(settings, [2]string{"synchronous_commit", "off"})
	}
	calls := make([]string, len(settings))
	for i, setting := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', '%s', true)", setting[0], setting[1])
	}
	return "SELECT " + strings.Join(calls, ", ")
}

// milliseconds fits d to a timeout setting, in which 0 would mean none.
func milliseconds(d time.Duration) string {
	return fmt.Sprint(min(max(d.Milliseconds(), 1), math.MaxInt32))
}

// lockRowsSQL goes through keys once, in order. It locks each row or, if that is
// missing or is swept during the wait, inserts a placeholder. If another replica
// inserts first, the conflict clause locks that row without changing it.
func lockRowsSQL(table, keys string) string {
	return `INSERT INTO ` + table + ` AS bucket (key, state, expires_at)
		SELECT key, '', '-infinity' FROM unnest(` + keys + `) AS wanted(key)
		WHERE NOT EXISTS (SELECT FROM ` + table + ` AS stored WHERE stored.key = wanted.key FOR UPDATE)
		ON CONFLICT (key) DO UPDATE SET state = bucket.state WHERE false`
}

// lockEachSQL gives each key a subtransaction and a short wait. SKIP LOCKED would
// not do: it fails a key that is merely busy, and cannot skip an uncommitted
// insert. The wait halves with each blocked key, so that many cost little more
// than one. It locks the row under either locking, or the write could block.
func lockEachSQL(table string, timeout time.Duration) string {
	return "DO " + quoteLiteral(`DECLARE
		keys text[] := current_setting('sluice.keys');
		ids bigint[] := current_setting('sluice.ids');
		usual_wait text := current_setting('lock_timeout');
		wait int := `+milliseconds(timeout/lockWaitsPerTimeout/3)+`;
		blocked int[] := '{}';
		i int;
	BEGIN
		FOREACH i IN ARRAY current_setting('sluice.order')::int[] LOOP
			PERFORM set_config('lock_timeout', wait::text, true);
			BEGIN
				PERFORM pg_advisory_xact_lock(ids[i + 1]) WHERE cardinality(ids) > 0;
				`+lockRowsSQL(table, "ARRAY[keys[i + 1]]")+`;
			EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
				blocked := blocked || i;
				wait := greatest(wait / 2, 1);
			END;
		END LOOP;
		PERFORM set_config('lock_timeout', usual_wait, true), set_config('sluice.blocked', blocked::text, true);
	END`)
}

// sweepSQL deletes the expired rows among the next page of keys after $1, and
// returns the page's last key and size. FOR UPDATE checks the expiry again on a
// row that was written meanwhile. With a dot in them, the names hide no table.
func sweepSQL(table string) string {
	return `WITH "sweep.page" AS (
			SELECT key, expires_at FROM ` + table + ` WHERE key > $1::text ORDER BY key LIMIT ` + fmt.Sprint(sweepPageRows) + `
		), "sweep.deleted" AS (
			DELETE FROM ` + table + ` WHERE key = ANY(ARRAY(
				SELECT key FROM ` + table + `
				WHERE key = ANY(ARRAY(SELECT key FROM "sweep.page" WHERE expires_at < now())) AND expires_at < now()
				FOR UPDATE SKIP LOCKED))
		)
		SELECT coalesce(max(key), ''), count(*) FROM "sweep.page"`
}

// quoteLiteral gives the same string whatever standard_conforming_strings is.
func quoteLiteral(s string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(s) + "'"
}

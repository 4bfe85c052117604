package pgstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/remote"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// impatient opens a replica that soon gives up on a lock, but on nothing else.
func (w *world) impatient() *backend {
	w.Helper()
	b, cfg := w.backend(), w.config
	cfg.Timeout = 300 * time.Millisecond
	short := newStatements(b.table, cfg)
	b.sql.lockEach = short.lockEach
	for p, configure := range short.configure {
		b.sql.configure[p] = configure + `, set_config('idle_in_transaction_session_timeout', '0', true)`
	}
	return b
}

// blockedAmong writes to keys, and lists those that were left out.
func (w *world) blockedAmong(b *backend, keys ...string) string {
	w.Helper()
	var blocked []string
	w.check(b.Update(w.Context(), keys, func(now time.Time, records []sluice.Record) error {
		blocked = nil
		for i := range records {
			if errors.Is(records[i].Err, remote.ErrLocked) {
				blocked = append(blocked, keys[i])
			}
		}
		return put("new", time.Hour)(now, records)
	}))
	return strings.Join(blocked, " ")
}

func TestLocks(t *testing.T) {
	runScenarios(t, []scenario{
		{"a batch goes on without the keys that a replica holds", func(w *world) {
			for _, mode := range execModes {
				w.config.Table = fmt.Sprintf(`it's \ "$1" $$ %s %d`, mode, w.config.Locking)
				w.url = w.pg.URL + "&default_query_exec_mode=" + mode
				holder := w.backend()
				w.check(holder.Update(w.Context(), []string{"a", "b"}, put("old", time.Hour)))
				resume := w.stall(holder, []string{"b", `d",'\`}, put("held", time.Hour))
				expect(w, "blocked", w.blockedAmong(w.impatient(), "a", "b", "c", `d",'\`, "e"), `b d",'\`)
				w.check(resume())
				expect(w, "table", w.contents(), `a=new b=held c=new d",'\=held e=new`)
			}
		}},
		{"a batch goes on without the rows that an operator holds", func(w *world) {
			b := w.impatient()
			w.check(b.Update(w.Context(), []string{"a", "b"}, put("old", time.Hour)))
			w.hold(`DELETE FROM ` + w.table() + ` WHERE key = 'a'; INSERT INTO ` + w.table() + ` VALUES ('c', 'x', now())`)
			expect(w, "blocked", w.blockedAmong(b, "a", "b", "c", "d"), "a c")
			expect(w, "table", w.contents(), "a=old b=new d=new")
		}},
		{"a batch goes on when most of its keys are blocked", func(w *world) {
			var keys []string
			for i := range 50 {
				keys = append(keys, fmt.Sprintf("%02d", i))
			}
			w.stall(w.backend(), keys[:49], put("held", time.Hour))
			expect(w, "blocked", w.blockedAmong(w.impatient(), keys...), strings.Join(keys[:49], " "))
			expect(w, "table", w.contents(), "49=new")
		}},
		{"a blocked key fails before its caller gives up, unnamed, and the store stays up", func(w *world) {
			w.stall(w.backend(), []string{"api:alice"}, put("held", time.Hour))
			w.config.Timeout = 3 * time.Second
			l := w.limiter(w.store(), "5/h")
			cause := w.takeFails(l, "alice")
			expect(w, "cause is the lock", errors.Is(cause, remote.ErrLocked), true)
			w.expectNoMention(cause, "alice")
			expect(w, "remaining", w.take(l, "bob").Remaining(), 4)
		}},
		{"the server ends the transaction of a stalled replica", func(w *world) {
			w.createTable()
			healthy := w.backend()
			w.config.Timeout = time.Second
			stalled := w.backend()
			// Only the server is to give up.
			stalled.timeout = patient
			attempts := 0
			resume := w.stall(stalled, []string{"key"}, func(now time.Time, records []sluice.Record) error {
				attempts++
				if attempts > 1 {
					return errors.New("only the stalled attempt may write")
				}
				return put("stalled", time.Hour)(now, records)
			})
			expect(w, "blocked", w.blockedAmong(healthy, "key"), "")
			if resume() == nil {
				w.Fatal("the stalled replica committed")
			}
			expect(w, "table", w.contents(), "key=new")
			expect(w, "attempts, as the first is known not to have committed", attempts, 2)
		}},
		{"replicas exclude each other whether or not they name the schema", func(w *world) {
			w.stall(w.backend(), []string{"key"}, put("held", time.Hour))
			w.config.Table = "public." + w.config.Table
			expect(w, "blocked", w.blockedAmong(w.impatient(), "key"), "key")
		}},
		{"only advisory locking takes advisory locks, on the documented id", func(w *world) {
			w.stall(w.backend(), []string{"key"}, put("held", time.Hour))
			free := query[bool](w, `SELECT pg_try_advisory_xact_lock(
				('x' || left(encode(sha256($1::bytea || '\x00'::bytea || 'key'::bytea), 'hex'), 16))::bit(64)::bigint)`, []byte(w.config.Table))
			expect(w, "the advisory lock is free", free, w.config.Locking == Row)
		}},
		{"a locked table fails the batch, and only while it is locked", func(w *world) {
			w.url += "&default_query_exec_mode=exec"
			w.createTable()
			b, lock := w.impatient(), w.hold(`LOCK TABLE `+w.table())
			w.expectMention(b.Update(w.Context(), []string{"key"}, put("1", time.Hour)), "canceling statement")
			w.check(lock.Rollback(w.Context()))
			testserver.Eventually(w, "the key is written", func() bool { return w.blockedAmong(b, "key") == "" })
		}},
	})
}

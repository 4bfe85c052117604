package ledger

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestRowsAreGroupedRangedAndPaged(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		a, b := s.replica(), s.replica()
		a.use("api_key:acme", 5)
		b.use("api_key:bolt", 1)
		s.at("2027-01-21T10:00:00Z")
		later := s.account("api_key:acme")
		s.clock.Advance(time.Second)
		free := s.account("api_key:acme")
		free.Plan, free.Allowance, free.Model = "free", 10, "small"
		b.post(free, 7)
		b.flush()
		// It arrives last, and is not the latest.
		a.post(later, 11)
		s.at("2027-02-01T00:30:00Z")
		a.use("api_key:acme", 13)

		for _, limit := range []string{"limit=1", "limit=1000"} {
			a.shows(limit, "key plan period_start requests used included final",
				"api_key:acme free 2027-01-01T00:00:00Z 3 23 10 false", "api_key:acme pro 2027-02-01T00:00:00Z 1 13 100 false", "api_key:bolt pro 2027-01-01T00:00:00Z 1 1 100 false")
			a.shows(limit+"&by=day&key=api_key:acme", "day used", "2027-01-20 5", "2027-01-21 18", "2027-02-01 13")
			a.shows(limit+"&by=plan&to=2027-02", "key plan used", "api_key:acme free 7", "api_key:acme pro 16", "api_key:bolt pro 1")
			a.shows(limit+"&by=Model, period&key=api_key:acme", "plan period_end model used", "free 2027-02-01T00:00:00Z  16", "free 2027-02-01T00:00:00Z small 7", "pro 2027-03-01T00:00:00Z  13")
			a.shows(limit+"&by=day,period,plan,model&from=2027-01&to=2027-01-02", "used", "5", "7", "11", "1")
			a.shows(limit+"&by=day&from=2027-01-21&to=2027-02-01", "used", "18")
		}
		s.at("2027-02-01T01:00:00Z")
		a.shows("from=2027-01&to=2027-02", "final", "true", "true")
		days, last, err := a.Recent(s.Context(), "quota", "api_key:acme")
		expect(s.T, "the recent usage", fmt.Sprint(days, last.Used, err), "[{2027-02-01 1 13 0}] 23 <nil>")
	})
}

func TestABadQueryIsNamed(t *testing.T) {
	byDay := must(ParseQuery(url.Values{"by": {"day"}}))
	for query, want := range map[string]string{
		"key=": "key is empty", "from=yesterday": "from must be a date", "to=2027-02-30": "to must be a date", "from=2027-01-01T00:00:00Z": "from must be a date",
		"from=2027-02&to=2027-02-01": "to must be after from", "by=week": `not "week"`, "by=day,": "by must be", "limit=0": "limit must be", "limit=10001": "limit must be",
		"cursor=abc": "cursor must be", "cursor=" + byDay.cursorAfter(&Row{Day: "2027-01-01"}): "cursor must be",
		"by=day&cursor=" + byDay.cursorAfter(&Row{Day: "'; --"}): "cursor must be", "by=day&cursor=" + byDay.cursorAfter(&Row{Key: "\x00", Day: "2027-01-01"}): "cursor must be",
	} {
		if _, err := ParseQuery(must(url.ParseQuery(query))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", query, err, want)
		}
	}
}

func TestAnyKeyIsKeptAsText(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r := s.replica()
		keys := []string{`user:'); DROP TABLE sluice_usage; --`, `user:"\{days}$1`, "user:é", "=1+1", "@x", "#hash", "user:a\x00b", "user:\xff", "user:" + strings.Repeat("x", 1<<20)}
		for i, key := range keys {
			a := s.account(key)
			a.Plan, a.Model = "-"+key, "+"+key
			r.post(a, int64(100+i))
		}
		r.flush()
		for i, key := range keys {
			r.shows("key="+url.QueryEscape(key), "used", fmt.Sprint(100+i))
			expect(s.T, "the stored key", r.storedKey("quota", "month", r.spell("quota", "month", key)), claim.StoredKey("quota", "month", key, nil))
		}
		expect(s.T, "the rows, a page for each", len(r.rows("limit=1&by=plan,model")), len(keys))
		r.has("{events}", 2*len(keys))

		var out bytes.Buffer
		q := must(ParseQuery(url.Values{"by": {"plan,model"}}))
		s.check(NewCSV(&out, q).Write(r.rows("by=plan,model&key=%3D1%2B1"), true))
		expect(s.T, "the CSV", out.String(), "rule,key,plan,model,requests,used,credit_used,granted,overage,input_tokens,output_tokens,cache_read_tokens,cache_write_tokens,final,unit\n"+
			"quota,'=1+1,'-=1+1,'+=1+1,1,103,0,0,0,0,0,0,0,false,\n")
	})
}

func TestAHashThatTheStoreSealsIsSealedInTheLedger(t *testing.T) {
	r := newSite(t, newFile(t)).replica()
	r.Secret = claim.Secret("a secret of thirty-two bytes or more")
	key := "header:sha256-" + strings.Repeat("ab", 32)
	r.use(key, 3)
	spelled := r.rows("key=" + key)[0].Key
	expect(t, "the key has the hash", strings.Contains(spelled, "abab"), false)
	expect(t, "the stored key", r.storedKey("quota", "month", spelled), claim.StoredKey("quota", "month", key, r.Secret))
}

func TestOneKeyCausesFewRowsAndNoOverflow(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		const requests = 12_000
		replicas, a := []replica{s.replica(), s.replica()}, s.account("api_key:rude")
		for i := range requests {
			a.Model = fmt.Sprint("model-", i)
			r := replicas[i%2]
			if r.post(a, 1e15); r.Backlog() > 5*maxModels {
				s.Fatalf("one key has %d rows in memory", r.Backlog())
			}
			if i%1000 > 997 {
				r.flush()
			}
		}
		replicas[0].has("{days}", maxModels+1)
		replicas[0].shows("by=day", "requests", fmt.Sprint(requests))
		replicas[0].shows("", "used", fmt.Sprint(maxSum))
	})
}

func TestReplicasThatWriteTheSameRowsLoseNothingAndNotifyOnce(t *testing.T) {
	testserver.Long(t)
	onEachDatabase(t, func(s *site) {
		const replicas, rounds, keys = 4, 20, 50
		var writing sync.WaitGroup
		prepared := make(chan struct{})
		for i := range replicas {
			r := s.replica()
			expect(s.T, "preparing", r.Prepare(s.Context()), nil)
			writing.Go(func() {
				<-prepared
				for range rounds {
					for key := range keys {
						a := s.account(fmt.Sprint("user:", key))
						a.Model = fmt.Sprint(i)
						r.post(a, 1)
					}
					// SQLite keeps no queue of writers, so one may time out. A replica then writes again.
					err := r.Flush(s.Context())
					for err != nil && strings.Contains(err.Error(), "SQLITE_BUSY") {
						err = r.Flush(s.Context())
					}
					expect(s.T, "the write's error", err, nil)
				}
			})
		}
		close(prepared)
		writing.Wait()
		r := s.replica()
		expect(s.T, "the totals", fmt.Sprint(r.selects("SELECT DISTINCT used FROM {periods}")), "[80]")
		r.has("{events}", keys)
	})
}

func TestABatchWhoseCommitIsNotHeardCountsOnce(t *testing.T) {
	t.Parallel()
	link := testserver.PostgresProxy(t, testserver.Postgres(t))
	r := newSite(t, link.URL).replica()
	r.use("user:a", 1)
	loseCommit := func(cost int64) {
		link.SetCutter(func(_, reply []byte) (int, bool) { return 0, bytes.Contains(reply, []byte("COMMIT\x00")) })
		r.post(r.account("user:a"), cost)
		expect(t, "the write fails", r.Flush(t.Context()) != nil, true)
		link.SetCutter(func(_, _ []byte) (int, bool) { return 0, false })
	}
	loseCommit(10)
	expect(t, "the backlog", r.Backlog(), 1)
	r.use("user:a", 100)
	r.shows("", "requests used", "3 111")

	loseCommit(1000)
	r.post(r.account("user:a"), 10_000)
	link.Unplug()
	r.check(r.Close(t.Context()))
	link.Plug(t)
	r = r.replica()
	expect(t, "the import", must(r.Import(t.Context(), &r.unsent)), Imported{Added: 1, Known: 1})
	r.shows("", "requests used", "5 11111")
}

// unreachable returns what a replica logs whose database never answers.
func unreachable(t *testing.T, keys int) (log string) {
	r := newSite(t, "postgres://sluice@"+testserver.FreeAddr(t)+"/none").replica()
	for key := range keys {
		r.post(r.account(fmt.Sprint("user:", key)), 90)
	}
	r.check(r.logOverflow())
	expect(t, "the backlog is within its bound", r.Backlog() <= MaxBacklog, true)
	r.check(r.Close(t.Context()))
	expect(t, "the rows that were logged", r.Logged.Load(), int64(keys))
	return r.unsent.String()
}

func TestUsageThatHasNoRoomIsLogged(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	expect(t, "the rows in the log", strings.Count(unreachable(t, MaxBacklog+500), `"used":90`), MaxBacklog+500)
}

func TestALogImportsOnceHoweverItWasSaved(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		log, r := unreachable(s.T, 50), s.replica()
		lines := strings.SplitAfter(log, "\n")
		counts, err := r.Import(s.Context(), strings.NewReader(lines[0][:200]+"\n"+lines[2]))
		expect(s.T, "a damaged log", fmt.Sprint(counts, strings.HasPrefix(err.Error(), "line 1 is cut short")), "{1 0} true")
		expect(s.T, "the whole log", must(r.Import(s.Context(), strings.NewReader(log))), Imported{Added: 2, Known: 1})
		for name, saved := range map[string]string{
			"CRLF and a BOM": "\ufeff" + strings.ReplaceAll(log, "\n", "\r\n\r\n"),
			"with prefixes":  "level=INFO msg=listening\n" + strings.ReplaceAll(log, `{"sluice_usage"`, `2027-01-20T10:00:00Z stderr F {"sluice_usage"`),
			"UTF-16":         must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)),
		} {
			expect(s.T, name, must(r.Import(s.Context(), strings.NewReader(saved))), Imported{Known: 3})
		}
		for saved, want := range map[string]string{
			fmt.Sprintf(`{"log":%q}`, lines[0]): "within quotes", strings.Replace(log, `"sluice_usage":2`, `"sluice_usage":3`, 1): "later release",
			strings.Replace(log, `"used"`, `"usde"`, 1): "unknown", strings.ReplaceAll(log, `":`, `": `)[1:]: "rewritten",
		} {
			if _, err := r.Import(s.Context(), strings.NewReader(saved)); err == nil || !strings.Contains(err.Error(), want) {
				s.Errorf("%.60s gives %v, want %q", saved, err, want)
			}
		}
		expect(s.T, "the totals", fmt.Sprint(r.selects("SELECT DISTINCT used FROM {periods}")), "[90]")
		r.has("{events}", 50)
	})
}

func TestOldRowsAreDeletedAfterKeep(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r := s.replica()
		for key := range 2 * prunedAtOnce {
			r.post(s.account(fmt.Sprint("user:", key)), 1)
		}
		another := s.account("user:1")
		another.Rule = "of another service"
		r.post(another, 1)
		r.Post(s.account("user:1"), &engine.Sums{engine.SumCreditGiven: 5, engine.SumStoredCredit: 5})
		s.at("2027-02-20T10:00:00Z")
		r.use("user:1", 2)
		tidy := func() {
			s.check(r.closePeriods(s.Context()))
			s.check(r.prune(s.Context()))
			s.check(r.prune(s.Context()))
		}

		s.at("2027-02-01T00:00:00Z")
		s.clock.Advance(400 * durations.Day)
		tidy()
		r.has("{days}", 2*prunedAtOnce+2)
		s.clock.Advance(4 * durations.Day)
		tidy()
		r.shows("by=day", "rule day", "of another service 2027-01-20", "quota 2027-02-20")
		r.has("{periods}", 2)
		r.has("{events}", 2)
		r.has("{quotas}", 1)
	})
}

func TestALedgerOfALaterReleaseIsLeftAlone(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		s.check(s.replica().write(s.Context(), func(s session) error { return s.query(nil, "UPDATE {version} SET version = version + 1") }))
		expect(s.T, "the error", fmt.Sprint(s.replica().Prepare(s.Context())), "the ledger is from a later release")
	})
}

func TestARoleThatMayCreateNothingUsesThePrintedSchemaThroughPgBouncer(t *testing.T) {
	t.Parallel()
	pg := testserver.Postgres(t)
	s := newSite(t, testserver.PgBouncer(t, pg).URL)
	s.where.Table = `billing.Api "usage"`
	r := s.replica()
	expect(t, "the advice", strings.Contains(fmt.Sprint(r.Prepare(t.Context())), "sluice usage schema"), true)
	must(r.writers.ExecContext(t.Context(), "CREATE SCHEMA billing;"+must(Schema(s.where.Table))))
	r.use("user:a", 80)
	r.use("user:a", 1)
	r.shows("by=day", "used", "81")
}

func TestACopyHasEveryTableAndCanBeRunAgain(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r, backup := s.replica(), newSite(s.T, newFile(s.T))
		copyAll := func(from, to *site) int { return must(Copy(context.Background(), from.where, to.where)) }
		r.Post(s.account("user:a"), &engine.Sums{engine.SumStoredCredit: 5})
		r.use("user:a", 85)
		must(r.Restore(s.Context(), s.newStore("eu")))
		expect(s.T, "the rows", copyAll(s, backup), len(copied)+1)
		r.use("user:a", 1)
		copyAll(backup, s)
		r.shows("", "used", "86")
		copyAll(s, backup)
		for _, query := range []string{"by=period", "by=day,period,plan"} {
			backup.replica().shows(query, "plan period_start period_end used included", "pro 2027-01-01T00:00:00Z 2027-02-01T00:00:00Z 86 100")
		}
	})
}

func TestADayIsOneOfTheCustomersZone(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r, berlin := s.replica(), must(calendar.Account{Start: "2026-12-31", Zone: "Europe/Berlin"}.Apply(months))
		for first, hours := range map[string]int{"2027-03-26T23:00:00Z": 24 + 23 + 24, "2027-10-29T22:00:00Z": 24 + 25 + 24} {
			s.at(first)
			for range hours {
				a := s.account("user:a")
				p := berlin.PeriodAt(a.At)
				a.Calendar, a.Start, a.End = berlin, p.Start, p.End
				r.post(a, 1)
				s.clock.Advance(time.Hour)
			}
		}
		r.flush()
		r.shows("by=day", "day used", "2027-03-27 24", "2027-03-28 23", "2027-03-29 24", "2027-10-30 24", "2027-10-31 25", "2027-11-01 24")
		r.shows("to=2027-10-31", "period_start period_end used",
			"2027-02-28T00:00:00+01:00 2027-03-31T00:00:00+02:00 71", "2027-09-30T00:00:00+02:00 2027-10-31T00:00:00+02:00 24")
		r.shows("from=2027-10-31", "period_start period_end used", "2027-10-31T00:00:00+02:00 2027-11-30T00:00:00+01:00 49")
	})
}

func TestLargeBatchesAreFoldedOnceEvenIfTheirReplicaIsKilled(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		const keys, batches = directRows + 1, foldedAtOnce + 1
		killed, other := s.replica(), s.replica()
		for range batches {
			for key := range keys {
				killed.post(s.account(fmt.Sprint("user:", key)), 7)
			}
			s.check(killed.Flush(s.Context()))
		}
		other.flush()
		other.has("{journal}", batches)
		s.clock.Advance(orphanedAfter)
		other.flush()
		killed.flush()
		other.shows("key=user:0&by=period,day", "plan period_start day requests used included", "pro 2027-01-01T00:00:00Z 2027-01-20 13 91 100")
		other.has("{events}", keys)
	})
}

func TestACopyThatWouldLackAKilledReplicasUsageFails(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		s.at("2026-01-20T10:00:00Z")
		killed, backup := s.replica(), newSite(s.T, newFile(s.T))
		for key := range directRows + 1 {
			killed.post(s.account(fmt.Sprint("user:", key)), 7)
		}
		s.check(killed.Flush(s.Context()))
		_, err := Copy(s.Context(), s.where, backup.where)
		expect(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "start and stop a gateway"), true)
		s.clock.Advance(orphanedAfter)
		s.replica().flush()
		must(Copy(s.Context(), s.where, backup.where))
		backup.replica().shows("key=user:0", "used", "7")
	})
}

func TestASmallBatchDoesNotPassAResetInTheJournal(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r := s.replica()
		r.use("user:0", 70)
		for key := range directRows + 1 {
			r.Post(s.account(fmt.Sprint("user:", key)), &engine.Sums{engine.SumResets: 1, engine.SumCounted: -70})
		}
		s.check(r.Flush(s.Context()))
		r.use("user:0", 20)
		r.shows("key=user:0", "used", "90")
		r.has("{events}", 0)
	})
}

func TestARepairUndoesNoRefundThatIsYetToBeWritten(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r, store := s.replica(), &stores.Store{Store: must(sluice.NewMemoryStore(sluice.StoreConfig{Clock: s.clock.Now}))}
		defer store.Store.Close(s.Context())
		s.check(store.Attach(filepath.Join(s.TempDir(), "sluice.db"), r.Logger))
		r.use("user:refunded", 100)
		r.use("user:lost", 30)
		r.post(s.account("user:refunded"), -100)
		expect(s.T, "the repair", must(r.Repair(s.Context(), store, func(time.Duration) { r.flush() })).Changed, 1)
		limiter := must(sluice.NewLimiter(sluice.Config{Name: "quota", Policy: must(sluice.ParsePolicy("100/month")), Store: store.Store}))
		for key, want := range map[string]int64{"user:refunded": 100, "user:lost": 70} {
			expect(s.T, key, must(limiter.Peek(s.Context(), key, 0)).Remaining(), want)
		}
	})
}

func TestAJournalThatCannotBeFoldedShowsAsFailing(t *testing.T) {
	s := newSite(t, newFile(t))
	r := s.replica()
	s.check(r.write(s.Context(), func(s session) error {
		return s.query(nil, "INSERT INTO {journal} VALUES ('killed', 1, '2026-01-01T00:00:00Z', x'ff')")
	}))
	expect(t, "whether it fails", r.foldOwn(s.Context()) != nil && r.Failing(), true)
}

func TestADamagedBatchHoldsUpNoOther(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		r := s.replica()
		for range 3 {
			for key := range directRows + 1 {
				r.post(s.account(fmt.Sprint("user:", key)), 7)
			}
			s.check(r.Flush(s.Context()))
		}
		change := func(statement string) {
			s.check(r.write(s.Context(), func(s session) error { return s.query(nil, statement) }))
		}
		change("UPDATE {journal} SET batch = substr(batch, 1, length(batch) - 1) WHERE sequence = 2")
		for range 2 {
			err := fmt.Sprint(r.foldOwn(s.Context()))
			expect(s.T, err, strings.HasSuffix(err, r.writer+" and the sequence 2") && r.Failing(), true)
			r.shows("key=user:0", "used", "14")
			r.has("{journal}", 1)
		}
		store := must(stores.Open(stores.Config{URL: "file:" + filepath.Join(s.TempDir(), "empty.db")}, r.Logger))
		defer store.Close(s.Context())
		restored, err := r.Restore(s.Context(), store)
		expect(s.T, "the restored quotas", fmt.Sprint(restored.Changed, err), fmt.Sprint(directRows+1, nil))

		change("DELETE FROM {journal}")
		r.flush()
		expect(s.T, "whether it still fails", r.Failing(), false)
	})
}

func TestADamagedBatchIsAnError(t *testing.T) {
	packed := pack([]entry{{place: place{Key: "user:a", Rule: "quota", End: 1 << 40}, Sums: sums{1, -5}}})
	for size := 2; size < len(packed); size++ {
		expect(t, fmt.Sprint("the fault at ", size), unpack(packed[:size], func(*entry) {}) != nil, true)
	}
}

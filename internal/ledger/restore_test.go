package ledger

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fleet"
)

func (s *site) newStore(address string) *stores.Store {
	store := &stores.Store{Address: address, Store: must(sluice.NewMemoryStore(sluice.StoreConfig{Clock: s.clock.Now}))}
	s.Cleanup(func() { store.Store.Close(s.Context()) })
	s.check(store.Attach(filepath.Join(s.TempDir(), "sluice.db"), slog.New(slog.DiscardHandler)))
	return store
}

// region is a replica and its store.
type region struct {
	replica
	at *stores.Store
}

// start starts a replica on an empty store.
func (s *site) start(address string) region {
	r := region{s.replica(), s.newStore(address)}
	must(r.Restore(s.Context(), r.at))
	return r
}

func (s *site) run(d time.Duration, running ...region) {
	s.clock.Advance(d)
	for _, r := range running {
		expect(s.T, "whether it is behind", must(r.Follow(s.Context(), r.at)), false)
	}
}

// expectUsed reads the file, since a limiter would keep the record in memory.
func (r region) expectUsed(what string, want int64) {
	r.Helper()
	copied := r.newStore("")
	value := must(fleet.Read(r.Context(), fleet.RecordsOf(r.at.Store), "quota@month:user:a"))
	r.check(copied.UpdateEach(r.Context(), []string{"quota@month:user:a"}, func(_ int, record *sluice.Record) {
		record.Value, record.TTL, record.Changed = value, time.Hour, value != nil
	}))
	expect(r.T, what, 100-must(limiterOn(copied).Peek(r.Context(), "user:a", 0)).Remaining(), want)
}

func limiterOn(store *stores.Store) *sluice.Limiter {
	return must(sluice.NewLimiter(sluice.Config{Name: "quota", Policy: sluice.MustParsePolicy("100/month"), Store: store.Store}))
}

func TestARegionIsRestoredToWhatItsOwnStoreHad(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		eu, us := s.start("eu"), s.start("us")
		eu.use("user:a", 60)
		us.use("user:a", 10)
		s.run(2*time.Hour, eu, us)
		s.run(durations.Day, eu)
		us = s.start("us")
		us.expectUsed("after a loss while it was stopped", 10)

		us.AllRegions = true
		must(us.Restore(s.Context(), us.at))
		us.expectUsed("once the customer has moved", 70)
		eu.use("user:a", 5)
		s.start("us").expectUsed("after another loss", 70)
		s.start("eu").expectUsed("in the other region", 65)
	})
}

func TestRegionsWhoseStoresHaveOneAddressAreKeptApartWhileTheyRun(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		eu, us := s.start("redis"), s.start("redis")
		eu.use("user:a", 60)
		us.use("user:a", 10)
		s.run(2*time.Hour, eu, us)
		us.at = s.newStore("redis")
		must(us.Restore(s.Context(), us.at))
		us.expectUsed("after a loss", 10)
		s.start("redis").expectUsed("in a store that could be either's", 70)
	})
}

func TestAStoreThatReplacesAnotherGetsAllItsCounts(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		first := s.start("blue")
		first.use("user:a", 10)
		s.run(2*time.Hour, first)
		second := s.start("green")
		second.expectUsed("after the move", 10)
		first.use("user:a", 1)
		s.run(5*time.Minute, first, second)
		second.use("user:a", 20)
		s.run(2*time.Hour, second)

		back := region{s.replica(), first.at}
		expect(s.T, "whether the first is behind", must(back.Follow(s.Context(), back.at)), true)
		must(back.Restore(s.Context(), back.at))
		back.expectUsed("after moving back", 31)
		back.use("user:a", 2)
		s.run(2*time.Hour, back)
		s.start("green").expectUsed("after moving again", 33)
	})
}

func TestARefundThatARecordHasMissedKeepsWhatTheLedgerNeverHad(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		unknown := s.start("old")
		unknown.use("user:a", 40)
		must(unknown.Restore(s.Context(), unknown.at))

		s.where.URL = newFile(s.T)
		r := region{s.replica(), unknown.at}
		s.clock.Advance(time.Minute)
		now := s.clock.Now().UnixMicro()
		r.Post(s.account("user:a"), &engine.Sums{engine.SumStoredIncluded: -5, engine.SumLowered: 5, engine.SumChangedAt: now, engine.SumLoweredAt: now})
		r.flush()
		for pass := range 2 {
			must(r.Restore(s.Context(), r.at))
			r.expectUsed(fmt.Sprint("after pass ", pass), 35)
		}
	})
}

func TestARestoreKeepsCreditThatIsOlderThanTheLedger(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		unknown := s.start("redis")
		for _, key := range []string{"user:a", "user:refunded"} {
			unknown.Post(s.account(key), &engine.Sums{engine.SumStoredIncluded: 100, engine.SumStoredCreditUsed: 10, engine.SumStoredCredit: 690})
		}
		unknown.flush()
		must(unknown.Restore(s.Context(), unknown.at))

		// Another ledger has seen 310 of the 1,000 go, of which 10 since the store was last known to be whole.
		s.where.URL = newFile(s.T)
		r := region{s.replica(), unknown.at}
		for _, spend := range []struct {
			at   string
			cost int64
		}{{"2026-12-20T10:00:00Z", 300}, {"2027-01-20T10:00:01Z", 10}} {
			s.at(spend.at)
			now := s.clock.Now().UnixMicro()
			for _, key := range []string{"user:a", "user:refunded"} {
				r.Post(s.account(key), &engine.Sums{
					engine.SumStoredIncluded: 100, engine.SumStoredCreditUsed: spend.cost, engine.SumStoredCredit: -spend.cost, engine.SumCreditLowered: spend.cost, engine.SumChangedAt: now,
				})
			}
		}
		now := s.clock.Now().UnixMicro()
		r.Post(s.account("user:refunded"), &engine.Sums{engine.SumStoredIncluded: -1, engine.SumLowered: 1, engine.SumChangedAt: now, engine.SumLoweredAt: now})
		r.flush()
		must(r.Restore(s.Context(), r.at))
		for key, want := range map[string]int64{"user:a": 690, "user:refunded": 691} {
			expect(s.T, "what remains for "+key, must(limiterOn(r.at).Peek(s.Context(), key, 0)).Remaining(), want)
		}
	})
}

func TestStoresThatFollowEachOtherLeaveNoCopiesOfTheirCounts(t *testing.T) {
	onEachDatabase(t, func(s *site) {
		var all []region
		for range 5 {
			r := s.start("a container's file")
			r.use("user:a", 1)
			s.run(2*durations.Day, r)
			all = append(all, r)
		}
		// Each has its own row, and only the last two have those of the earlier ones.
		all[0].has("{quotas}", 5+3+4)
		back := region{s.replica(), all[1].at}
		must(back.Restore(s.Context(), back.at))
		back.expectUsed("in one that is used again", 5)
	})
}

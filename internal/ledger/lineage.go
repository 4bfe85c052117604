package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/fleet"
)

// Several stores can use one ledger. If they follow each other, as after a move, each must get the counts of all.
// If they run side by side, as regions do, each must get only its own. So the ledger keeps their counts apart,
// and notes when each store was in use.

// longestMove is how long two stores can both be in use, and one still be taken to have replaced the other.
const longestMove = time.Hour

// retiredAfter is how long a store that has been replaced keeps the counts that it has inherited.
const retiredAfter = 24 * time.Hour

// lifetime is a store's row. Its times are Unix microseconds.
type lifetime struct {
	address    string
	born, seen int64
}

// ranBeside is false for two stores of which one has outlived the other by more than the time that they shared.
func (a lifetime) ranBeside(b lifetime) bool {
	shared := min(a.seen, b.seen) + fleet.PublishInterval.Microseconds() - max(a.born, b.born)
	return shared > min(max(a.seen-b.seen, b.seen-a.seen), longestMove.Microseconds())
}

// lifetimes are by the stores' ids.
type lifetimes map[int64]lifetime

// hasOther reports whether a store is known, and any other one meets a condition.
func (all lifetimes) hasOther(id int64, meets func(own, other lifetime) bool) bool {
	own, known := all[id]
	for otherID, other := range all {
		if known && otherID != id && meets(own, other) {
			return true
		}
	}
	return false
}

func (all lifetimes) isRegion(id int64) bool { return all.hasOther(id, lifetime.ranBeside) }

// regionAt returns the id of the one region that has its store at an address, or else 0.
func (all lifetimes) regionAt(address string) (id int64) {
	for candidate, found := range all {
		if found.address == address && (id == 0 || found.born > all[id].born) {
			id = candidate
		}
	}
	if !all.isRegion(id) || all.hasOther(id, func(own, other lifetime) bool { return other.address == address && own.ranBeside(other) }) {
		return 0
	}
	return id
}

// retired returns the other stores that are no regions, and have not been in use since some time.
func (all lifetimes) retired(own, since int64) (ids [][]string) {
	for id, found := range all {
		if id != own && found.seen < since && !all.isRegion(id) {
			ids = append(ids, []string{strconv.FormatInt(id, 10)})
		}
	}
	return ids
}

// standing is how a store compares with the ledger.
type standing struct {
	fleet.Lineage
	// seen is the latest Written that the ledger has.
	seen int64
	// alone says that the counts of every store are its own, and replaced that another has been in use since it last was.
	alone, replaced bool
	all             lifetimes
}

func (s *standing) isBehind() bool {
	return s.seen == 0 || s.Written < s.seen || s.Copied != nil || s.replaced
}

// since returns the time after which the store may lack the changes of a record that it has.
func (s *standing) since() int64 {
	if s.Written == 0 || !s.isBehind() {
		return math.MaxInt64
	}
	return s.Written
}

// compare gives a store its id, if it has none.
func (l *Ledger) compare(ctx context.Context, store *stores.Store) (s standing, _ error) {
	records := fleet.RecordsOf(store.Store)
	if l.store.Load() == 0 {
		// Usage needs the id even while the database is down.
		found, _ := fleet.EditLineage(ctx, records, l.ownTable, func(*fleet.Lineage) {})
		l.store.Store(found.ID)
	}
	// The ledger is read first, so that a store that has lost nothing is never behind it.
	all := lifetimes{}
	err := l.read(ctx, func(rows *sql.Rows) error {
		var id int64
		var found lifetime
		err := rows.Scan(&id, &found.address, &found.born, &found.seen)
		all[id] = found
		return err
	}, "SELECT id, address, born, seen FROM {stores}")
	if err != nil {
		return s, err
	}
	remembered := l.store.Load()
	s.Lineage, err = fleet.EditLineage(ctx, records, l.ownTable, func(found *fleet.Lineage) {
		if found.ID = cmp.Or(found.ID, remembered, all.regionAt(store.Address), 1+rand.Int64N(maxSum)); found.ID != remembered {
			found.Owe(remembered)
		}
	})
	if err != nil {
		return s, err
	}
	l.store.Store(s.ID)
	own, known := all[s.ID]
	if s.seen = own.seen; known && l.followed.Load() {
		// This replica has been using it, even if it has been down.
		own.seen = max(own.seen, l.Now().UnixMicro())
		all[s.ID] = own
	}
	s.all = all
	s.alone = !all.isRegion(s.ID) && !slices.ContainsFunc(s.Copied, all.isRegion)
	s.replaced = s.alone && !l.followed.Load() && all.hasOther(s.ID, func(own, other lifetime) bool { return other.seen > own.seen })
	return s, nil
}

// Follow notes that a store is in use. It reports true instead if the store lacks counts, which Restore then gives it.
func (l *Ledger) Follow(ctx context.Context, store *stores.Store) (behind bool, _ error) {
	s, err := l.compare(ctx, store)
	if err != nil || s.isBehind() {
		return err == nil, err
	}
	return false, l.confirm(ctx, store, &s)
}

// confirm notes that a store has all its counts, unless its lineage has changed meanwhile.
func (l *Ledger) confirm(ctx context.Context, store *stores.Store, s *standing) error {
	next := fleet.Lineage{ID: s.ID, Written: max(l.Now().UnixMicro(), s.Written+1, s.seen+1)}
	left, err := fleet.EditLineage(ctx, fleet.RecordsOf(store.Store), l.ownTable, func(found *fleet.Lineage) {
		if found.Equal(s.Lineage) {
			*found = next
		}
	})
	if l.followed.CompareAndSwap(false, err == nil); err != nil || !left.Equal(next) {
		return err
	}
	// A store that is used again must not seem to have run beside the one that had replaced it.
	born := map[bool]string{false: "t.born", true: "excluded.born"}[s.replaced]
	return l.write(ctx, func(db session) error {
		return db.query(nil, `INSERT INTO {stores} AS t (id, address, born, seen) VALUES ($1, $2, $3, $3)
			ON CONFLICT (id) DO UPDATE SET address = excluded.address, seen = {greatest}(t.seen, excluded.seen), born = `+born, s.ID, store.Address, next.Written)
	})
}

// inherit gives a store the counts that other stores have. It keeps them by their origin, so none counts twice.
func (l *Ledger) inherit(ctx context.Context, s *standing) error {
	sources := []string{"store = origin"}
	if !s.alone && !l.AllRegions {
		sources = nil
		for _, id := range s.Copied {
			sources = append(sources, fmt.Sprint("store = ", id))
		}
	}
	for _, source := range sources {
		statement := fmt.Sprintf(`INSERT INTO {quotas} AS t (%s) SELECT key, rule, unit, period_start, period_end, %d, origin, %s FROM {quotas}
			WHERE %s AND store <> %[2]d AND origin NOT IN (0, %[2]d) AND (period_end > $1 OR %[5]s) ORDER BY key, rule, unit, period_start, period_end, origin
			ON CONFLICT (%s) %s AND (%s) <> (%s)`,
			names(quotas.all()), s.ID, names(quotas.columns), source, isCredit, names(quotas.key), quotas.replacing(),
			qualified("t", quotas.columns), qualified("excluded", quotas.columns))
		if err := l.writeWithin(ctx, foldPatience, func(db session) error { return db.query(nil, statement, momentOf(l.Now())) }); err != nil {
			return err
		}
	}
	return nil
}

// disinherit deletes what retired stores have inherited, or a gateway that gets a new file at each start would keep
// a copy of every count for each of them. A store that is used again inherits again.
func (l *Ledger) disinherit(ctx context.Context, s *standing) error {
	retired := s.all.retired(s.ID, l.Now().Add(-retiredAfter).UnixMicro())
	if retired == nil {
		return nil
	}
	return l.writeWithin(ctx, foldPatience, func(db session) error {
		return db.query(nil, "DELETE FROM {quotas} WHERE store <> origin AND store IN (SELECT CAST(value->>0 AS bigint) FROM {each}($1))", listOf(retired))
	})
}

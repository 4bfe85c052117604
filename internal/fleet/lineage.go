package fleet

import (
	"context"
	"slices"

	"github.com/sluice/sluice"
)

const lineageKey = keyPrefix + "lineage"

// Lineage tells a ledger whose counts a store has, and whether it lacks any.
type Lineage struct {
	// ID is the store's in the ledger. It is 0 until a replica has given it one.
	ID int64 `json:"id,omitempty"`
	// Written is the Unix microsecond up to which the store is known to have all its counts. The ledger has it too,
	// so a store that has gone back to a backup shows an earlier one.
	Written int64 `json:"written,omitempty"`
	// Copied has the other stores whose counts it is yet to be given.
	Copied []int64 `json:"copied,omitempty"`
}

// Equal reports whether two lineages are the same.
func (l *Lineage) Equal(other Lineage) bool {
	return l.ID == other.ID && l.Written == other.Written && slices.Equal(l.Copied, other.Copied)
}

// Owe adds some stores to Copied.
func (l *Lineage) Owe(ids ...int64) {
	for _, id := range ids {
		if id != 0 && !slices.Contains(l.Copied, id) {
			l.Copied = append(l.Copied, id)
		}
	}
}

// EditLineage returns a store's lineage as edit has left it. It may call edit several times. Services on one store
// can have ledgers of their own, so there is one for each table. That is empty for the default.
func EditLineage(ctx context.Context, records sluice.Backend, table string, edit func(*Lineage)) (after Lineage, _ error) {
	err := update(ctx, records, []string{lineageKey + table}, func(records []sluice.Record) error {
		before, err := decode[Lineage](records[0].Value)
		after = before
		if edit(&after); err == nil && !after.Equal(before) {
			write(&records[0], encode(after), longTTL)
		}
		return err
	})
	return after, err
}

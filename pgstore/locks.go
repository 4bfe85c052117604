package pgstore

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
)

// queueLockAll locks every key or fails. All replicas lock in one order, so
// none deadlock: rows by key, advisory locks by id.
func (tx *transaction) queueLockAll(batch *pgx.Batch) {
	if tx.locking == Row {
		batch.Queue(tx.sql.lockRows, tx.keys)
		return
	}
	ids := tx.lockIDs()
	slices.Sort(ids)
	batch.Queue(lockAdvisorySQL, ids)
}

// queueLockEach locks the keys that it can, in the same order as queueLockAll,
// and sets blocked to the indexes of the rest.
func (tx *transaction) queueLockEach(batch *pgx.Batch, blocked *[]int32) {
	order := make([]int32, len(tx.keys))
	for i := range order {
		order[i] = int32(i)
	}
	ids := []int64{}
	if tx.locking == Advisory {
		ids = tx.lockIDs()
		slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(ids[a], ids[b]) })
	}
	batch.Queue(lockEachInputSQL, tx.keys, ids, order)
	batch.Queue(tx.sql.lockEach)
	batch.Queue(lockEachOutputSQL).QueryRow(func(row pgx.Row) error { return row.Scan(blocked) })
}

func (tx *transaction) lockIDs() []int64 {
	ids := make([]int64, len(tx.keys))
	for i, key := range tx.keys {
		ids[i] = lockID(tx.table, key)
	}
	return ids
}

// lockID must never change, or two releases would not exclude each other. It
// leaves out the schema, which one replica may name and another not. With
// SHA-256, a client cannot pick a key that takes another application's lock.
func lockID(table tableName, key string) int64 {
	sum := sha256.Sum256([]byte(table.unqualified() + "\x00" + key))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

package ledger

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

// A busy replica updates the same rows every second, which costs the database more than the requests cost the gateway.
// So a large batch is first kept whole, as one row of a journal, and ten of them are folded into the tables together.
const (
	directRows   = 200
	foldEvery    = 10 * time.Second
	foldedAtOnce = 12
	foldPatience = time.Minute
	// orphanedAfter is when any replica folds another's batches, since that may have been killed.
	orphanedAfter = 3 * foldEvery
)

const sumsOfFormat7 = engine.SumStoredCredit + 1

var errUnreadable = errors.New("a batch in the journal is damaged, or is from a later release")

// fields returns where an entry has its texts and its numbers. The journal has them in this order, which is a stored
// format: each text as a varint of its length and then its bytes, and each number and sum as a varint.
// The Store follows the sums, if there are more than the sumsOfFormat7.
func (e *entry) fields() ([6]*string, [6]*int64) {
	return [...]*string{&e.Key, &e.Rule, &e.Plan, &e.Model, (*string)(&e.Unit), &e.Zone}, [...]*int64{&e.Start, &e.End, &e.Day, &e.FirstDay, &e.At, &e.Included}
}

func pack(entries []entry) []byte {
	packed := binary.AppendVarint(make([]byte, 0, 96*len(entries)), int64(len(sums{})))
	for i := range entries {
		texts, numbers := entries[i].fields()
		for _, text := range texts {
			packed = append(binary.AppendVarint(packed, int64(len(*text))), *text...)
		}
		for _, n := range numbers {
			packed = binary.AppendVarint(packed, *n)
		}
		for _, n := range &entries[i].Sums {
			packed = binary.AppendVarint(packed, n)
		}
		packed = binary.AppendVarint(packed, entries[i].Store)
	}
	return packed
}

// unpack begins with the number of sums, which a later release may raise.
func unpack(packed []byte, each func(*entry)) error {
	whole, at, sound := string(packed), 0, true
	next := func() int64 {
		n, size := binary.Varint(packed[at:])
		at, sound = at+max(size, 0), sound && size > 0
		return n
	}
	var e entry
	texts, numbers := e.fields()
	for count := next(); sound && at < len(packed); {
		for _, text := range texts {
			size := next()
			if sound = sound && size >= 0 && size <= int64(len(packed)-at); sound {
				*text, at = whole[at:at+int(size)], at+int(size)
			}
		}
		for _, n := range numbers {
			*n = next()
		}
		for i := range min(count, int64(len(e.Sums))) {
			e.Sums[i] = next()
		}
		if count > sumsOfFormat7 {
			e.Store = next()
		}
		if sound = sound && count <= int64(len(e.Sums)); sound {
			each(&e)
		}
	}
	if !sound {
		return errUnreadable
	}
	return nil
}

func (l *Ledger) keepWhole(s session, b *batch) error {
	return s.query(nil, "INSERT INTO {journal} (writer, sequence, written_at, batch) VALUES ($1, $2, $3, $4)", b.Writer, b.Sequence, momentOf(l.Now()), pack(b.Entries))
}

func (l *Ledger) foldOwn(ctx context.Context) error { return l.fold(ctx, l.Now().Add(-orphanedAfter)) }

func (l *Ledger) foldAll(ctx context.Context) error { return l.fold(ctx, l.Now().Add(time.Hour)) }

// fold moves this replica's batches into the tables, with any that were written before some time. It passes over a
// batch that it cannot read, which stays in the journal for a later release or for an operator.
func (l *Ledger) fold(ctx context.Context, before time.Time) (err error) {
	most := foldedAtOnce
	if l.foldFailed.Load() {
		// They may have been too many for one transaction.
		most = 1
	}
	var unreadable [][]string
	for folded := most; folded == most && err == nil; {
		err = l.writeWithin(ctx, foldPatience, func(s session) error {
			var all shard
			folded = 0
			err := s.query(func(rows *sql.Rows) error {
				var writer, sequence string
				var packed sql.RawBytes
				if err := rows.Scan(&writer, &sequence, &packed); err != nil {
					return err
				}
				folded++
				err := unpack(packed, all.merge)
				if err != nil {
					unreadable = append(unreadable, []string{writer, sequence})
				}
				return err
			}, fmt.Sprintf(`DELETE FROM {journal} WHERE (writer, sequence) IN
				(SELECT writer, sequence FROM {journal} WHERE (writer = $1 OR written_at <= $2)
					AND (writer, CAST(sequence AS text)) NOT IN (SELECT value->>0, value->>1 FROM {each}($3)) LIMIT %d {unlocked})
				RETURNING writer, sequence, batch`, most), l.writer, momentOf(before), listOf(unreadable))
			if err != nil || all.entries == nil {
				return err
			}
			return l.addToTables(s, all.entries)
		})
		if errors.Is(err, errUnreadable) {
			// The transaction was undone, so its other batches are still there.
			folded, err = most, nil
		}
	}
	l.foldFailed.Store(err != nil)
	l.hasUnreadable.Store(unreadable != nil)
	if err == nil && unreadable != nil {
		err = fmt.Errorf("%w, so its usage is not counted; upgrade, or delete the row with the writer %s and the sequence %s", errUnreadable, unreadable[0][0], unreadable[0][1])
	}
	return err
}

func (s *shard) merge(e *entry) {
	if i, found := s.index[e.place]; found {
		s.entries[i].take(e)
	} else {
		s.add(*e)
	}
}

package ledger

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/spool"
)

// While its database is down, a replica keeps its unsent batches in a file, as the lines that a log would have.
// The pending rows are there as the next batch. If the replica lives to write that one, the lines count nothing.

// lateAfter is how long a batch may be unconfirmed before it is spooled.
const lateAfter = 200 * time.Millisecond

// unsentBatches returns what the database may lack. The caller holds l.cutting.
func (l *Ledger) unsentBatches() (all []*batch) {
	if l.unconfirmed != nil {
		all = append(all, l.unconfirmed)
	}
	return append(all, &batch{l.writer, l.sequence + 1, l.pending.copy()})
}

func linesOf(batches []*batch) []byte {
	var lines bytes.Buffer
	for _, b := range batches {
		_, _ = b.writeTo(&lines) // a buffer takes all
	}
	return lines.Bytes()
}

func (l *Ledger) unsentLines() []byte { return linesOf(l.unsentBatches()) }

func (l *Ledger) spoolIfLate(context.Context) error {
	l.cutting.Lock()
	defer l.cutting.Unlock()
	if l.unconfirmed == nil || time.Since(l.cutAt) < lateAfter {
		return nil
	}
	return l.Spool.Refresh(l.unsentLines)
}

// respool brings a file up to date at once, if there is one. The caller holds l.cutting.
func (l *Ledger) respool() {
	if l.Spool.Exists() {
		_ = l.Spool.Save(l.unsentLines) // a failure removes the file, and spoolIfLate reports the next
	}
}

// adoptUsage adds what any process on the same spool has ended without writing.
func (l *Ledger) adoptUsage(ctx context.Context) error {
	return l.Spool.Adopt(func(lines []byte) error {
		_, err := l.Import(ctx, bytes.NewReader(lines))
		if errors.Is(err, errLeftOut) {
			return errors.Join(spool.ErrDamaged, err)
		}
		return err
	})
}

package sluice

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/remote"
)

// Backend is an atomic read-modify-write of opaque bytes, which is all that
// [NewStore] needs to make a shared store. Package storetest checks one.
//
// If a Backend also has the method Close(context.Context) error, [Store.Close]
// calls it last. If it has MaxKeysPerUpdate() int, a batch has at most that many
// keys, unless one call alone has more. That is for a store in which each key
// takes a round trip, so that a batch could outlast the Timeout.
type Backend interface {
	// Update reads the keys, calls fn with the store's time and one Record per
	// key in their order, and writes the records that fn marks Changed, all as
	// one atomic step. If fn returns an error, nothing is written.
	//
	// The keys are sorted, distinct, printable ASCII, and under 800 bytes. Update
	// may call fn again with fresh records after a lost compare-and-swap, but
	// never after a write that may have committed.
	//
	// Update should return when ctx ends. Callers do not wait for one that does
	// not, but while 64 of those hang the store counts as down.
	Update(ctx context.Context, keys []string, fn func(now time.Time, records []Record) error) error
}

// Record is one stored bucket, on its way through [Backend.Update].
type Record struct {
	_ [0]func()

	// Value is set by the Backend to the stored bytes, or left empty if there are
	// none. If Changed, it is to be stored or, if it is empty, deleted.
	Value []byte
	// Err is set by the Backend for a key that it could not read or lock. Only
	// the calls on that key fail, and the record is never Changed.
	Err error
	// Changed is set for a record that is to be written.
	Changed bool
	// TTL is, for a Changed value, how long it must be kept. Longer is harmless.
	TTL time.Duration
}

// adapter makes a Backend into what the core needs. It runs the arithmetic in Go, inside an update.
type adapter struct{ Backend }

func (e adapter) Edit(ctx context.Context, key string, change func([]byte) ([]byte, time.Duration)) error {
	return e.Update(ctx, []string{key}, func(_ time.Time, records []Record) error {
		r := &records[0]
		if value, ttl := change(r.Value); value != nil {
			r.Value, r.TTL, r.Changed = value, ttl, true
		}
		return r.Err
	})
}

func (e adapter) Close(ctx context.Context) error {
	if closer, ok := e.Backend.(interface{ Close(context.Context) error }); ok {
		return closer.Close(ctx)
	}
	return nil
}

func (e adapter) Driver() any { return e.Backend }

func (e adapter) MadeProgress() bool {
	reporter, ok := e.Backend.(remote.ProgressReporter)
	return ok && reporter.MadeProgress()
}

func (e adapter) LeastTimeout() time.Duration {
	if stretcher, ok := e.Backend.(remote.Stretcher); ok {
		return stretcher.LeastTimeout()
	}
	return 0
}

func (e adapter) TakesLargeBatches() bool {
	batcher, ok := e.Backend.(remote.LargeBatcher)
	return ok && batcher.TakesLargeBatches()
}

func (e adapter) MaxKeysPerUpdate() int {
	if bounder, ok := e.Backend.(remote.KeyBounder); ok {
		return bounder.MaxKeysPerUpdate()
	}
	return 0
}

func (e adapter) Execute(ctx context.Context, batch remote.Batch) error {
	ledger := remote.NewLedger(batch.Calls)
	if backend, ok := e.Backend.(remote.SideBySider); ok && backend.UpdatesFor(len(ledger.Keys)) > 1 {
		return remote.SideBySide(ledger.Split(backend.UpdatesFor(len(ledger.Keys))), func(calls []*remote.Call) error {
			return e.run(ctx, remote.NewLedger(calls), batch.Clock)
		})
	}
	return e.run(ctx, ledger, batch.Clock)
}

func (e adapter) run(ctx context.Context, ledger *remote.Ledger, clock func() time.Time) error {
	ran := false
	// Nothing is written until the ledger has run, so a failure before then is safe to retry. The ledger
	// sets Retriable again when it runs.
	for _, call := range ledger.Calls {
		call.Retriable = true
	}
	err := e.Update(ctx, ledger.Keys, func(now time.Time, records []Record) error {
		if len(records) != len(ledger.Keys) {
			return fmt.Errorf("backend gave %d records for %d keys", len(records), len(ledger.Keys))
		}
		if clock != nil {
			now = clock()
		}
		for i := range records {
			ledger.Rows[i] = remote.Row{Stored: records[i].Value, Err: records[i].Err}
		}
		ledger.Run(now.UnixMicro())
		for i := range records {
			records[i].setFrom(&ledger.Rows[i], meter.Instant{Micros: now.UnixMicro()})
		}
		ran = true
		return nil
	})
	if err == nil && !ran {
		return errors.New("backend returned without running the update")
	}
	return err
}

func (r *Record) setFrom(row *remote.Row, now meter.Instant) {
	r.Changed = row.Changed
	switch {
	case !row.Changed:
	case row.Bucket.Policy == nil:
		r.Value, r.TTL = nil, 0
	default:
		r.Value, r.TTL = row.Bucket.Encode(), core.Duration(row.Bucket.TTL(now))
	}
}

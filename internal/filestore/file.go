// Package filestore keeps what a memory store must not forget in an SQLite file.
//
// Decisions stay in memory. Each lasting record that they change waits in a journal, from which one goroutine
// writes it within a second. A record that is not in memory is read back when its key next comes, so memory
// may evict any of them.
package filestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/memory"
)

// File is an open store file. It is the core.Archive of a memory store, and the sluice.Backend of the records
// that are no buckets.
type File struct {
	database
	clock   *claim.Clock
	logger  *slog.Logger
	pacer   durations.LogPacer
	journal journal
	// filter has every key in the file.
	filter atomic.Pointer[filter]
	// writing orders the transactions, and guards sweep.
	writing sync.Mutex
	sweep   sweep
	errors  atomic.Int64
	// opened is nil once the path has been seen to lead elsewhere.
	opened os.FileInfo

	stop    chan struct{}
	stopped chan error
}

// Attach opens or creates a file, and puts it behind a memory store. Closing the store closes the file.
func Attach(store *sluice.Store, path string, logger *slog.Logger) (*File, error) {
	inner := (*core.Store)(store)
	f := &File{clock: inner.Clock(), logger: cmp.Or(logger, slog.Default()), stop: make(chan struct{}), stopped: make(chan error, 1)}
	if err := f.open(path); err != nil {
		return nil, err
	}
	if err := f.readKeys(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot read %s: %w", path, err), f.close())
	}
	if f.made {
		f.logger.Info("created the store's file, so every key starts afresh")
	}
	f.opened, _ = os.Stat(f.path) // it has just been read
	f.journal.start(inner.Memory().MaxKeys())
	go f.writeRegularly()
	inner.Memory().SetArchive(f)
	return f, nil
}

// IsNew reports whether Attach has created the file.
func (f *File) IsNew() bool { return f.made }

// Errors counts the reads and writes that have failed.
func (f *File) Errors() int64 { return f.errors.Load() }

// Failing reports whether the last write failed.
func (f *File) Failing() bool { return f.journal.failing.Load() }

// wall returns the time in Unix microseconds.
func (f *File) wall() int64 {
	now := f.clock.Now()
	return now.Micros + now.Skew
}

// Keep implements memory.Archive.
func (f *File) Keep(c claim.Claim, must bool) bool {
	var room [claim.MaxPlainKey]byte
	record := unwritten{now: c.Now}
	if c.Exists {
		record.bucket = c.Bucket
	}
	return f.journal.put(c.Profile.AppendStoredKey(room[:0], c.Key), &record, must)
}

// Recall implements memory.Archive.
func (f *File) Recall(c claim.Claim) (b meter.Bucket, err error) {
	var room [claim.MaxPlainKey]byte
	key := c.Profile.AppendStoredKey(room[:0], c.Key)
	if record, found := f.journal.get(key); found {
		return record.bucket, nil
	}
	if c.Is(meter.Pinned) && c.Op.Verb.Has(meter.Creates) && f.journal.isFull() {
		return b, memory.ErrFull
	}
	if !f.filter.Load().mayHave(key) {
		return b, nil
	}
	state, err := f.read(string(key))
	if err == nil && state != nil {
		if err = b.Decode(state, c.Profile.Policy); err == nil {
			b.Rescale(0, c.Now.Skew)
		}
	}
	if err != nil {
		if f.errors.Add(1); f.pacer.DueEvery(time.Minute) {
			f.logger.Error("cannot read a record from the store's file, so its key is refused", "error", err)
		}
	}
	return b, err
}

// read returns nil if the file has no such record.
func (f *File) read(key string) (state []byte, err error) {
	if err = f.get.QueryRow(key, f.wall()).Scan(&state); errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return state, err
}

// Update implements sluice.Backend. What it changes is in the file when it returns.
func (f *File) Update(_ context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	records, now := make([]sluice.Record, len(keys)), f.wall()
	for i, key := range keys {
		if f.filter.Load().mayHave([]byte(key)) {
			records[i].Value, records[i].Err = f.read(key)
		}
	}
	if err := fn(time.UnixMicro(now), records); err != nil {
		return err
	}
	var rows []row
	for i, r := range records {
		if r.Changed {
			rows = append(rows, row{keys[i], r.Value, now + r.TTL.Microseconds()})
		}
	}
	return f.write(rows)
}

// Close writes what is unwritten, and lets another process have the file. It waits for the disk even after
// ctx has ended, or a slow stop would lose records.
func (f *File) Close(context.Context) error {
	close(f.stop)
	err := <-f.stopped
	f.writing.Lock()
	defer f.writing.Unlock()
	return errors.Join(err, f.close())
}

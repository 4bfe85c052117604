package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	writeInterval      = 250 * time.Millisecond
	rowsPerTransaction = 16_384
)

// row is a record as the file holds it. One with no state is deleted.
type row struct {
	key     string
	state   []byte
	expires int64
}

func (f *File) writeRegularly() {
	ticker := time.NewTicker(writeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-f.journal.hurry:
		case <-f.stop:
			_, err := f.flush()
			if err != nil {
				err = fmt.Errorf("%d records were not written to the file: %w", f.journal.count.Load(), err)
			}
			f.stopped <- err
			return
		}
		f.checkPath()
		failed := f.Failing()
		written, err := f.flush()
		switch {
		case err != nil && !failed:
			f.logger.Error("cannot write the store's file; limits hold in memory, but a restart would lose what is unwritten", "error", err)
		case err == nil && failed:
			f.logger.Info("the store's file is written again")
		case err == nil:
			f.sweepSome(written)
		}
	}
}

// checkPath notices a file that was removed or replaced, which SQLite would go on writing unseen.
func (f *File) checkPath() {
	if found, err := os.Stat(f.path); f.opened != nil && (errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(found, f.opened)) {
		f.opened = nil
		f.errors.Add(1)
		f.logger.Error("the store's file has been removed or replaced; limits hold for now, but a restart will not find what is written from here on")
	}
}

// flush writes all that the journal has now, and returns how many records that was.
func (f *File) flush() (written int, err error) {
	f.journal.take()
	for err == nil {
		rows := f.journal.rows(rowsPerTransaction)
		if len(rows) == 0 {
			break
		}
		f.writing.Lock()
		err = f.write(rows)
		f.writing.Unlock()
		f.journal.conclude(rows, err == nil)
		written += len(rows)
	}
	return written, err
}

// write is one transaction. The caller holds f.writing.
func (f *File) write(rows []row) (err error) {
	if len(rows) == 0 {
		return nil
	}
	defer func() {
		if err != nil {
			f.errors.Add(1)
		}
	}()
	// In order, neighbours share the work of finding and writing their page.
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.key, b.key) })
	tx, err := f.writer.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after the commit
	put, err := tx.Prepare(`INSERT OR REPLACE INTO sluice_buckets VALUES (?, ?, ?)`)
	for i := 0; err == nil && i < len(rows); i++ {
		if r := &rows[i]; len(r.state) == 0 {
			_, err = tx.Exec(`DELETE FROM sluice_buckets WHERE key = ?`, r.key)
		} else {
			f.noteKey([]byte(r.key))
			_, err = put.Exec(r.key, r.state, r.expires)
		}
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

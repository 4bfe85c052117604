package filestore

import (
	"cmp"
	"database/sql"
	"hash/maphash"
	"sync/atomic"
	"time"
)

const (
	sweepInterval = time.Minute
	// A step of a sweep reads this many records, and twice those just written, so that expiry outruns growth.
	sweepPageRows = 2000
	// A filter has a word for every two keys, and room for a million keys more than the file has.
	keysPerWord = 2
	spareKeys   = 1 << 20
)

// filter tells, for nearly all the keys that the file lacks, that it lacks them. Without it each new key would
// cost a read, and so would every request under a rule that can ban.
type filter []atomic.Uint64

func newFilter(keys int) *filter { return new(make(filter, (keys+spareKeys)/keysPerWord)) }

// place returns a key's word, and its four bits there.
func (f filter) place(key []byte) (word *atomic.Uint64, bits uint64) {
	hash := maphash.Bytes(seed, key)
	for shift := 0; shift < 24; shift += 6 {
		bits |= 1 << (hash >> shift & 63)
	}
	return &f[hash>>24%uint64(len(f))], bits
}

func (f filter) add(key []byte) {
	word, bits := f.place(key)
	word.Or(bits)
}

func (f filter) mayHave(key []byte) bool {
	word, bits := f.place(key)
	return word.Load()&bits == bits
}

// sweep is a walk through the file, which deletes the expired records and makes a filter of the rest.
type sweep struct {
	// next is nil between walks.
	next  *filter
	after string
	// kept counts the records of this walk, or else of the last, which ended at some time.
	kept  int
	ended time.Time
}

func (f *File) noteKey(key []byte) {
	if f.filter.Load().add(key); f.sweep.next != nil {
		f.sweep.next.add(key)
	}
}

// readKeys makes the first filter.
func (f *File) readKeys() error {
	if err := f.reader.QueryRow(`SELECT count(*) FROM sluice_buckets`).Scan(&f.sweep.kept); err != nil {
		return err
	}
	first := newFilter(f.sweep.kept)
	f.filter.Store(first)
	f.sweep.ended = time.UnixMicro(f.wall())
	_, _, _, err := f.scanKeys("", -1, first)
	return err
}

// scanKeys adds the keys after some key to a filter, unless their records have expired. A limit of -1 is none.
func (f *File) scanKeys(after string, limit int, into *filter) (last string, kept, expired int, _ error) {
	rows, err := f.reader.Query(`SELECT key, expires_at > ? FROM sluice_buckets WHERE key > ? ORDER BY key LIMIT ?`, f.wall(), after, limit)
	if err != nil {
		return "", 0, 0, err
	}
	defer rows.Close()
	for rows.Next() {
		var key sql.RawBytes
		var live bool
		if err := rows.Scan(&key, &live); err != nil {
			return "", 0, 0, err
		}
		if live {
			into.add(key)
			kept++
		} else {
			expired++
		}
		if kept+expired == limit {
			last = string(key)
		}
	}
	return last, kept, expired, rows.Err()
}

// sweepSome takes the next step of a walk, if one is due. A step that fails is tried again.
func (f *File) sweepSome(written int) {
	f.writing.Lock()
	defer f.writing.Unlock()
	s, now := &f.sweep, time.UnixMicro(f.wall())
	if s.next == nil && now.Sub(s.ended).Abs() < sweepInterval {
		return
	} else if s.next == nil {
		*s = sweep{next: newFilter(s.kept)}
	}
	last, kept, expired, err := f.scanKeys(s.after, sweepPageRows+2*written, s.next)
	if err == nil && expired > 0 {
		// Every stored key is ASCII, and so comes before the last letter here.
		_, err = f.writer.Exec(`DELETE FROM sluice_buckets WHERE key > ? AND key <= ? AND expires_at <= ?`, s.after, cmp.Or(last, "ÿ"), now.UnixMicro())
	}
	if err != nil {
		f.errors.Add(1)
		return
	}
	if s.after, s.kept = last, s.kept+kept; last == "" {
		f.filter.Store(s.next)
		s.next, s.ended = nil, now
	}
}

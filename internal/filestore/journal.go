package filestore

import (
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/meter"
)

const (
	journalShards = 32
	// mostBehind is about what a disk takes in half a second. Callers wait for the writer while more records
	// are unwritten, so that a crash loses only the last second however hard the load.
	mostBehind = 32_768
	// longestHold is how long they wait, before the disk counts as stalled and they go on without it.
	longestHold = time.Second
)

var seed = maphash.MakeSeed()

// unwritten is a record's latest state, and the clock's reading at that time. A bucket that does not exist
// is to be deleted.
type unwritten struct {
	bucket meter.Bucket
	now    meter.Instant
}

// journal has the records that the file lacks, by stored key.
type journal struct {
	shards [journalShards]journalShard
	count  atomic.Int64
	// most bounds the records that wait for a disk which fails.
	most             int64
	failing, stalled atomic.Bool
	// hurry wakes the writer, and progress is closed when it has ended a transaction.
	hurry    chan struct{}
	progress atomic.Pointer[chan struct{}]
}

type journalShard struct {
	mu sync.Mutex
	// fresh is changed in place. The writer moves it to taken, which it alone changes.
	fresh, taken map[string]*unwritten
	_            [40]byte // one shard to a cache line
}

func (j *journal) start(maxKeys int64) {
	j.most, j.hurry = max(maxKeys, 2*mostBehind), make(chan struct{}, 1)
	j.progress.Store(new(make(chan struct{})))
	for i := range j.shards {
		j.shards[i].fresh, j.shards[i].taken = map[string]*unwritten{}, map[string]*unwritten{}
	}
}

func (j *journal) shardOf(key []byte) *journalShard {
	return &j.shards[maphash.Bytes(seed, key)%journalShards]
}

func (j *journal) isFull() bool { return j.count.Load() >= j.most }

// put notes a record's state. A full journal takes only those that it must: Recall admits no new quotas then.
func (j *journal) put(key []byte, record *unwritten, must bool) (taken bool) {
	if !must && j.isFull() {
		return false
	}
	sh := j.shardOf(key)
	sh.mu.Lock()
	place, found := sh.fresh[string(key)]
	if !found {
		place = &unwritten{}
		sh.fresh[string(key)] = place
	}
	*place = *record
	sh.mu.Unlock()
	if !found && j.count.Add(1) > mostBehind {
		j.awaitWriter()
	}
	return true
}

func (j *journal) awaitWriter() {
	progress := *j.progress.Load()
	if j.failing.Load() || j.stalled.Load() || j.count.Load() <= mostBehind {
		return
	}
	select {
	case j.hurry <- struct{}{}:
	default:
	}
	select {
	case <-progress:
	case <-time.After(longestHold):
		j.stalled.Store(true)
	}
}

func (j *journal) get(key []byte) (record unwritten, found bool) {
	sh := j.shardOf(key)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, records := range [...]map[string]*unwritten{sh.fresh, sh.taken} {
		if place := records[string(key)]; place != nil {
			return *place, true
		}
	}
	return record, false
}

// take hands the writer the fresh records, beside any that it has failed to write.
func (j *journal) take() {
	for i := range j.shards {
		sh := &j.shards[i]
		sh.mu.Lock()
		if len(sh.taken) == 0 {
			sh.fresh, sh.taken = make(map[string]*unwritten, len(sh.fresh)), sh.fresh
		} else {
			apart := len(sh.taken) + len(sh.fresh)
			maps.Copy(sh.taken, sh.fresh)
			clear(sh.fresh)
			j.count.Add(int64(len(sh.taken) - apart))
		}
		sh.mu.Unlock()
	}
}

// rows returns some of the records that the writer has taken, as the file holds them.
func (j *journal) rows(most int) (rows []row) {
	for i := range j.shards {
		for key, record := range j.shards[i].taken {
			if len(rows) == most {
				return rows
			}
			r, b := row{key: key}, record.bucket
			if b.Policy != nil {
				r.expires = record.now.Micros + record.now.Skew + b.TTL(record.now)
				b.Rescale(record.now.Skew, 0)
				r.state = b.Encode()
			}
			rows = append(rows, r)
		}
	}
	return rows
}

// conclude forgets some rows if they were written, and lets callers go on.
func (j *journal) conclude(rows []row, written bool) {
	for i := 0; written && i < len(rows); i++ {
		sh := j.shardOf([]byte(rows[i].key))
		sh.mu.Lock()
		delete(sh.taken, rows[i].key)
		sh.mu.Unlock()
		j.count.Add(-1)
	}
	j.failing.Store(!written)
	j.stalled.Store(false)
	close(*j.progress.Swap(new(make(chan struct{}))))
}

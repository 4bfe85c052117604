package fleet

import (
	"cmp"
	"container/list"
	"errors"
	"slices"
	"time"
)

// maxQueuedClients bounds each line of a clientQueue.
const maxQueuedClients = 16_384

var errQueueFull = errors.New("too many clients' terms are waiting for the store")

// clientJob is all the reads and writes of one client that have not been sent yet.
type clientJob struct {
	id, key string
	// wanted is the latest terms to write. It is nil if the job only reads.
	wanted *Terms
	// learnt is when a lookup gave them. retried is set if their first write has failed.
	learnt  time.Time
	retried bool
	line    *list.List
	place   *list.Element

	// done is closed once stored and err are final.
	done   chan struct{}
	stored *Terms
	err    error
}

// clientQueue has two lines, so that thousands of refreshes do not delay a caller who waits. Its zero
// value is ready to use.
type clientQueue struct {
	byID                map[string]*clientJob
	awaited, background list.List
}

// add returns the client's job, which may be one that was queued already.
func (q *clientQueue) add(id string, wanted *Terms, awaited bool) (*clientJob, error) {
	line := &q.background
	if awaited {
		line = &q.awaited
	}
	job, full := q.byID[id], line.Len() >= maxQueuedClients
	switch {
	case job == nil && full:
		return nil, errQueueFull
	case job == nil:
		if q.byID == nil {
			q.byID = map[string]*clientJob{}
		}
		job = &clientJob{id: id, key: termsKey(id), done: make(chan struct{})}
		q.byID[id], job.line, job.place = job, line, line.PushBack(job)
	case awaited && job.line != line && !full:
		job.line.Remove(job.place)
		job.line, job.place = line, line.PushBack(job)
	}
	job.wanted = cmp.Or(wanted, job.wanted)
	return job, nil
}

// take removes the next jobs, and sorts them by key as a Backend requires. The background line gets a
// quarter of the places if it needs them, so that a flood of reads cannot stop the writes.
func (q *clientQueue) take(most int) (jobs []*clientJob) {
	takeFrom := func(line *list.List, upTo int) {
		for len(jobs) < upTo && line.Len() > 0 {
			job, _ := line.Remove(line.Front()).(*clientJob)
			delete(q.byID, job.id)
			jobs = append(jobs, job)
		}
	}
	takeFrom(&q.background, most/4)
	takeFrom(&q.awaited, most)
	takeFrom(&q.background, most)
	slices.SortFunc(jobs, func(a, b *clientJob) int { return cmp.Compare(a.key, b.key) })
	return jobs
}

func (q *clientQueue) willWrite(id string) bool {
	job := q.byID[id]
	return job != nil && job.wanted != nil
}

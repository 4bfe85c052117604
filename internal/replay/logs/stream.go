package logs

import (
	"cmp"
	"container/heap"
	"io"
	"slices"
	"time"
)

const (
	// disorder is how long a request waits for earlier ones that are logged after it.
	disorder        = int64(5 * time.Minute / time.Microsecond)
	maxWaitingBytes = 256 << 20
	// lineBits is the room for a line's number beside its log's rank.
	lineBits = 40
)

// Input is a log, plain or gzip.
type Input struct {
	Name   string
	Reader io.Reader
}

// Stream merges logs by time. It always reads the one that is furthest behind,
// so logs of different days are not in memory together.
type Stream struct {
	// Faults is complete once Next has returned io.EOF.
	Faults Faults

	// sources are those that have not ended, by how far they have reached.
	sources []*source
	waiting queue
	// room is how many more bytes may wait.
	room int
	// now is the time of the last request that left in order.
	now int64
}

// Open starts to read logs. Entries keep the headers that are named, in canonical form.
func Open(inputs []Input, headers []string) (*Stream, error) {
	s := &Stream{room: maxWaitingBytes}
	for _, input := range inputs {
		src, err := openSource(input, headers, &s.Faults)
		if err != nil {
			return nil, err
		}
		if len(src.ahead) > 0 {
			s.sources = append(s.sources, src)
		}
	}
	// A second that rotation split goes on in the log that starts later.
	slices.SortStableFunc(s.sources, func(a, b *source) int { return cmp.Compare(a.ahead[0].At, b.ahead[0].At) })
	for i, src := range s.sources {
		src.rank = int64(i)
	}
	return s, nil
}

// Next returns the next request, or io.EOF.
func (s *Stream) Next() (*Entry, error) {
	for len(s.sources) > 0 && (len(s.waiting) == 0 || s.waiting[0].at >= s.sources[0].reached-disorder) {
		if s.room < 0 {
			s.Faults.Crowded = true
			break
		}
		src := s.sources[0]
		e, err := src.next()
		if err != nil {
			return nil, err
		}
		if e == nil {
			s.sources = slices.Delete(s.sources, 0, 1)
			continue
		}
		for i := 1; i < len(s.sources) && s.sources[i].reached < src.reached; i++ {
			s.sources[i-1], s.sources[i] = s.sources[i], src
		}
		if e.Late = e.At < s.now; e.Late {
			return e, nil
		}
		heap.Push(&s.waiting, waiter{at: e.At, place: src.rank<<lineBits | e.line, entry: e})
		s.room -= e.size
	}
	if len(s.waiting) == 0 {
		return nil, io.EOF
	}
	e := heap.Pop(&s.waiting).(*Entry)
	s.now, s.room = e.At, s.room+e.size
	return e, nil
}

// waiter has its order beside its entry, so that comparing follows no pointer.
type waiter struct {
	at, place int64
	entry     *Entry
}

// queue is a heap of waiters, of which Pop returns the entry.
type queue []waiter

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(w any)   { *q = append(*q, w.(waiter)) }

func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].place < q[j].place
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last].entry
	*q = slices.Delete(*q, last, last+1)
	return e
}

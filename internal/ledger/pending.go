package ledger

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/engine"
)

const (
	// MaxBacklog is the rows that a replica keeps while its database is down. Any more go to its log.
	MaxBacklog = 100_000
	// maxRows is reached only if the log is stuck too.
	maxRows = 4 * MaxBacklog

	shardCount = 64
)

var shardSeed = maphash.MakeSeed()

// pending has the sums that no batch has yet. Its memory grows with the keys, and not with time.
type pending struct {
	shards [shardCount]shard
	rows   atomic.Int64
	// leaving counts the rows of the batch that is unconfirmed.
	leaving atomic.Int64
	// next is the shard that the next batch begins with, so that each has its turn.
	next atomic.Uint32
}

type shard struct {
	mu      sync.Mutex
	entries []entry
	index   map[place]int
	// models counts the entries that have one, by key.
	models map[string]int
	_      [16]byte // one shard to a cache line
}

// Backlog returns the number of rows that the database has yet to get.
func (l *Ledger) Backlog() int64 { return l.pending.rows.Load() + l.pending.leaving.Load() }

// Post implements engine.Ledger.
func (l *Ledger) Post(a engine.Account, more *engine.Sums) {
	l.post(l.placeOf(&a), func() entry { return blankEntry(place{}, &a) }, &a, more)
}

func (l *Ledger) placeOf(a *engine.Account) place {
	return place{l.spell(a.Rule, a.Calendar.Unit, a.Key), a.Rule, a.Start / 1e6, a.End / 1e6, dayOf(a.At, a.Calendar.Zone), AsLabel(a.Plan), AsLabel(a.Model), a.Calendar.Unit, l.store.Load()}
}

func blankEntry(p place, a *engine.Account) entry {
	return entry{place: p, Zone: a.Calendar.Zone.String(), FirstDay: dayOf(a.Start, a.Calendar.Zone), Included: a.Allowance}
}

// post adds to the row at a place. It calls blank if that row is new.
func (l *Ledger) post(p place, blank func() entry, a *engine.Account, more *engine.Sums) {
	s := &l.pending.shards[maphash.String(shardSeed, p.Key)%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := s.index[p]
	if !found && p.Model != "" && s.models[p.Key] >= 4*maxModels {
		// This bounds only the memory. The batch finds which models the day has room for.
		p.Model = otherModels
		i, found = s.index[p]
	}
	if !found {
		if l.pending.rows.Load() >= maxRows {
			l.Lost.Add(1)
			return
		}
		l.pending.rows.Add(1)
		e := blank()
		e.place = p
		i = s.add(e)
	}
	e := &s.entries[i]
	if e.Sums.add((*sums)(more)); more[engine.SumRequests] > 0 && a.At > e.At {
		e.At, e.Included = a.At, a.Allowance
	}
}

func (s *shard) add(e entry) int {
	if s.index == nil {
		s.index, s.models = map[place]int{}, map[string]int{}
	}
	// The text may be a slice of a much larger request.
	e.Key, e.Plan, e.Model = strings.Clone(e.Key), strings.Clone(e.Plan), strings.Clone(e.Model)
	if e.Model != "" {
		s.models[e.Key]++
	}
	s.index[e.place], s.entries = len(s.entries), append(s.entries, e)
	return len(s.entries) - 1
}

// copy returns all the rows, and keeps them.
func (p *pending) copy() (all []entry) {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		all = append(all, s.entries...)
		s.mu.Unlock()
	}
	return all
}

// take empties shards until it has some rows, or has been to each.
func (p *pending) take(enough int) (taken []entry) {
	taken = make([]entry, 0, min(int(p.rows.Load()), enough))
	for i := 0; i < shardCount && len(taken) < enough; i++ {
		s := &p.shards[p.next.Add(1)%shardCount]
		s.mu.Lock()
		taken = append(taken, s.entries...)
		p.rows.Add(-int64(len(s.entries)))
		if len(s.entries) < cap(s.entries)/4 {
			s.entries, s.index, s.models = nil, nil, nil
		}
		s.entries = s.entries[:0]
		clear(s.index)
		clear(s.models)
		s.mu.Unlock()
	}
	return taken
}

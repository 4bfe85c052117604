// Package bench compares Sluice with its peers. It is a module of its own, so
// that they stay out of Sluice's go.mod.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

const (
	roundLength = 250 * time.Millisecond
	// refillPeriod is the time in which a bucket gains one token: so long that
	// what it admits during a benchmark is its capacity.
	refillPeriod = time.Hour
	// ampleCapacity is more than any run takes from one key.
	ampleCapacity = 100_000_000
)

// decide takes one token from a key's bucket. A degraded decision is an error.
type decide func(key string) (admitted bool, err error)

// contender returns a limiter whose buckets start with capacity tokens, and gain
// one each refillPeriod.
type contender func(capacity int64) decide

// load is a number of callers, who each wait for one decision before they ask
// for the next, and the number of keys that they take turns on.
type load struct{ callers, keys int }

var loads = []load{{64, 1}, {64, 10_000}, {1, 1}}

// sluiceOn returns Sluice as a contender. Give the store a Timeout that a busy
// machine does not reach.
func sluiceOn(b *testing.B, store *sluice.Store) contender {
	return func(capacity int64) decide {
		policy, err := sluice.NewPolicy(sluice.Limit{Capacity: capacity, Tokens: 1, Period: refillPeriod})
		if err != nil {
			b.Fatal(err)
		}
		limiter, err := sluice.NewLimiter(sluice.Config{Name: "bench", Policy: policy, Store: store})
		if err != nil {
			b.Fatal(err)
		}
		return func(key string) (bool, error) {
			d, err := limiter.Take(context.Background(), key, 1)
			return d.Allowed(), errors.Join(err, d.Cause())
		}
	}
}

// compare reports, under each load, the decisions per second of Sluice and of
// its peer, and their ratio. An iteration is one round of each, and they take
// turns to go first, so that a change in the machine's speed falls on both.
func compare(b *testing.B, ours, peer contender) {
	checkLimits(b, "Sluice", ours)
	checkLimits(b, "the peer", peer)
	for _, l := range loads {
		sides := [2]*side{newSide("Sluice", ours(ampleCapacity), l), newSide("the peer", peer(ampleCapacity), l)}
		b.Run(fmt.Sprintf("callers=%d/keys=%d", l.callers, l.keys), func(b *testing.B) {
			for _, s := range sides {
				s.warmUp(b)
			}
			for first := 0; b.Loop(); first = 1 - first {
				sides[first].round(b)
				sides[1-first].round(b)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(sides[0].rate(), "sluice-decisions/s")
			b.ReportMetric(sides[1].rate(), "peer-decisions/s")
			b.ReportMetric(sides[0].rate()/sides[1].rate(), "ratio")
		})
	}
}

// checkLimits fails a contender that is fast because it does not limit.
func checkLimits(b *testing.B, name string, c contender) {
	const capacity, calls = 100, 300
	s := newSide(name, c(capacity), load{callers: 64, keys: 1})
	if _, admitted := s.run(b, func(n int64) bool { return n < calls }); admitted != capacity {
		b.Fatalf("%s admitted %d of %d calls on a capacity of %d", name, admitted, calls, capacity)
	}
}

// side is one contender under one load, on keys of its own.
type side struct {
	name    string
	decide  decide
	callers int
	keys    []string

	decisions int64
	elapsed   time.Duration
}

func newSide(name string, d decide, l load) *side {
	s, prefix := &side{name: name, decide: d, callers: l.callers}, rand.Text()[:8]
	for i := range l.keys {
		s.keys = append(s.keys, fmt.Sprintf("%s:%d", prefix, i))
	}
	return s
}

// warmUp creates every bucket and opens the connections.
func (s *side) warmUp(b *testing.B) {
	s.run(b, func(n int64) bool { return n < int64(max(len(s.keys), 4*s.callers)) })
	s.decisions, s.elapsed = 0, 0
}

func (s *side) round(b *testing.B) {
	var over atomic.Bool
	start := time.Now()
	time.AfterFunc(roundLength, func() { over.Store(true) })
	decided, admitted := s.run(b, func(int64) bool { return !over.Load() })
	s.decisions, s.elapsed = s.decisions+decided, s.elapsed+time.Since(start)
	if admitted != decided {
		b.Fatalf("%s admitted %d of %d calls that were all within the limit", s.name, admitted, decided)
	}
}

func (s *side) rate() float64 { return float64(s.decisions) / s.elapsed.Seconds() }

// run has the callers decide for as long as wanted says so of a call's number.
func (s *side) run(b *testing.B, wanted func(n int64) bool) (decided, admitted int64) {
	var next, allDecided, allAdmitted atomic.Int64
	var group sync.WaitGroup
	failures := make(chan error, s.callers)
	for range s.callers {
		group.Go(func() {
			var decided, admitted int64
			for n := next.Add(1) - 1; wanted(n); n = next.Add(1) - 1 {
				ok, err := s.decide(s.keys[(s.decisions+n)%int64(len(s.keys))])
				if err != nil {
					failures <- err
					return
				}
				if decided++; ok {
					admitted++
				}
			}
			allDecided.Add(decided)
			allAdmitted.Add(admitted)
		})
	}
	group.Wait()
	if len(failures) > 0 {
		b.Fatalf("%s failed: %v", s.name, <-failures)
	}
	return allDecided.Load(), allAdmitted.Load()
}

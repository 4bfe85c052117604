package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/promlimit"
)

// limit is a capacity, and the time in which one token comes back.
type limit struct {
	capacity int64
	perToken time.Duration
}

func (l limit) policy(s *scope) sluice.Policy {
	policy, err := sluice.NewPolicy(sluice.Limit{
		Capacity: l.capacity, Tokens: int64(max(1, time.Second/l.perToken)), Period: max(time.Second, l.perToken),
	})
	s.check(err)
	return policy
}

// decide takes one token from a key's bucket. A degraded decision is an error.
type decide func(key string) (admitted bool, err error)

// contender returns a limiter.
type contender func(limit) decide

// sluiceWith returns Sluice as a contender.
func sluiceWith(s *scope, cfg sluice.Config) contender {
	return func(l limit) decide {
		cfg.Name, cfg.Policy = "bench", l.policy(s)
		limiter, err := sluice.NewLimiter(cfg)
		s.check(err)
		return func(key string) (bool, error) {
			d, err := limiter.Take(context.Background(), key, 1)
			if err == nil {
				err = d.Cause()
			}
			return d.Allowed(), err
		}
	}
}

func withMetrics(cfg sluice.Config) sluice.Config {
	cfg.Observer = promlimit.New(cfg.Store).Observe
	return cfg
}

// patient keeps a disk's or the machine's stall from ending a run. It changes no speed.
var patient = sluice.StoreConfig{Timeout: time.Minute}

// load is callers who each wait for one decision before they ask for the next.
type load struct {
	callers, keys int
	// padding lengthens each key.
	padding string
	// limit is more than any run takes.
	limit limit
	// timedEvery spaces out the calls that are timed, where reading the clock costs as much as deciding.
	timedEvery int64
}

// side returns a contender under this load, on keys of its own. It has checked
// that the contender does limit, and has created every bucket.
func (l load) side(s *scope, name string, c contender) *side {
	const capacity, calls = 100, 320
	check := crowd{load{callers: 64, keys: 1}, c(limit{capacity, time.Hour}), newKeys(1)}
	if got := check.run(s, func(n int64) bool { return n < calls/64 }); got.admitted != capacity {
		s.Fatalf("%s admitted %d of %d calls on a capacity of %d", name, got.admitted, got.decided, capacity)
	}

	keys := newKeys(l.keys)
	for i := range keys {
		keys[i] = l.padding + keys[i]
	}
	before := heapBytes()
	callers := crowd{l, c(l.limit), keys}
	// A limiter that keeps the caller's string pays for it. The buckets are made in
	// another order than they are used in, or they would lie in memory in that order.
	filling := crowd{l, func(key string) (bool, error) { return callers.decide(strings.Clone(key)) }, slices.Clone(keys)}
	mathrand.New(mathrand.NewPCG(1, 1)).Shuffle(len(keys), reflect.Swapper(filling.keys))
	filling.run(s, func(n int64) bool { return n < int64(max(4, l.keys/l.callers+l.keys%l.callers)) })

	result := &side{Name: name, Extras: map[string]float64{}}
	if l.keys >= 100_000 {
		result.Extras["B a key"] = float64(heapBytes()-before) / float64(l.keys)
	}
	result.round = func() sample {
		got := callers.runFor(s, *roundLength)
		if got.admitted != got.decided {
			s.Fatalf("%s admitted %d of %d calls that were all within the limit", name, got.admitted, got.decided)
		}
		result.Extras["allocations"] = got.allocations
		return got.sample()
	}
	return result
}

// newKeys returns distinct keys of 16 bytes.
func newKeys(count int) []string {
	keys, prefix := make([]string, count), rand.Text()[:7]
	for i := range keys {
		keys[i] = fmt.Sprintf("%s:%08d", prefix, i)
	}
	return keys
}

func heapBytes() int64 {
	runtime.GC()
	return int64(memStats().HeapAlloc) //nolint:gosec // far below 2^63
}

func memStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

// crowd is a load on one limiter.
type crowd struct {
	load
	decide decide
	keys   []string
}

type tally struct {
	decided, admitted int64
	elapsed           time.Duration
	latencies         []time.Duration
	// allocations is for each decision.
	allocations float64
}

func (t tally) sample() sample {
	return sample{float64(t.decided) / t.elapsed.Seconds(), quantile(t.latencies, 0.99)}
}

func (c crowd) runFor(s *scope, length time.Duration) tally {
	var over atomic.Bool
	time.AfterFunc(length, func() { over.Store(true) })
	return c.run(s, func(int64) bool { return !over.Load() })
}

// run has each caller decide for as long as wanted says so of its count of calls.
func (c crowd) run(s *scope, wanted func(n int64) bool) (total tally) {
	var mu sync.Mutex
	var group sync.WaitGroup
	var failure error
	start, mallocs := time.Now(), memStats().Mallocs
	for caller := range c.callers {
		group.Go(func() {
			own, err := c.call(caller*(len(c.keys)/c.callers), wanted)
			mu.Lock()
			defer mu.Unlock()
			total.decided, total.admitted = total.decided+own.decided, total.admitted+own.admitted
			total.latencies, failure = append(total.latencies, own.latencies...), errors.Join(failure, err)
		})
	}
	group.Wait()
	total.elapsed = time.Since(start)
	total.allocations = float64(memStats().Mallocs-mallocs) / float64(total.decided)
	s.check(failure)
	return total
}

func (c crowd) call(key int, wanted func(n int64) bool) (own tally, err error) {
	for untimed := int64(0); err == nil && wanted(own.decided); own.decided++ {
		var admitted bool
		if untimed--; untimed > 0 {
			admitted, err = c.decide(c.keys[key])
		} else {
			start := time.Now()
			admitted, err = c.decide(c.keys[key])
			own.latencies, untimed = append(own.latencies, time.Since(start)), c.timedEvery
		}
		if admitted {
			own.admitted++
		}
		if key++; key == len(c.keys) {
			key = 0
		}
	}
	return own, err
}

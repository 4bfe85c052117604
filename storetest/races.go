package storetest

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
)

// race runs callers at once, and returns how many were admitted.
func (w *world) race(callers int, call func(i int) (sluice.Decision, error)) int64 {
	w.Helper()
	var admitted atomic.Int64
	var group sync.WaitGroup
	start := make(chan struct{})
	for i := range callers {
		group.Go(func() {
			<-start
			if d, err := call(i); err != nil || d.Degraded() {
				w.Error(errors.Join(err, d.Cause()))
			} else if d.Allowed() {
				admitted.Add(1)
			}
		})
	}
	close(start)
	group.Wait()
	return admitted.Load()
}

func (w *world) onEach(stores []*sluice.Store, name, limit string) []*sluice.Limiter {
	w.Helper()
	limiters := make([]*sluice.Limiter, len(stores))
	for i, store := range stores {
		limiters[i] = w.limiter(sluice.Config{Name: name, Policy: parse(limit), Store: store})
	}
	return limiters
}

func (w *world) expectAdmitted(got, want int64) {
	w.Helper()
	if got != want {
		w.Fatalf("%d admitted, want %d", got, want)
	}
}

var races = []scenario{
	{"400 callers on a new key get exactly its capacity", func(w *world) {
		limiters := w.onEach(w.replicas(4, nil), "", "100/3650d")
		w.expectAdmitted(w.race(400, func(i int) (sluice.Decision, error) {
			return limiters[i%4].Take(w.Context(), "key", 1)
		}), 100)
	}},
	{"replicas that race to create buckets each create one", func(w *world) {
		limiters := w.onEach(w.replicas(4, w.clock.Now), "", "1/h")
		w.expectAdmitted(w.race(800, func(i int) (sluice.Decision, error) {
			return limiters[i%4].Take(w.Context(), strconv.Itoa(i/4), 1)
		}), 200)
	}},
	{"a bucket that refills within a second still limits", func(w *world) {
		policy := w.policy(sluice.Limit{Capacity: 1, Tokens: 3, Period: time.Second})
		b := w.bucket(policy)
		w.expectAdmitted(w.race(2, func(int) (sluice.Decision, error) { return b.Take(1) }), 1)
	}},
	{"no update is lost among takes and refunds", func(w *world) {
		limiters := w.onEach(w.replicas(3, w.clock.Now), "", "10000/day")
		w.must(limiters[0].Take(w.Context(), "key", 5000))
		w.expectAdmitted(w.race(600, func(i int) (sluice.Decision, error) {
			if i%2 == 0 {
				return limiters[i%3].Refund(w.Context(), "key", 2)
			}
			return limiters[i%3].Take(w.Context(), "key", 3)
		}), 600)
		w.must(limiters[1].Inspect(w.Context(), "key")).leaves(4700)
	}},
	{"replicas with different policies share a hot key without errors", func(w *world) {
		stores := w.replicas(2, w.clock.Now)
		limiters := append(w.onEach(stores[:1], "", "1000/day"), w.onEach(stores[1:], "", "2000/day")...)
		w.expectAdmitted(w.race(400, func(i int) (sluice.Decision, error) {
			return limiters[i%2].Take(w.Context(), "key", int64(1+i%2))
		}), 400)
		w.must(limiters[0].Peek(w.Context(), "key", 0)).leaves(600)
	}},
	{"take-alls in opposite orders neither deadlock nor miscount", func(w *world) {
		stores := w.replicas(3, w.clock.Now)
		a, b := w.onEach(stores, "a", "1500/day"), w.onEach(stores, "b", "1200/day")
		admitted := w.race(2000, func(i int) (sluice.Decision, error) {
			claims := []sluice.Claim{a[i%3].Claim("key", 1), b[i%3].Claim("key", 1)}
			return sluice.TakeAll(w.Context(), claims[i%2], claims[1-i%2])
		})
		if !w.suite.StepwiseTakeAll || admitted > 1200 || admitted == 0 {
			w.expectAdmitted(admitted, 1200)
		}
		w.must(a[0].Inspect(w.Context(), "key")).leaves(1500 - admitted)
		w.must(b[0].Inspect(w.Context(), "key")).leaves(1200 - admitted)
	}},
}

package remote

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// twoLines is a store with two connections. It notes what it is sent, and how.
type twoLines struct {
	refusesSecond bool

	mu            sync.Mutex
	frozen        bool
	inFlight      map[string]bool
	flights, most int
	tests, shared int
	// order has, for each key, the N of its claims as they came.
	order map[string][]int64
}

func (*twoLines) KeepsDeadlines() bool { return true }

func (s *twoLines) ReadyTwoConnections(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tests++; s.refusesSecond {
		return errors.New("no second connection")
	}
	return nil
}

func (s *twoLines) Execute(ctx context.Context, batch Batch) error {
	ledger := NewLedger(batch.Calls)
	s.mu.Lock()
	s.flights++
	s.most = max(s.most, s.flights)
	for _, key := range ledger.Keys {
		if s.inFlight[key] {
			s.shared++
		}
		s.inFlight[key] = true
	}
	for _, call := range batch.Calls {
		for i, key := range call.Keys {
			s.order[key] = append(s.order[key], call.Claims[i].Op.N)
		}
	}
	frozen := s.frozen
	s.mu.Unlock()
	if frozen {
		<-ctx.Done()
	} else {
		time.Sleep(time.Duration(100+7*len(batch.Calls)) * time.Microsecond)
	}
	ledger.Run(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flights--
	for _, key := range ledger.Keys {
		delete(s.inFlight, key)
	}
	return ctx.Err()
}

func (s *twoLines) remote(t *testing.T) *Remote {
	s.inFlight, s.order = map[string]bool{}, map[string][]int64{}
	r := New(s, Config{Local: claim.NewClock(nil), Timeout: 250 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { r.Close(context.Background()) })
	return r
}

// stream submits 3,000 calls on one or two of some keys, faster than one batch at a time could carry 16. Their N counts up.
func stream(r *Remote, keys int) (calls []*Call) {
	random := rand.New(rand.NewPCG(1, uint64(keys)))
	for n := range int64(3000) {
		var claims []claim.Claim
		for _, name := range []string{"a", "b"}[:1+random.IntN(2)] {
			claims = append(claims, claim.Claim{
				Profile: claim.NewProfile(name, probeProfile.Policy), Key: strconv.Itoa(random.IntN(keys)), Op: meter.Op{Verb: meter.Peek, N: n},
			})
		}
		calls = append(calls, r.newCall(claims))
		r.submit(calls[n], false)
		time.Sleep(4 * time.Microsecond)
	}
	return calls
}

func TestTwoBatchesInFlightKeepEachKeyInOrder(t *testing.T) {
	for _, c := range []struct {
		name          string
		keys          int
		refusesSecond bool
		want          int
	}{
		{"many keys", 10_000, false, 2}, {"keys that often meet", 300, false, 2}, {"one key", 1, false, 1}, {"no second connection", 10_000, true, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := &twoLines{refusesSecond: c.refusesSecond}
				for _, call := range stream(store.remote(t), c.keys) {
					expect(t, "a call's error", call.await(t.Context()), nil)
				}
				expect(t, "the most batches at once", store.most, c.want)
				expect(t, "keys in two batches at once", store.shared, 0)
				expect(t, "tests of the second connection", store.tests, 1)
				for key, order := range store.order {
					if !slices.IsSorted(order) || len(slices.Compact(order)) != len(order) {
						t.Fatalf("the calls of %s came as %v", key, order)
					}
				}
			})
		})
	}
}

func TestAStoreThatFreezesUnderTwoBatchesIsDownOnceAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &twoLines{}
		r, start := store.remote(t), time.Now()
		freeze := func(frozen bool) {
			store.mu.Lock()
			defer store.mu.Unlock()
			store.frozen = frozen
		}
		time.AfterFunc(8*time.Millisecond, func() { freeze(true) })
		calls := stream(r, 10_000)
		expect(t, "the last call has failed", IsFailure(calls[len(calls)-1].await(t.Context())), true)
		if waited := time.Since(start); waited < 250*time.Millisecond || waited > 300*time.Millisecond {
			t.Errorf("it waited for %s, and not for one timeout", waited)
		}
		store.mu.Lock()
		expect(t, "the most batches at once", store.most, 2)
		store.mu.Unlock()
		for range failuresToOpen {
			_ = do(r, claim.Handling{}, meter.Peek)
		}
		expect(t, "outages", r.Stats.Outages.Load(), 1)
		freeze(false)
		time.Sleep(probePatience + 2*probeInterval)
		expect(t, "outages afterwards", r.Stats.Outages.Load(), 0)
		expect(t, "the error of a later call", do(r, claim.Handling{}, meter.Peek), nil)
	})
}

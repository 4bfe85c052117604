package sluice_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

const leaseTime = 100 * time.Millisecond

func leasedOn(store *sluice.Store, policy sluice.Policy) *sluice.Limiter {
	return must(sluice.NewLimiter(sluice.Config{Name: "l", Policy: policy, Store: store, Lease: leaseTime, OnStoreError: sluice.Deny}))
}

// leaseScene is a replica that holds a lease on the key "k". The clock that
// refills the bucket stands still, so every token can be counted.
type leaseScene struct {
	t       *testing.T
	backend *faultyBackend
	store   *sluice.Store
	limiter *sluice.Limiter
	// other is the same limiter on a replica without leases.
	other *sluice.Limiter
	spent int64
}

const sceneCapacity = 100_000

func withLease(t *testing.T, test func(s *leaseScene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		cfg := sluice.StoreConfig{Clock: func() time.Time { return start }}
		s := &leaseScene{t: t, backend: &faultyBackend{}}
		s.store = openStore(t, s.backend, cfg)
		s.limiter = leasedOn(s.store, parse("100000/10s"))
		s.other = limiterOn(openStore(t, s.backend, cfg), "l", "100000/10s")
		s.take(20)
		if s.held() == 0 {
			t.Fatal("a hot key has no lease")
		}
		test(s)
	})
}

func (s *leaseScene) take(times int) {
	s.t.Helper()
	for range times {
		d := must(s.limiter.Take(s.t.Context(), "k", 1))
		s.spent++
		expect(s.t, "decision", d.String(), fmt.Sprintf("allowed, %d remaining", sceneCapacity-s.spent))
		synctest.Wait()
	}
}

func (s *leaseScene) stored() int64 {
	synctest.Wait()
	return must(s.other.Inspect(s.t.Context(), "k")).Remaining()
}

func (s *leaseScene) held() int64 { return sceneCapacity - s.spent - s.stored() }

func TestALeaseSparesTheStoreAndHoldsAtMostTwoBlocks(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		for range 500 {
			s.take(20)
			if held := s.held(); held < 1 || held > 2000 {
				s.t.Fatalf("the replica holds %d tokens, and a lease time refills 1000", held)
			}
		}
		if calls := s.store.Stats().Calls; calls > 25 {
			s.t.Errorf("10,000 decisions cost the store %d calls", calls)
		}
	})
}

func TestUnusedTokensGoBack(t *testing.T) {
	for name, end := range map[string]func(s *leaseScene){
		"when the lease ends": func(*leaseScene) { time.Sleep(leaseTime) },
		"at shutdown":         func(s *leaseScene) { expect(s.t, "error", s.store.Close(s.t.Context()), nil) },
		"at a pause": func(s *leaseScene) {
			must(s.limiter.Pause(s.t.Context(), "k", time.Hour))
			expect(s.t, "wait", must(s.limiter.Take(s.t.Context(), "k", 1)).RetryAfter(), time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(s *leaseScene) {
				end(s)
				expect(s.t, "held", s.held(), 0)
			})
		})
	}
}

func TestAResetVoidsTheLease(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		must(s.limiter.Reset(s.t.Context(), "k"))
		must(s.other.Take(s.t.Context(), "k", sceneCapacity))
		expect(s.t, "admitted from an empty bucket", must(s.limiter.Take(s.t.Context(), "k", 1)).Allowed(), false)
		time.Sleep(leaseTime)
		expect(s.t, "stored", s.stored(), 0)
	})
}

func TestATakeAllThatFailsLeavesTheLeaseWhole(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		user := must(sluice.NewLimiter(sluice.Config{Name: "user", Policy: parse("1/h"), Store: s.store, OnStoreError: sluice.Deny}))
		both := func(key string) sluice.Decision {
			return must(sluice.TakeAll(s.t.Context(), s.limiter.Claim("k", 3), user.Claim(key, 1)))
		}
		expect(s.t, "taken", both("alice").Taken(), 4)
		expect(s.t, "the last batch", fmt.Sprint(s.backend.batches()[len(s.backend.batches())-1]), "[user:alice]")
		s.spent += 3

		refused := both("alice")
		expect(s.t, "taken by a refusal", refused.Taken(), 0)
		expect(s.t, "the leased claim", refused.Claims()[0].String(), fmt.Sprintf("allowed, %d remaining", sceneCapacity-s.spent))
		s.backend.fail(errDown)
		expect(s.t, "unavailable", both("bob").Unavailable(), true)
		s.backend.fail(nil)

		time.Sleep(leaseTime)
		expect(s.t, "held", s.held(), 0)
	})
}

func TestALeaseOutlivesTheStoreOnlyForItsTime(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		s.backend.fail(errDown)
		s.take(1)
		time.Sleep(leaseTime)
		synctest.Wait()
		expect(s.t, "unavailable", must(s.limiter.Take(s.t.Context(), "k", 1)).Unavailable(), true)
	})
}

func TestLeasingStopsAsABucketNearsEmpty(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		must(s.other.Take(s.t.Context(), "k", s.stored()-500))
		for must(s.limiter.Take(s.t.Context(), "k", 1)).Allowed() {
			synctest.Wait()
		}
		time.Sleep(leaseTime)
		expect(s.t, "left unspent at the first refusal", s.stored(), 0)
	})
}

func TestWhatIsNotLeased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, ctx := openStore(t, &faultyBackend{}, sluice.StoreConfig{}), t.Context()
		fast, slow := leasedOn(store, parse("10000/s")), leasedOn(store, parse("10000/day"))
		must(fast.Credit(ctx, "credit", 5000))
		for i := range 100 {
			must(fast.Take(ctx, fmt.Sprint("cold", i), 1))
			must(fast.Take(ctx, "credit", 1))
			must(slow.Take(ctx, "slow", 1))
			synctest.Wait()
		}
		expect(t, "calls", store.Stats().Calls, 301)
	})
}

func TestALeaseNeedsGreedyLimits(t *testing.T) {
	_, err := sluice.NewLimiter(sluice.Config{Policy: parse("10/s", "100/day aligned"), Lease: leaseTime})
	expectError(t, err, "needs greedy limits")
	_, err = sluice.NewLimiter(sluice.Config{Policy: parse("10/s"), Lease: -leaseTime})
	expectError(t, err, "from 1ms to 1m")
}

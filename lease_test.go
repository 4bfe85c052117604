package sluice_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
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
	config  sluice.StoreConfig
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
		s := &leaseScene{t: t, backend: &faultyBackend{}, config: cfg}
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
			must(fast.Take(ctx, strings.Repeat("k", 1025), 1))
			synctest.Wait()
		}
		expect(t, "calls", store.Stats().Calls, 401)
	})
}

func TestALeaseNeedsGreedyLimits(t *testing.T) {
	_, err := sluice.NewLimiter(sluice.Config{Policy: parse("10/s", "100/day aligned"), Lease: leaseTime})
	expectError(t, err, "needs greedy limits")
	_, err = sluice.NewLimiter(sluice.Config{Policy: parse("10/s"), Lease: -leaseTime})
	expectError(t, err, "from 1ms to 1m")
}

func TestOwnWritesShowInTheLease(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		ctx := s.t.Context()
		estimate := must(s.limiter.Take(ctx, "k", 2))
		must(sluice.Settle(ctx, estimate, 700))
		s.spent += 700
		s.take(1)
		must(s.limiter.Refund(ctx, "k", 300))
		s.spent -= 300
		s.take(1)
		must(sluice.Settle(ctx, must(s.limiter.Take(ctx, "k", 2)), 0))
		s.take(1)
		time.Sleep(leaseTime)
		expect(s.t, "held", s.held(), 0)
	})
}

func TestDebtEndsTheLease(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		must(s.limiter.Charge(s.t.Context(), "k", 2*sceneCapacity))
		s.spent += 2 * sceneCapacity
		expect(s.t, "admitted in debt", must(s.limiter.Take(s.t.Context(), "k", 1)).Allowed(), false)
		expect(s.t, "held", s.held(), 0)
	})
}

func TestTokensOfOldLimitsDoNotRefillNewOnes(t *testing.T) {
	lowered := parse("10/h").WithVersion(1)
	for name, lower := range map[string]func(s *leaseScene) *sluice.Limiter{
		"on this replica": func(s *leaseScene) *sluice.Limiter { return must(s.limiter.WithPolicy(lowered)) },
		"on another":      func(s *leaseScene) *sluice.Limiter { return must(s.other.WithPolicy(lowered)) },
	} {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(s *leaseScene) {
				expect(s.t, "taken", must(lower(s).TakeUpTo(s.t.Context(), "k", 100)).Taken(), 9)
				time.Sleep(leaseTime)
				expect(s.t, "stored", s.stored(), 0)
			})
		})
	}
}

func TestNothingIsLeasedFromALaterPolicy(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		later := must(s.other.WithPolicy(parse("100000/day aligned").WithVersion(1)))
		must(later.Take(s.t.Context(), "new", 1))
		for range 100 {
			must(s.limiter.Take(s.t.Context(), "new", 1))
			synctest.Wait()
		}
		expect(s.t, "stored", must(later.Inspect(s.t.Context(), "new")).Remaining(), sceneCapacity-101)
	})
}

func TestAReloadedLimiterLeasesAtOnceAndLosesNothing(t *testing.T) {
	for name, change := range map[string]func(*sluice.Config){
		"unchanged":     func(*sluice.Config) {},
		"another lease": func(cfg *sluice.Config) { cfg.Lease /= 2 },
		"a new version": func(cfg *sluice.Config) { cfg.Policy = cfg.Policy.WithVersion(1) },
	} {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(s *leaseScene) {
				cfg, before := s.limiter.Config(), s.store.Stats().Calls
				change(&cfg)
				reloaded := must(sluice.NewLimiter(cfg))
				for range 1000 {
					must(reloaded.Take(s.t.Context(), "k", 1))
					s.spent++
					synctest.Wait()
				}
				if calls := s.store.Stats().Calls - before; calls > 25 {
					s.t.Errorf("1,000 decisions cost the store %d calls", calls)
				}
				time.Sleep(leaseTime)
				expect(s.t, "held", s.held(), 0)
			})
		})
	}
}

func TestCloseReturnsWhatATakeAllUnderWayDidNotSpend(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		user, thaw := limiterOn(s.store, "user", "1/h"), s.backend.freeze()
		var group sync.WaitGroup
		group.Go(func() {
			expect(s.t, "taken", must(sluice.TakeAll(s.t.Context(), s.limiter.Claim("k", 3), user.Claim("alice", 2))).Taken(), 0)
		})
		synctest.Wait()
		group.Go(func() { expect(s.t, "error", s.store.Close(s.t.Context()), nil) })
		synctest.Wait()
		thaw()
		group.Wait()
		expect(s.t, "held", s.held(), 0)
	})
}

func TestConcurrentLeasesLoseAndDoubleNoToken(t *testing.T) {
	withLease(t, func(s *leaseScene) {
		ctx, second := s.t.Context(), openStore(s.t, s.backend, s.config)
		var spent atomic.Int64
		var group sync.WaitGroup
		for caller := range 8 {
			store := []*sluice.Store{s.store, second}[caller%2]
			leased, user := leasedOn(store, parse("100000/10s")), limiterOn(store, "user", "100/h")
			random := rand.New(rand.NewPCG(7, uint64(caller)))
			group.Go(func() {
				for range 400 {
					var d sluice.Decision
					cost := 1 + random.Int64N(5)
					switch random.IntN(4) {
					case 0:
						d = must(sluice.TakeAll(ctx, leased.Claim("k", cost), user.Claim(fmt.Sprint(random.IntN(4)), 1))).Claims()[0]
					case 1:
						d = must(sluice.Settle(ctx, must(leased.Take(ctx, "k", cost)), random.Int64N(8)))
					default:
						d = must(leased.Take(ctx, "k", cost))
					}
					if spent.Add(d.Taken()); random.IntN(50) == 0 {
						time.Sleep(leaseTime * time.Duration(random.IntN(3)))
					}
				}
			})
		}
		group.Wait()
		expect(s.t, "errors", errors.Join(s.store.Close(ctx), second.Close(ctx)), nil)
		s.spent += spent.Load()
		expect(s.t, "held", s.held(), 0)
	})
}

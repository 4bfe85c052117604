package sluice_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// The simulated limit. Demand is under its rate at first, which hands out
// leases, then leaps to an overload, and does both once more.
const (
	simCapacity = 2000
	simRate     = 2000
	simOverload = 3 * simRate
	simPhase    = 1500 * time.Millisecond
	simLength   = 4 * simPhase
)

func overloaded(at time.Duration) bool { return at/simPhase%2 == 1 }

// replicaLink is one replica's network, which has a delay and can stall or be cut for good.
type replicaLink struct {
	shared       sluice.Backend
	delay        time.Duration
	stalledUntil atomic.Int64
	cut          atomic.Bool
}

func (l *replicaLink) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	time.Sleep(max(l.delay, time.Until(time.UnixMicro(l.stalledUntil.Load()))))
	if l.cut.Load() {
		return errDown
	}
	defer time.Sleep(l.delay)
	return l.shared.Update(ctx, keys, fn)
}

type simulation struct {
	t       *testing.T
	lease   time.Duration
	faults  bool
	backend mapBackend
	start   time.Time

	mu sync.Mutex
	// admissions holds the time of each, in order.
	admissions []time.Duration
	storeCalls int64
	// overloadAsked and overloadAdmitted are by replica.
	overloadAsked, overloadAdmitted []int
}

func simulate(t *testing.T, replicas int, seed uint64, lease time.Duration, faults bool) *simulation {
	t.Helper()
	s := &simulation{lease: lease, faults: faults, overloadAsked: make([]int, replicas), overloadAdmitted: make([]int, replicas)}
	synctest.Test(t, func(t *testing.T) {
		s.t, s.start = t, time.Now()
		// The first replica gets twice the load of the second, and a hundred times that of the hundredth.
		total := 0.0
		for i := range replicas {
			total += 1 / float64(i+1)
		}
		var group sync.WaitGroup
		for i := range replicas {
			group.Go(func() { s.runReplica(i, 1/float64(i+1)/total, rand.New(rand.NewPCG(seed, uint64(i)))) })
		}
		group.Wait()
	})
	return s
}

// runReplica restarts a replica after each crash.
func (s *simulation) runReplica(id int, share float64, random *rand.Rand) {
	for time.Since(s.start) < simLength {
		link := &replicaLink{shared: &s.backend, delay: time.Duration(100+random.IntN(400)) * time.Microsecond}
		store := must(sluice.NewStore(link, sluice.StoreConfig{Logger: slog.New(slog.DiscardHandler)}))
		limiter := must(sluice.NewLimiter(sluice.Config{
			Name: "l", Policy: parse(fmt.Sprint(simRate, "/s")), Store: store, Lease: s.lease, OnStoreError: sluice.Deny,
		}))
		var requests sync.WaitGroup
		for at := time.Since(s.start); at < simLength && !link.cut.Load(); at = time.Since(s.start) {
			demand := 0.8 * simRate * share
			if overloaded(at) {
				demand = simOverload * share
			}
			gap := random.ExpFloat64() / demand
			time.Sleep(time.Duration(gap * float64(time.Second)))
			requests.Go(func() { s.request(id, limiter) })
			// About one crash and one pause in each replica's run.
			if luck := random.Float64() * simLength.Seconds(); s.faults && luck < gap {
				link.cut.Store(true)
			} else if s.faults && luck < 2*gap {
				pause := time.Duration(random.IntN(400)) * time.Millisecond
				link.stalledUntil.Store(time.Now().Add(pause).UnixMicro())
				time.Sleep(pause)
			}
		}
		requests.Wait()
		expect(s.t, "error of Close", store.Close(context.Background()), nil)
		time.Sleep(time.Second / 2) // for a stalled batch, and as the time to restart
		s.mu.Lock()
		s.storeCalls += store.Stats().Calls
		s.mu.Unlock()
	}
}

func (s *simulation) request(id int, limiter *sluice.Limiter) {
	admitted := must(limiter.Take(context.Background(), "k", 1)).Allowed()
	s.mu.Lock()
	defer s.mu.Unlock()
	at := time.Since(s.start)
	if admitted {
		s.admissions = append(s.admissions, at)
	}
	// By then the overload has emptied the bucket.
	if overloaded(at) && at%simPhase > simPhase/2 {
		if s.overloadAsked[id]++; admitted {
			s.overloadAdmitted[id]++
		}
	}
}

// excess returns the most by which admissions passed capacity plus refill: from
// the start, and in any window.
func (s *simulation) excess() (lifelong, window float64) {
	lifelong, window = -simCapacity, -simCapacity
	lowest := 0.0
	for i, at := range s.admissions {
		before := float64(i) - simRate*at.Seconds()
		lowest = min(lowest, before)
		lifelong, window = max(lifelong, before+1-simCapacity), max(window, before+1-lowest-simCapacity)
	}
	return lifelong, window
}

func sum(counts []int) (total float64) {
	for _, n := range counts {
		total += float64(n)
	}
	return total
}

func (s *simulation) checkNoneStarved(t *testing.T) (fairShare, leastShare float64) {
	t.Helper()
	// A replica that asks seldom can be unlucky, so only those that ask often are judged.
	fairShare, leastShare = sum(s.overloadAdmitted)/sum(s.overloadAsked), 1.0
	for id, asked := range s.overloadAsked {
		if asked >= 15 {
			leastShare = min(leastShare, float64(s.overloadAdmitted[id])/float64(asked))
		}
		if got := s.overloadAdmitted[id]; asked >= 30 && got == 0 || asked >= 100 && float64(got) < float64(asked)*fairShare/2 {
			t.Errorf("replica %d starved, with %d of %d where all had %.2f", id, got, asked, fairShare)
		}
	}
	return fairShare, leastShare
}

func TestLeasesInASimulation(t *testing.T) {
	for _, replicas := range []int{2, 3, 10, 100} {
		for _, faults := range []bool{false, true} {
			t.Run(fmt.Sprintf("replicas=%d/faults=%t", replicas, faults), func(t *testing.T) {
				if replicas != 3 {
					testserver.Long(t)
				}
				t.Parallel()
				seed := uint64(replicas)
				leased, exact := simulate(t, replicas, seed, leaseTime, faults), simulate(t, replicas, seed, 0, faults)
				lifelong, window := leased.excess()
				if slack := simRate * 2 * float64(replicas) * leaseTime.Seconds(); lifelong > 0 || window > slack {
					t.Errorf("admitted %.0f too many in all, and %.0f in a window where the bound allows %.0f", lifelong, window, slack)
				}
				if leased.storeCalls >= exact.storeCalls*9/10 {
					t.Errorf("leases hardly came into play: %d store calls against %d", leased.storeCalls, exact.storeCalls)
				}
				overall := float64(len(leased.admissions)) / float64(len(exact.admissions))
				steady := sum(leased.overloadAdmitted) / sum(exact.overloadAdmitted)
				if min(overall, steady) < 0.95 {
					t.Errorf("admitted %.3f of what exact decisions did, and %.3f under steady overload", overall, steady)
				}
				fairShare, leastShare := leased.checkNoneStarved(t)
				t.Logf("window excess %.0f; admitted %.3f and %.3f of exact; store calls %d against %d; least share %.2f of %.2f",
					window, overall, steady, leased.storeCalls, exact.storeCalls, leastShare, fairShare)
			})
		}
	}
}

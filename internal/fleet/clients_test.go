package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

// watchedStore is a shared store that notes what it is asked. The tests run on synctest's clock.
type watchedStore struct {
	mu     sync.Mutex
	values map[string][]byte
	calls  [][]string
	writes int
	ttl    time.Duration
	// running counts the calls in progress, and mostRunning is its peak.
	running, mostRunning int

	delay     time.Duration
	down      bool
	lockedKey string
	mostKeys  int
}

func (s *watchedStore) MaxKeysPerUpdate() int { return s.mostKeys }

func (s *watchedStore) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	s.mu.Lock()
	s.calls, s.running = append(s.calls, keys), s.running+1
	s.mostRunning = max(s.mostRunning, s.running)
	delay := s.delay
	s.mu.Unlock()
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running--; ctx.Err() != nil {
		return ctx.Err()
	}
	records := make([]sluice.Record, len(keys))
	for i, key := range keys {
		if records[i].Value = s.values[key]; key == s.lockedKey {
			records[i] = sluice.Record{Err: errors.New("locked")}
		}
	}
	err := fn(time.Now(), records)
	for i, key := range keys {
		if err == nil && records[i].Changed {
			s.values[key], s.ttl, s.writes = records[i].Value, records[i].TTL, s.writes+1
		}
	}
	return err
}

func (s *watchedStore) replica(t *testing.T) *Clients {
	store, err := sluice.NewStore(s, sluice.StoreConfig{})
	check(t, err)
	c := NewClients(ClientsConfig{Store: store, Logger: slog.New(slog.DiscardHandler)})
	c.suspect = func() {}
	c.up = func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return !s.down
	}
	return c
}

func (s *watchedStore) change(edit func()) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

// pass moves the clock, and lets the replicas finish what is due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func withTwoReplicas(t *testing.T, test func(t *testing.T, store *watchedStore, one, other *Clients)) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{values: map[string][]byte{}}
		test(t, store, store.replica(t), store.replica(t))
		// Calls that nobody waits for must end before the test does.
		pass(time.Hour)
	})
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// planOf returns a client's plan, "unknown" or "failed".
func planOf(t *testing.T, c *Clients, id string) string {
	terms, err := c.Find(t.Context(), id)
	if err != nil {
		return "failed"
	} else if terms == nil {
		return "unknown"
	}
	return terms.Plan
}

func acmeOn(plan string) Terms { return Terms{ID: "acme", Plan: plan} }

func TestFoundTermsAreCachedForASecond(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, other *Clients) {
		expect(t, "at first", planOf(t, other, "acme"), "unknown")
		expect(t, "the records after a read", len(store.values), 0)
		check(t, one.Put(t.Context(), acmeOn("free")))
		expect(t, "right after the write", planOf(t, other, "acme"), "free")

		check(t, one.Put(t.Context(), acmeOn("pro")))
		pass(time.Second - 1)
		expect(t, "on the writer", planOf(t, one, "acme"), "pro")
		expect(t, "within the second", planOf(t, other, "acme"), "free")
		expect(t, "the calls", len(store.calls), 4)
		pass(1)
		expect(t, "after the second", planOf(t, other, "acme"), "pro")

		check(t, other.Put(t.Context(), acmeOn("gold")))
		expect(t, "on the earlier writer", planOf(t, one, "acme"), "gold")
	})
}

func TestTermsAreWrittenOnlyWhenTheyDifferOrAreDue(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, other *Clients) {
		terms := acmeOn("free")
		for i, change := range []func(){
			func() {}, func() { terms.Plan = "pro" }, func() { terms.Tenant = "inc" },
			func() { terms.BillingStart = "2026-01-02" }, func() { terms.Zone = "UTC" },
			func() { terms.Limits = map[string][]string{"api": {"1/s"}} },
			func() { terms.Limits = map[string][]string{"api": {"2/s"}} },
			func() { pass(24 * time.Hour) }, func() { clear(store.values) },
		} {
			change()
			check(t, one.Put(t.Context(), terms))
			expect(t, "the writes after a change", store.writes, i+1)
			pass(29 * 24 * time.Hour)
			check(t, other.Put(t.Context(), terms))
			expect(t, "the writes after no change", store.writes, i+1)
		}
		expect(t, "the time that they are kept", store.ttl, 400*24*time.Hour)
	})
}

func TestAStoreThatFailsLeavesTheLastTermsKnown(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, _ *Clients) {
		check(t, one.Put(t.Context(), acmeOn("pro")))
		pass(1000 * time.Hour)
		waitOfThreeCalls := func(newcomer string) time.Duration {
			began := time.Now()
			expect(t, "a known client", planOf(t, one, "acme"), "pro")
			expect(t, "another", planOf(t, one, "nobody"), "failed")
			expect(t, "a write fails", one.Put(t.Context(), Terms{ID: newcomer, Plan: "free"}) != nil, true)
			expect(t, "its client", planOf(t, one, newcomer), "free")
			return time.Since(began)
		}
		store.change(func() { store.delay = time.Hour })
		expect(t, "the wait while it hangs", waitOfThreeCalls("first"), defaultStoreTimeout)
		store.change(func() { store.down = true })
		expect(t, "the wait while it is down", waitOfThreeCalls("second"), 0)
		pass(time.Minute)
		expect(t, "the calls, with the one that hung", len(store.calls), 2)
	})
}

func TestTenThousandRefreshesTakeOneConnectionAndDelayNoCaller(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, _ *Clients) {
		store.delay = 20 * time.Millisecond
		for i := range 10_000 {
			one.PutLater(Terms{ID: fmt.Sprint(i), Plan: "free"})
		}
		began := time.Now()
		check(t, one.Put(t.Context(), acmeOn("pro")))
		check(t, one.Put(t.Context(), Terms{ID: "9999", Plan: "pro"}))
		expect(t, "two callers wait for four calls at most", time.Since(began) <= 4*store.delay, true)
		pass(time.Minute)
		expect(t, "the records", len(store.values), 10_001)
		expect(t, "the later of two writes", planOf(t, one, "9999"), "pro")
		expect(t, "the calls at once", store.mostRunning, 1)
		expect(t, "the calls are few", len(store.calls) <= 10_000/clientsPerCall+3, true)
		for _, keys := range store.calls {
			expect(t, "a call's keys are sorted and few", slices.IsSorted(keys) && len(keys) <= clientsPerCall, true)
		}
	})
}

func TestACallHasNoMoreKeysThanItsStoreTakes(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, _, _ *Clients) {
		store.mostKeys, store.delay = 3, time.Millisecond
		c := store.replica(t)
		for i := range 20 {
			c.PutLater(Terms{ID: fmt.Sprint(i)})
		}
		pass(time.Second)
		expect(t, "the records", len(store.values), 20)
		expect(t, "a call is too large", slices.ContainsFunc(store.calls, func(keys []string) bool { return len(keys) > 3 }), false)
	})
}

func TestTheQueueIsBoundedAndReadsDoNotStopWrites(t *testing.T) {
	var q clientQueue
	for _, awaited := range []bool{false, true} {
		var wanted *Terms
		if !awaited {
			wanted = &Terms{}
		}
		for i := range maxQueuedClients {
			_, err := q.add(fmt.Sprint(awaited, i), wanted, awaited)
			check(t, err)
		}
		_, err := q.add("one more", wanted, awaited)
		expect(t, "one more is refused", errors.Is(err, errQueueFull), true)
		_, err = q.add(fmt.Sprint(awaited, 0), wanted, awaited)
		check(t, err)
	}
	writes := slices.DeleteFunc(q.take(clientsPerCall), func(job *clientJob) bool { return job.wanted == nil })
	expect(t, "the writes in a call", len(writes), clientsPerCall/4)
}

func TestASlowReadDoesNotHideANewerLookup(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, other *Clients) {
		check(t, other.Put(t.Context(), acmeOn("free")))
		store.delay = 100 * time.Millisecond
		go planOf(t, one, "acme")
		synctest.Wait()
		one.PutLater(acmeOn("pro"))
		pass(150 * time.Millisecond)
		expect(t, "between the read and the write", planOf(t, one, "acme"), "pro")
	})
}

func TestABadRecordFailsAloneAndOnlyADamagedOneIsReplaced(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, other *Clients) {
		const later = `{"format":4,"value":"anything"}`
		store.values[termsKey("later")], store.values[termsKey("damaged")] = []byte(later), []byte("\x00")
		store.lockedKey, store.delay = termsKey("locked"), time.Millisecond
		expect(t, "a damaged record", planOf(t, other, "damaged"), "failed")
		for _, id := range []string{"first", "later", "locked", "damaged", "acme"} {
			one.PutLater(Terms{ID: id, Plan: "pro"})
		}
		pass(time.Second)
		for id, want := range map[string]string{"later": "failed", "locked": "failed", "damaged": "pro", "acme": "pro"} {
			expect(t, id, planOf(t, other, id), want)
		}
		expect(t, "the later release's record", string(store.values[termsKey("later")]), later)
	})
}

func TestASecretThatIsTakenForAnIDDoesNotReachTheStore(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, _ *Clients) {
		expect(t, "the client", planOf(t, one, "sk_live_123"), "unknown")
		expect(t, "the store saw it", strings.Contains(store.calls[0][0], "sk_live_123"), false)
	})
}

func TestOnTheMemoryStoreTheBoundedCacheIsAllThereIs(t *testing.T) {
	store, err := sluice.NewMemoryStore(sluice.StoreConfig{})
	check(t, err)
	now := noon
	c := NewClients(ClientsConfig{Store: store, Clock: func() time.Time { return now }})
	for i := range maxCachedClients + 1 {
		check(t, c.Put(t.Context(), Terms{ID: fmt.Sprint(i), Plan: "pro"}))
	}
	now = now.AddDate(1, 0, 0)
	expect(t, "the oldest", planOf(t, c, "0"), "unknown")
	expect(t, "the next", planOf(t, c, "1"), "pro")
}

func TestAFloodOfAnUnknownIDCostsTheStoreLittle(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, other *Clients) {
		for range 300 {
			expect(t, "the client", planOf(t, other, "acme"), "unknown")
		}
		expect(t, "the calls", len(store.calls), readsOfMissing)
		check(t, one.Put(t.Context(), acmeOn("pro")))
		pass(missingFor)
		expect(t, "once it is known", planOf(t, other, "acme"), "pro")
	})
}

func TestTermsThatWereLearntInAnOutageAreWrittenAfterIt(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *watchedStore, one, other *Clients) {
		check(t, one.Put(t.Context(), acmeOn("free")))
		store.change(func() { store.down = true })
		one.PutLater(acmeOn("pro"))
		one.PutLater(Terms{ID: "globex", Plan: "pro"})
		pass(time.Second)
		other.PutLater(Terms{ID: "globex", Plan: "gold"})
		store.change(func() { store.down = false })
		pass(time.Minute)
		expect(t, "before the write", planOf(t, one, "acme"), "pro")
		for _, replica := range []*Clients{other, one} {
			replica.Retry()
			pass(time.Second)
		}
		for _, replica := range []*Clients{other, one} {
			expect(t, "after the write", planOf(t, replica, "acme"), "pro")
			expect(t, "a client that both have learnt of", planOf(t, replica, "globex"), "gold")
		}
	})
}

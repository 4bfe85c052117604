package identity

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// mapBackend is a shared store that a test can hold up or break.
type mapBackend struct {
	sync.Mutex
	values map[string][]byte
	broken atomic.Bool
	calls  atomic.Int64
	store  *sluice.Store
}

func (b *mapBackend) Update(_ context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	b.calls.Add(1)
	b.Lock()
	defer b.Unlock()
	if b.broken.Load() {
		return context.DeadlineExceeded
	}
	records := make([]sluice.Record, len(keys))
	for i, key := range keys {
		records[i].Value = b.values[key]
	}
	err := fn(time.Now(), records)
	for i, key := range keys {
		if err == nil && records[i].Changed {
			b.values[key] = records[i].Value
		}
	}
	return err
}

func twoReplicas(t *testing.T) (one, other *asking, backend *mapBackend) {
	backend = &mapBackend{values: map[string][]byte{}}
	store := must(sluice.NewStore(backend, sluice.StoreConfig{}))
	backend.store = store
	t.Cleanup(func() { store.Close(context.Background()) })
	return newAskingOn(t, store), newAskingOn(t, store), backend
}

// termsOf returns a client in words, "unknown" or "failed".
func (a *asking) termsOf(key string) string {
	found, err := a.clients(a.t.Context(), key)
	if err != nil {
		return "failed"
	} else if found == nil {
		return "unknown"
	}
	c, limits := found[0], map[string]string{}
	for rule, override := range c.Limits {
		limits[rule] = sluice.Policy(*override).String()
	}
	return fmt.Sprintf("%s %s %s %v %v", c.ID, c.Plan, c.Tenant, c.Account, limits)
}

func (a *asking) expectTerms(key, want string) {
	a.t.Helper()
	if got := a.termsOf(key); got != want {
		a.t.Errorf("%s is %q, want %q", key, got, want)
	}
}

func (a *asking) awaitTerms(key, want string) {
	a.t.Helper()
	testserver.Eventually(a.t, key+" is "+want, func() bool {
		a.clock.Advance(time.Second)
		return a.termsOf(key) == want
	})
}

func TestAnotherReplicaKnowsAClientAfterItsFirstRequest(t *testing.T) {
	one, other, backend := twoReplicas(t)
	other.expectTerms("api_key:acme", "unknown")
	one.answer.Store(`{"id": "acme", "plan": "pro", "tenant": "inc", "billing_start": "2026-01-02", "zone": "Asia/Tokyo",
		"limits": {"api": "5/h, 9/day", "slip": "5/1M"}, "key": "real-secret"}`)
	one.expect("real-secret", "pro", 1)
	other.expectTerms("api_key:acme", "acme pro inc {2026-01-02 Asia/Tokyo} map[api:5 per 1h, 9 per 1d]")
	other.expectTerms("user:acme", "unknown")
	if stored := fmt.Sprintf("%s", backend.values); strings.Contains(stored, "real-secret") {
		t.Errorf("the store has the secret: %s", stored)
	}
}

func TestOnlyAKeysFirstLookupWaitsForTheStore(t *testing.T) {
	one, other, backend := twoReplicas(t)
	backend.Lock()
	served := make(chan string, 2)
	for i := range int64(2) {
		go func() { served <- one.planOf("real", 0) }()
		one.awaitJoined(i + 1)
		testserver.Eventually(t, "the write is sent", func() bool { return backend.calls.Load() == 1 })
	}
	if len(served) > 0 {
		t.Error("a request was served before the store had its client")
	}
	backend.Unlock()
	if got := <-served + " " + <-served; got != "free free" {
		t.Errorf("the requests got %s", got)
	}

	backend.Lock()
	one.answer.Store(`{"id": "acme", "plan": "pro"}`)
	one.clock.Advance(time.Minute)
	one.expect("real", "pro", 2)
	one.expectTerms("api_key:acme", "acme pro  { } map[]")
	backend.Unlock()
	other.awaitTerms("api_key:acme", "acme pro  { } map[]")
}

func TestAWriteThatFailsFailsNoRequestAndIsRepairedByTheNextRefresh(t *testing.T) {
	one, other, backend := twoReplicas(t)
	backend.broken.Store(true)
	one.expect("real", "free", 1)
	other.expectTerms("api_key:acme", "failed")
	testserver.Eventually(t, "the breaker opens", func() bool { return !backend.store.Stats().Up })
	backend.broken.Store(false)
	testserver.Eventually(t, "the breaker closes", func() bool { return backend.store.Stats().Up })
	other.expectTerms("api_key:acme", "unknown")
	one.clock.Advance(15 * time.Second)
	one.expect("real", "free", 2)
	other.awaitTerms("api_key:acme", "acme free  { } map[]")
}

func TestAnIDThatAKeyQuotesIsFound(t *testing.T) {
	one, other, _ := twoReplicas(t)
	for i, id := range []string{"a + b", `"a"`, "Zoë"} {
		one.answer.Store(fmt.Sprintf(`{"id": %q, "plan": "pro"}`, id))
		one.expect(fmt.Sprint("real", i), "pro", int64(i+1))
		other.expectTerms(request.KeyPart("api_key", id), id+" pro  { } map[]")
	}
}

func TestStoredTermsThatThisReleaseCannotUseAreLeftOut(t *testing.T) {
	one, other, _ := twoReplicas(t)
	later := fleet.Terms{ID: "acme", Plan: "pro", Zone: "Mars/Olympus", Limits: map[string][]string{"a": {"5/h"}, "b": {"5/fortnight"}}}
	if err := one.shared.Put(t.Context(), later); err != nil {
		t.Fatal(err)
	}
	other.expectTerms("api_key:acme", "acme pro  { } map[a:5 per 1h]")
}

func TestAListedClientComesFromTheFileAndOthersOutlastANewLookupURL(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	if err := a.shared.Put(t.Context(), fleet.Terms{ID: "listed", Plan: "stored"}); err != nil {
		t.Fatal(err)
	}
	keys := &APIKeys{ByKey: map[string][]Client{"api_key:listed": {{Plan: "file"}}}, Lookup: &Lookup{URL: a.lookup.URL + "/new"}}
	id := New(Config{APIKeys: keys}, nil, nil, nil)
	id.UseLookups(&Identifier{apiKeys: &APIKeys{Lookup: a.lookup}, directory: a.directory}, a.shared, nil)
	for key, want := range map[string]string{"api_key:listed": "file", "api_key:acme": "free"} {
		if found, err := id.Clients(t.Context(), key); len(found) != 1 || found[0].Plan != want {
			t.Errorf("%s is %v with error %v, want the plan %s", key, found, err, want)
		}
	}
}

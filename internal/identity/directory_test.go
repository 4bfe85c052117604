package identity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/testkit/fakeclock"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// asking is a directory on a fake clock, before a service that knows every key that begins with "real".
type asking struct {
	*directory
	t      *testing.T
	clock  *fakeclock.Clock
	lookup *Lookup
	// answer is the body of a 200. Any other status is sent for every key.
	answer atomic.Value
	status atomic.Int64
	// held keeps the service from answering while it is locked.
	held  sync.RWMutex
	asked atomic.Int64
	// joined counts the requests that have begun a lookup, or joined one.
	joined atomic.Int64
}

func newAsking(t *testing.T) *asking {
	return newAskingOn(t, must(sluice.NewMemoryStore(sluice.StoreConfig{})))
}

func newAskingOn(t *testing.T, store *sluice.Store) *asking {
	clock, quiet := fakeclock.New(), slog.New(slog.DiscardHandler)
	shared := fleet.NewClients(fleet.ClientsConfig{Store: store, Timeout: time.Minute, Logger: quiet, Clock: clock.Now})
	a := &asking{directory: newDirectory(shared, quiet), t: t, clock: clock}
	a.now = a.clock.Now
	a.answer.Store(`{"id": "acme", "plan": "free"}`)
	a.status.Store(http.StatusOK)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		question, _ := io.ReadAll(r.Body)
		a.asked.Add(1)
		a.held.RLock()
		defer a.held.RUnlock()
		status := int(a.status.Load())
		if status == http.StatusOK && !strings.Contains(string(question), `"key":"real`) {
			status = http.StatusNotFound
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, a.answer.Load().(string))
	}))
	t.Cleanup(service.Close)
	a.lookup = &Lookup{URL: service.URL, SendKey: true, CacheTTL: 30 * time.Second, Timeout: time.Minute, Doubts: func(Client) []string { return nil }}
	return a
}

// planOf returns the key's plan, "unknown" or "failed".
func (a *asking) planOf(key string, address int) string {
	client, err := a.find(context.Background(), a.lookup, key, func() netip.Prefix {
		a.joined.Add(1)
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(address >> 8), byte(address)}), 32)
	})
	switch {
	case client != nil:
		return client.Plan
	case err != nil:
		return "failed"
	}
	return "unknown"
}

func (a *asking) awaitJoined(want int64) {
	a.t.Helper()
	testserver.Eventually(a.t, fmt.Sprint(want, " requests have needed a lookup"), func() bool { return a.joined.Load() == want })
}

// awaitLookup returns when no lookup of a key is in progress.
func (a *asking) awaitLookup(key string) {
	hash := sha256.Sum256([]byte(key))
	_, _, _ = a.lookups.Do(string(hash[:]), func() (any, error) { return nil, nil })
}

func (a *asking) expect(key, want string, lookups int64) {
	a.t.Helper()
	got := a.planOf(key, 0)
	if a.awaitLookup(key); got != want || a.asked.Load() != lookups {
		a.t.Errorf("%s is %s after %d lookups, want %s after %d", key, got, a.asked.Load(), want, lookups)
	}
}

func TestAKeyInUseIsRefreshedBeforeItsAnswerIsStale(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	a.answer.Store(`{"id": "acme", "plan": "pro"}`)
	a.clock.Advance(14 * time.Second)
	a.expect("real", "free", 1)
	a.clock.Advance(time.Second)
	a.expect("real", "free", 2)
	a.expect("real", "pro", 2)

	// A key that was idle waits for its answer, so a revoked one gets no request in.
	a.status.Store(http.StatusNotFound)
	a.clock.Advance(30 * time.Second)
	a.expect("real", "unknown", 3)
	a.expect("real", "unknown", 3)
	a.status.Store(http.StatusOK)
	a.clock.Advance(time.Second)
	a.expect("real", "pro", 4)
}

func TestAKnownKeyOutlastsAFailingServiceByAnHour(t *testing.T) {
	for name, fail := range map[string]func(*asking){
		"an error":     func(a *asking) { a.status.Store(http.StatusInternalServerError) },
		"a 401":        func(a *asking) { a.status.Store(http.StatusUnauthorized) },
		"a redirect":   func(a *asking) { a.status.Store(http.StatusTemporaryRedirect) },
		"a page":       func(a *asking) { a.answer.Store("<html>") },
		"no id":        func(a *asking) { a.answer.Store(`{"plan": "pro"}`) },
		"a line break": func(a *asking) { a.answer.Store(`{"id": "a\nb"}`) },
		"a huge body":  func(a *asking) { a.answer.Store(`{"id": "a", "x": "` + strings.Repeat("x", maxAnswerBytes) + `"}`) },
	} {
		t.Run(name, func(t *testing.T) {
			a := newAsking(t)
			a.expect("real", "free", 1)
			fail(a)
			a.clock.Advance(time.Hour)
			a.expect("real", "free", 2)
			a.expect("real", "free", 2)
			a.expect("real-but-unseen", "failed", 3)
			a.clock.Advance(time.Minute)
			a.expect("real", "failed", 4)
		})
	}
}

func TestASlipInAnAnswerLocksNobodyOut(t *testing.T) {
	for answer, want := range map[string]string{
		`{"id": 42, "tenant": 7, "plan": null}`:                           "42 7 0 0",
		`{"id": "a", "limits": {"x": "5/h, 9/min", "y": ["1/s"]}}`:        "a  2 0",
		`{"id": "a", "limits": {"x": 500, "y": [], "z": "1/s"}}`:          "a  1 2",
		`{"id": "a", "limits": [], "billing_start": 15, "zone": "Paris"}`: "a  0 2",
	} {
		parsed, err := parseAnswer([]byte(answer))
		if err != nil {
			t.Fatal(answer, err)
		}
		c, _, doubts := parsed.client(newDirectory(nil, nil).parse)
		if got := fmt.Sprintf("%s %s %d %d", c.ID, c.Tenant, len(c.Limits), len(doubts)); got != want {
			t.Errorf("%s gives %s, want %s", answer, got, want)
		}
	}
}

func TestOneFailureLetsNoRevokedKeyIn(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	a.status.Store(http.StatusInternalServerError)
	a.expect("other", "failed", 2)
	a.status.Store(http.StatusNotFound)
	a.clock.Advance(time.Minute)
	a.expect("real", "unknown", 3)
	// The client may have other keys, so its terms outlast this one.
	if got := a.termsOf("api_key:acme"); got != "acme free  { } map[]" {
		t.Errorf("its client is known as %q", got)
	}
}

func TestConcurrentRequestsCauseOneLookup(t *testing.T) {
	a := newAsking(t)
	a.held.Lock()
	var requests sync.WaitGroup
	for range 50 {
		requests.Go(func() {
			if got := a.planOf("real", 0); got != "free" {
				t.Errorf("the key is %s", got)
			}
		})
	}
	a.awaitJoined(50)
	a.held.Unlock()
	requests.Wait()
	a.expect("real", "free", 1)
}

func TestALookupThatIsHeldBackIsAFailureAndIsNotRemembered(t *testing.T) {
	a := newAsking(t)
	for i := range int64(10) {
		a.expect(fmt.Sprint("invented", i), "unknown", i+1)
	}
	a.expect("real", "failed", 10)
	a.clock.Advance(100 * time.Millisecond)
	a.expect("real", "free", 11)
}

func TestAFloodFromManyAddressesLeavesRoomForRefreshes(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	a.held.Lock()
	const addresses = 200
	var flood sync.WaitGroup
	for i := range addresses {
		flood.Go(func() { a.planOf(fmt.Sprint("invented", i), i+1) })
	}
	a.awaitJoined(1 + addresses)
	a.clock.Advance(20 * time.Second)
	if got := a.planOf("real", 0); got != "free" {
		t.Errorf("the known key is %s", got)
	}
	testserver.Eventually(t, "the refresh is sent", func() bool { return a.asked.Load() == 1+maxFirstLookups+1 })
	a.held.Unlock()
	flood.Wait()
	a.expect("real", "free", 2+addresses)
}

func TestABusyKeyBeginsOneRefresh(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	a.held.Lock()
	a.clock.Advance(20 * time.Second)
	for range 100 {
		a.planOf("real", 0)
	}
	if got := a.joined.Load(); got != 2 {
		t.Errorf("%d requests have joined a lookup, want 2", got)
	}
	a.held.Unlock()
	a.expect("real", "free", 2)
}

func TestARequestThatHasEndedBeginsNoLookup(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	caller := func() netip.Prefix { t.Error("a lookup has begun"); return netip.Prefix{} }
	for range 2 {
		a.clock.Advance(20 * time.Second)
		if client, _ := a.find(ended, a.lookup, "real", caller); client == nil {
			t.Error("the known key is forgotten")
		}
	}
	if client, err := a.find(ended, a.lookup, "real-but-unseen", caller); client != nil || err == nil {
		t.Errorf("a new key gives %v and the error %v, want it undecided", client, err)
	}
}

func TestMoreFaultsThanAreRememberedDoNotFloodTheLog(t *testing.T) {
	a := newAsking(t)
	var log strings.Builder
	a.logger = slog.New(slog.NewTextHandler(&log, nil))
	a.lookup.Doubts = func(c Client) []string { return []string{"the plan " + c.Plan} }
	synctest.Test(t, func(t *testing.T) {
		for i := range 4 * maxRemembered {
			a.accept(&answer{ID: "acme", Plan: name(fmt.Sprint(i / 2))}, a.lookup, false)
		}
		if got := strings.Count(log.String(), "has a fault"); got != maxRemembered+1 {
			t.Errorf("%d faults are logged, want %d", got, maxRemembered+1)
		}
	})
}

func TestAKeyThatTheServiceRefusesIsRevoked(t *testing.T) {
	for _, status := range []int64{http.StatusForbidden, http.StatusNotFound, http.StatusGone} {
		a := newAsking(t)
		a.expect("real", "free", 1)
		a.status.Store(status)
		a.clock.Advance(a.lookup.CacheTTL)
		a.expect("real", "unknown", 2)
	}
}

func TestARefreshThatIsHeldBackIsCountedAndLogged(t *testing.T) {
	a := newAsking(t)
	a.expect("real", "free", 1)
	var logs strings.Builder
	var counted []Failure
	a.logger, a.onFailure = slog.New(slog.NewTextHandler(&logs, nil)), func(f Failure) { counted = append(counted, f) }
	for range maxLookups {
		a.gate.running <- struct{}{}
	}
	a.lookup.Timeout = time.Millisecond
	a.clock.Advance(a.lookup.CacheTTL)
	if a.expect("real", "free", 1); !slices.Equal(counted, []Failure{RefreshHeldBack}) || !strings.Contains(logs.String(), "held back") {
		t.Errorf("counted %q, and logged %q", counted, &logs)
	}
}

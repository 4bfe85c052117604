package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/recent"
	"github.com/sluice/sluice/internal/store/remote"
)

const (
	maxCachedClients = 100_000
	// termsFreshFor is how long a replica trusts its copy of a client's terms.
	termsFreshFor = time.Second
	// An id that nobody knows is read this often in missingFor, so that a flood costs the store little.
	readsOfMissing = 3
	missingFor     = 100 * time.Millisecond
	maxMissing     = 10_000
	clientsPerCall = 128
	// defaultStoreTimeout is that of sluice.StoreConfig.
	defaultStoreTimeout = 250 * time.Millisecond
)

var errStoreDown = errors.New("the store is down")

// ClientsConfig holds the surroundings of Clients. Only Store is required.
type ClientsConfig struct {
	Store *sluice.Store
	// Timeout is the store's. No caller waits for longer.
	Timeout time.Duration
	Logger  *slog.Logger
	Clock   func() time.Time
}

// Clients keeps the terms of looked-up clients in the store, so that every replica resolves an id alike.
// It is safe for concurrent use.
//
// Its one goroutine runs only while there is work.
type Clients struct {
	records sluice.Backend
	// lasts is false for a memory store with no file, where the cache is all there is.
	lasts   func() bool
	up      func() bool
	suspect func()
	perCall int
	timeout func() time.Duration
	logger  *slog.Logger
	pacer   durations.LogPacer
	now     func() time.Time
	cache   *recent.Cache[string, cachedTerms]
	// missing is by termsKey, which bounds its size.
	missing *recent.Cache[string, misses]

	// mu also orders the changes to the cache.
	mu      sync.Mutex
	queue   clientQueue
	working bool
	// hung is set from when a caller gives up on the call in progress until that call ends.
	hung bool
	// unwritten has the terms that the store has not confirmed. They are newer than any that it has.
	unwritten map[string]cachedTerms
}

// misses counts the reads that have not found a client, since some time.
type misses struct {
	count int
	since time.Time
}

type cachedTerms struct {
	terms *Terms
	at    time.Time
}

// NewClients does no I/O.
func NewClients(cfg ClientsConfig) *Clients {
	c := &Clients{
		up: func() bool { return cfg.Store.Stats().Up }, suspect: (*core.Store)(cfg.Store).Suspect,
		perCall: clientsPerCall, unwritten: map[string]cachedTerms{},
		timeout: func() time.Duration { return cmp.Or(cfg.Timeout, defaultStoreTimeout) },
		logger:  cmp.Or(cfg.Logger, slog.Default()), now: cfg.Clock,
		cache: recent.New[string, cachedTerms](maxCachedClients), missing: recent.New[string, misses](maxMissing),
	}
	if shared := (*core.Store)(cfg.Store).Remote(); shared != nil && cfg.Timeout == 0 {
		c.timeout = shared.CurrentTimeout
	}
	if c.now == nil {
		c.now = time.Now
	}
	shared := cfg.Store.Stats().Shared
	c.records, c.lasts = RecordsOf(cfg.Store), func() bool { return shared || fileOf(cfg.Store) != nil }
	if bounder, ok := c.records.(remote.KeyBounder); ok && bounder.MaxKeysPerUpdate() > 0 {
		c.perCall = min(c.perCall, bounder.MaxKeysPerUpdate())
	}
	return c
}

// Find returns a client's terms, or nil if no replica has looked the client up. If the store cannot be
// read, it returns the last terms that this replica knew, however old, or else an error.
func (c *Clients) Find(ctx context.Context, id string) (*Terms, error) {
	cached, found := c.cache.Get(id)
	if !c.lasts() || found && c.now().Sub(cached.at) < termsFreshFor {
		return cached.terms, nil
	}
	c.mu.Lock()
	newest, unwritten := c.unwritten[id]
	c.mu.Unlock()
	if unwritten {
		return newest.terms, nil
	}
	key := termsKey(id)
	missed, _ := c.missing.Get(key)
	if c.now().Sub(missed.since) >= missingFor {
		missed = misses{since: c.now()}
	} else if missed.count >= readsOfMissing {
		return cached.terms, nil
	}
	terms, err := c.read(ctx, id)
	if err == nil && terms == nil {
		c.missing.Add(key, misses{missed.count + 1, missed.since})
		// If the store has lost the record, the client's next lookup writes it again.
		return cached.terms, nil
	} else if err == nil {
		return terms, nil
	}
	// A lookup may have ended during the wait.
	if cached, found = c.cache.Get(id); found {
		return cached.terms, nil
	}
	return nil, fmt.Errorf("cannot read the client's terms: %w", err)
}

func (c *Clients) read(ctx context.Context, id string) (*Terms, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The id may be a small part of a large request, and the queue would keep all of that alive.
	job, err := c.submit(strings.Clone(id), nil, true)
	if err != nil {
		return nil, err
	}
	return c.await(ctx, job)
}

// Put has the store keep a client's terms, and waits for that for at most the timeout. It does not wait
// while the store is down. After an error this replica knows the terms, and Retry writes them.
func (c *Clients) Put(ctx context.Context, terms Terms) error {
	job, err := c.submit(terms.ID, &terms, true)
	if job != nil {
		_, err = c.await(ctx, job)
	}
	return err
}

// PutLater is Put without the wait. The write goes after those that someone waits for.
func (c *Clients) PutLater(terms Terms) {
	_, _ = c.submit(terms.ID, &terms, false) // Retry makes up for a failure
}

// Retry queues the writes that have failed. Each gives way to terms that another replica has learnt since.
func (c *Clients) Retry() {
	if !c.up() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, failed := range c.unwritten {
		if c.hung || c.queue.willWrite(id) {
			continue
		}
		if job, err := c.enqueue(id, failed.terms, false); err == nil {
			job.learnt, job.retried = failed.at, true
		}
	}
}

// Rewrite has Retry write all the terms that this replica knows, to a store that has lost its data.
func (c *Clients) Rewrite() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range c.cache.Keys() {
		if _, listed := c.unwritten[id]; !listed && len(c.unwritten) < maxCachedClients {
			c.unwritten[id], _ = c.cache.Get(id)
		}
	}
}

// submit queues a read or, with terms, a write. It returns no job for a memory store.
func (c *Clients) submit(id string, terms *Terms, awaited bool) (*clientJob, error) {
	lasts, up := c.lasts(), c.up()
	c.mu.Lock()
	defer c.mu.Unlock()
	if terms != nil {
		c.cache.Add(id, cachedTerms{terms, c.now()})
	}
	if !lasts {
		return nil, nil
	}
	if _, listed := c.unwritten[id]; terms != nil && (listed || len(c.unwritten) < maxCachedClients) {
		c.unwritten[id] = cachedTerms{terms, c.now()}
	}
	if !up || c.hung {
		return nil, errStoreDown
	}
	job, err := c.enqueue(id, terms, awaited)
	if err == nil && terms != nil {
		job.learnt, job.retried = c.now(), false
	}
	return job, err
}

// enqueue needs the lock.
func (c *Clients) enqueue(id string, terms *Terms, awaited bool) (*clientJob, error) {
	job, err := c.queue.add(id, terms, awaited)
	if err == nil && !c.working {
		c.working = true
		go c.work()
	}
	return job, err
}

func (c *Clients) await(ctx context.Context, job *clientJob) (*Terms, error) {
	timeout := time.NewTimer(c.timeout())
	defer timeout.Stop()
	select {
	case <-job.done:
		return job.stored, job.err
	case <-timeout.C:
		c.mu.Lock()
		c.hung = c.working
		c.mu.Unlock()
		c.suspect()
		return nil, fmt.Errorf("the store gave no answer within %s", c.timeout())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// work makes one call at a time, so that any number of clients take one of the store's connections.
func (c *Clients) work() {
	for jobs := c.next(); len(jobs) > 0; jobs = c.next() {
		began := c.now()
		c.finish(jobs, began, c.exchange(jobs))
	}
}

func (c *Clients) next() []*clientJob {
	c.mu.Lock()
	defer c.mu.Unlock()
	jobs := c.queue.take(c.perCall)
	c.working, c.hung = len(jobs) > 0, false
	return jobs
}

// exchange does not use update, since a record that is locked or damaged must fail alone.
func (c *Clients) exchange(jobs []*clientJob) error {
	if !c.up() {
		return errStoreDown
	}
	keys := make([]string, len(jobs))
	for i, job := range jobs {
		keys[i] = job.key
	}
	ctx, cancel := context.WithTimeout(context.Background(), max(callTimeout, c.timeout()))
	defer cancel()
	return c.records.Update(ctx, keys, func(_ time.Time, records []sluice.Record) error {
		for i, job := range jobs {
			job.stored, job.err = job.reconcile(&records[i])
		}
		return nil
	})
}

func (c *Clients) finish(jobs []*clientJob, began time.Time, failure error) {
	var worst error
	c.mu.Lock()
	for _, job := range jobs {
		if failure != nil {
			job.stored, job.err = nil, failure
		} else if c.unwritten[job.id].terms == job.wanted {
			delete(c.unwritten, job.id)
		}
		if _, newer := c.unwritten[job.id]; job.stored != nil && !newer {
			c.cache.Add(job.id, cachedTerms{job.stored, began})
		}
		worst = cmp.Or(worst, job.err)
		close(job.done)
	}
	c.mu.Unlock()
	if failure != nil {
		c.suspect()
	}
	// An outage that requests have met is logged already.
	if worst != nil && c.up() && c.pacer.DueEvery(time.Minute) {
		c.logger.Warn("cannot share some clients' terms with other replicas", "error", worst)
	}
}

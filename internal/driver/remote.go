package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed is the error of any operation on a closed store.
var ErrClosed = errors.New("sluice: store is closed")

// Failure is an error of the store, as opposed to one of the caller.
type Failure struct{ Cause error }

func (f *Failure) Error() string { return "sluice: store: " + f.Cause.Error() }
func (f *Failure) Unwrap() error { return f.Cause }

// Call is one atomic step: a single operation, or a take-all on distinct buckets.
type Call struct {
	Claims []Claim
	// Keys holds each claim's stored key.
	Keys []string
	// Rows holds each claim's place in the call's Ledger.
	Rows []int
	// Slot is the Partitioner's slot for all of Keys.
	Slot int
	// Err fails this call alone.
	Err error

	done      chan struct{}
	timer     *time.Timer
	abandoned atomic.Bool
	// late is set if the caller left because of the store's timeout.
	late atomic.Bool
}

// Batch is calls that leave together. Their order holds for each key.
type Batch struct {
	Calls []*Call
	// Clock, if set, replaces the server's.
	Clock func() time.Time
}

// Executor runs batches on a remote store.
type Executor interface {
	// Execute gives every call its outcomes or an Err, or fails them all by
	// returning an error. It never resends a write that may have run.
	Execute(ctx context.Context, batch Batch) error
}

// Partitioner is an Executor whose keys are spread over nodes that fail apart,
// and that is atomic only within a slot.
type Partitioner interface {
	// Partition locates a stored key without waiting on the network.
	Partition(key string) (node string, slot int)
}

// Config is a Remote's settings, with defaults already applied.
type Config struct {
	Timeout time.Duration
	Clock   func() time.Time
	// Local is the clock of this process, which Clock replaces too.
	Local        *Clock
	Logger       *slog.Logger
	RefusalCache bool
}

// Remote carries claims to an Executor.
type Remote struct {
	Config
	Stats Stats

	executor    Executor
	partitioner Partitioner
	punctual    bool
	refusals    *refusalCache
	leases      leaseTable
	timedOut    *Failure
	calls       sync.Pool
	lastWarning atomic.Int64

	mu      sync.RWMutex
	lanes   map[string]*lane
	closed  bool
	closing chan struct{}
	runners sync.WaitGroup
}

// NewRemote returns a Remote. It starts nothing until it is first used.
func NewRemote(executor Executor, cfg Config) *Remote {
	r := &Remote{
		Config: cfg, executor: executor, lanes: map[string]*lane{}, closing: make(chan struct{}),
		timedOut: &Failure{fmt.Errorf("no answer within %s", cfg.Timeout)},
	}
	r.leases = leaseTable{remote: r, clock: cfg.Local, leases: map[bucketID]*lease{}}
	r.partitioner, _ = executor.(Partitioner)
	if p, ok := executor.(Punctual); ok {
		r.punctual = p.KeepsDeadlines()
	}
	if cfg.RefusalCache {
		r.refusals = &refusalCache{clock: cfg.Local}
	}
	r.calls.New = func() any { return &Call{done: make(chan struct{}, 1), timer: time.NewTimer(cfg.Timeout)} }
	return r
}

// DoOne is Do for one claim, whose Now is the local time.
func (r *Remote) DoOne(ctx context.Context, c *Claim) error {
	if l := c.Profile.firstLease.Load(); l != nil && l.key == c.Key && refusable(c.Op.Verb) && l.spend(c, c.Now.Micros) {
		return nil
	}
	claims := [1]Claim{*c}
	err := r.Do(ctx, claims[:])
	c.Outcome = claims[0].Outcome
	return err
}

// Do runs one claim, or a take-all on distinct buckets. The error is the
// context's, ErrClosed or a *Failure. In a refused take-all, a claim whose
// bucket was not consulted is left allowed and without a Bucket.
func (r *Remote) Do(ctx context.Context, claims []Claim) error {
	timeout := r.Timeout
	if r.refusals != nil {
		verdict := r.refusals.judge(claims)
		if verdict.await != nil {
			start := time.Now()
			select {
			case <-verdict.await:
			case <-ctx.Done():
				return ctx.Err()
			}
			verdict, timeout = r.refusals.judge(claims), timeout-time.Since(start)
		}
		if verdict.refused {
			return nil
		}
		if verdict.renews != nil {
			defer r.refusals.renewed(verdict.renews)
		}
	}
	if anyLeased(claims) {
		return r.leases.do(ctx, claims, timeout)
	}
	return r.doInStore(ctx, claims, timeout)
}

func (r *Remote) doInStore(ctx context.Context, claims []Claim, timeout time.Duration) (err error) {
	if r.partitioner != nil && len(claims) > 1 {
		err = r.doAcrossSlots(ctx, claims, timeout)
	} else {
		err = r.send(ctx, claims, timeout)
	}
	if err != nil {
		if _, failed := errors.AsType[*Failure](err); failed {
			r.Stats.Errors.Add(1)
		}
	}
	return err
}

// send queues claims of one slot, and waits for their outcomes. The batch works
// on a copy, so a caller can leave while it is in flight.
func (r *Remote) send(ctx context.Context, claims []Claim, timeout time.Duration) error {
	call, _ := r.calls.Get().(*Call)
	call.Claims, call.Keys, call.Err = append(call.Claims[:0], claims...), call.Keys[:0], nil
	for i := range claims {
		call.Keys = append(call.Keys, claims[i].Profile.StoredKey(claims[i].Key))
	}
	l, hasTurn, err := r.enqueue(call, r.mayGoDirect(ctx, timeout))
	if err != nil {
		r.calls.Put(call)
		return err
	}
	if hasTurn {
		l.sendDirect(call)
	} else if err := call.await(ctx, timeout, r.timedOut); err != nil {
		return err
	}
	if err = call.Err; err == nil {
		for i := range claims {
			claims[i].Outcome = call.Claims[i].Outcome
		}
	}
	r.calls.Put(call)
	return err
}

func (c *Call) await(ctx context.Context, timeout time.Duration, timedOut error) (err error) {
	c.timer.Reset(timeout)
	defer c.timer.Stop()
	select {
	case <-c.done:
		return nil
	case <-c.timer.C:
		err = timedOut
		c.late.Store(true)
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.abandoned.Store(true)
	if len(c.done) > 0 {
		// The answer came at the same moment, and its tokens are spent.
		<-c.done
		c.abandoned.Store(false)
		c.late.Store(false)
		return nil
	}
	return err
}

func (r *Remote) enqueue(call *Call, direct bool) (l *lane, hasTurn bool, err error) {
	var node string
	if r.partitioner != nil {
		node, call.Slot = r.partitioner.Partition(call.Keys[0])
	}
	r.mu.RLock()
	l = r.lanes[node]
	if l != nil && !r.closed {
		defer r.mu.RUnlock()
		hasTurn, err = l.push(call, direct)
		return l, hasTurn, err
	}
	r.mu.RUnlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, false, ErrClosed
	}
	if r.lanes[node] == nil {
		r.lanes[node] = startLane(r, node)
	}
	l = r.lanes[node]
	hasTurn, err = l.push(call, direct)
	return l, hasTurn, err
}

// Close returns the leases, refuses new calls and waits for the queued ones.
func (r *Remote) Close(ctx context.Context) error {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		r.leases.close()
		r.mu.Lock()
		if !r.closed {
			r.closed = true
			close(r.closing)
		}
		r.mu.Unlock()
		r.runners.Wait()
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

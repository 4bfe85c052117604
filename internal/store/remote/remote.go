// Package remote carries claims to a shared store. It holds what all such stores
// have in common: batching, the timeout, the breaker, the refusal cache and leases.
package remote

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
)

// TimeoutsPerWait bounds a call's whole wait, with the delays of this process.
const TimeoutsPerWait = 4

// Config is a Remote's settings, with defaults already applied.
type Config struct {
	// Timeout is how long the store may be silent.
	Timeout time.Duration
	// SlotTTL is how long this replica's slots last without renewal.
	SlotTTL time.Duration
	Clock   func() time.Time
	// Local is the clock of this process, which Clock replaces too.
	Local        *claim.Clock
	Logger       *slog.Logger
	RefusalCache bool
}

// Remote carries claims to an Executor.
type Remote struct {
	Config
	Stats Stats

	executor       Executor
	partitioner    Partitioner
	slotter        HashSlotter
	progress       ProgressReporter
	stretcher      Stretcher
	overlapper     Overlapper
	tags           slotTags
	keepsDeadlines bool
	largestBatch   int
	mostKeys       int
	refusals       *refusalCache
	leases         leaseTable
	backlog        backlog
	holdings       holdings
	calls          sync.Pool
	warnings       durations.LogPacer
	suspected      atomic.Bool
	// backAt is the uptime at which a breaker last closed, and lastOutage is when that outage began.
	backAt, lastOutage atomic.Int64

	// timedOut blames the store's silence, and overloaded the wait as a whole.
	timedOut, overloaded *Failure

	// mu guards changes to nodes, which has each *node by its name, and to closed.
	mu      sync.Mutex
	nodes   sync.Map
	closed  atomic.Bool
	closing chan struct{}
	runners sync.WaitGroup
}

// New returns a Remote. It starts nothing until it is first used.
func New(executor Executor, cfg Config) *Remote {
	r := &Remote{
		Config: cfg, executor: executor, closing: make(chan struct{}),
	}
	r.timedOut = &Failure{Cause: &overdue{"no answer within %s", r.CurrentTimeout}}
	r.overloaded = &Failure{Cause: &overdue{"a call waited for over %s, as this process or the store is overloaded", r.longestWait}, Busy: true}
	r.leases = leaseTable{remote: r, clock: cfg.Local}
	r.backlog.remote, r.holdings.remote = r, r
	r.partitioner, _ = executor.(Partitioner)
	r.slotter, _ = executor.(HashSlotter)
	r.progress, _ = executor.(ProgressReporter)
	r.stretcher, _ = executor.(Stretcher)
	if keeper, ok := executor.(DeadlineKeeper); ok && keeper.KeepsDeadlines() {
		r.keepsDeadlines = true
		r.overlapper, _ = executor.(Overlapper)
	}
	r.largestBatch = maxBatchClaims
	if batcher, ok := executor.(LargeBatcher); ok && batcher.TakesLargeBatches() {
		r.largestBatch = int(min(max(cfg.Timeout/timeoutPerClaim, maxBatchClaims), maxLargeBatchClaims))
	}
	if bounder, ok := executor.(KeyBounder); ok {
		r.mostKeys = bounder.MaxKeysPerUpdate()
	}
	if cfg.RefusalCache {
		r.refusals = &refusalCache{clock: cfg.Local}
	}
	r.calls.New = func() any { return &Call{result: make(chan error, 1)} }
	return r
}

// Do runs claims on distinct buckets as one step, at the local time now. The first one's verb says how they
// travel. In a refused take-all, a claim whose bucket was not consulted is left allowed and without a
// Bucket. The error is a *Failure if the store is to blame.
func (r *Remote) Do(ctx context.Context, claims []claim.Claim, now meter.Instant) error {
	if c := &claims[0]; len(claims) == 1 && c.Profile.Lease > 0 && c.Op.Verb.Has(meter.Refusable) {
		if l := termsOf(c.Profile).first.Load(); l != nil && l.key == c.Key && l.spend(c, now.Micros) {
			return nil
		}
	}
	return r.do(ctx, claims)
}

func (r *Remote) do(ctx context.Context, claims []claim.Claim) (err error) {
	patience := r.longestWait()
	r.noteRelease(claims)
	if claims[len(claims)-1].IsMarker() {
		// Only the store knows a repeat, which must neither be refused nor paid for here.
		return r.doMarked(ctx, claims)
	}
	if r.refusals != nil {
		verdict := r.refusals.judge(claims)
		// Only the queue bounds the number of spare calls, so they must not wait anywhere else.
		if verdict.awaits != nil && !claims[0].Profile.Spare {
			start := time.Now()
			if err := r.awaitRenewal(ctx, verdict.awaits); err != nil {
				return err
			}
			verdict, patience = r.refusals.judge(claims), patience-time.Since(start)
		}
		if verdict.refused {
			return nil
		}
		if verdict.renews != nil {
			defer func() { r.refusals.renewed(verdict.renews, err) }()
		}
	}
	if anyLeased(claims) {
		return r.leases.do(ctx, claims, patience)
	}
	return r.doInStore(ctx, claims, patience)
}

// noteRelease must see each call that may give slots back. Such a call has claims of no other kind.
func (r *Remote) noteRelease(claims []claim.Claim) {
	if first := &claims[0]; first.Op.Verb.Has(meter.Returns) && first.OnSlots() {
		r.holdings.release(claims)
	}
}

// awaitRenewal shares the failure of the caller who renews an entry. To ask the
// store after it would be to wait out a second timeout.
func (r *Remote) awaitRenewal(ctx context.Context, entry *refusal) error {
	select {
	case <-entry.renewal:
		return r.count(entry.renewalFailure)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Remote) doInStore(ctx context.Context, claims []claim.Claim, patience time.Duration) error {
	if len(claims) == 1 || !r.hasHashSlots() {
		if err := r.send(ctx, claims, patience); !errors.Is(err, ErrSpansHashSlots) {
			return r.count(err)
		}
	}
	return r.count(r.doInSteps(ctx, claims, r.groupByHashSlot(claims), patience))
}

// count adds an error to the statistics, and returns it.
func (r *Remote) count(err error) error {
	switch {
	case err == nil:
	case errors.Is(err, errNoRoom):
		r.Stats.Dropped.Add(1)
	case IsFailure(err):
		r.Stats.Errors.Add(1)
		if errors.Is(err, r.overloaded) {
			r.warn(r.overloaded.Cause)
		}
	}
	return err
}

// send queues claims of one slot, and waits for their outcomes. The batch works
// on a copy, so a caller can leave while it is in flight.
func (r *Remote) send(ctx context.Context, claims []claim.Claim, patience time.Duration) error {
	call := r.newCall(claims)
	call.due = r.dueAfter(patience)
	if idle := r.submit(call, r.mayGoDirect(ctx, patience)); idle != nil {
		idle.sendDirect(call)
	}
	if err := call.await(ctx); err != nil {
		if IsFailure(err) {
			err = failedCall{err, call.Keys, &call.fate}
		}
		return err
	}
	for i := range claims {
		claims[i].Outcome = call.Claims[i].Outcome
	}
	if !call.durable {
		r.calls.Put(call)
	}
	return nil
}

func (r *Remote) newCall(claims []claim.Claim) *Call {
	call, _ := r.calls.Get().(*Call)
	call.Claims, call.Keys, call.ids = append(call.Claims[:0], claims...), call.Keys[:0], call.ids[:0]
	call.slots = false
	for i := range call.Claims {
		c := &call.Claims[i]
		call.slots = call.slots || c.OnSlots()
		call.Keys, call.ids = append(call.Keys, c.Profile.StoredKey(c.Key)), append(call.ids, idOf(c))
		if i > 0 && c.IsMarker() {
			call.Keys[i] += r.tagBeside(call.Keys[0])
		}
		c.Key, c.Cached, c.Witness = "", false, c.Witness.Another()
	}
	first := &claims[0]
	call.spare, call.durable = first.Profile.Spare, first.Durable()
	call.answered.Store(false)
	return call
}

// mayGoDirect reports whether a caller can wait for as long as a batch may take.
func (r *Remote) mayGoDirect(ctx context.Context, patience time.Duration) bool {
	if !r.keepsDeadlines || patience < r.Timeout {
		return false
	}
	deadline, bounded := ctx.Deadline()
	return !bounded || time.Until(deadline) >= r.Timeout
}

// submit queues a call on its node, or fails it. If direct is set and the node is
// idle, it returns the node instead, and the caller must call sendDirect.
func (r *Remote) submit(call *Call, direct bool) (idle *node) {
	var name string
	if r.partitioner != nil {
		name, call.HashSlot = r.partitioner.Partition(call.Keys[0])
	}
	call.Err, call.Retriable = nil, false
	idle, err := r.push(name, call, direct)
	if err != nil {
		r.fail(call, err, true)
	}
	return idle
}

func (r *Remote) node(name string) *node {
	found, _ := r.nodes.Load(name)
	n, _ := found.(*node)
	return n
}

// push takes the lock only to start a node.
func (r *Remote) push(name string, call *Call, direct bool) (idle *node, err error) {
	if n := r.node(name); n != nil && !r.closed.Load() {
		if !call.spare && n.intake.offer(call) {
			n.alarmBy(call)
			return nil, nil
		} else if idle, err = n.push(call, direct); !errors.Is(err, errGone) {
			return idle, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Load() {
		return nil, ErrClosed
	}
	n := r.node(name)
	if n == nil {
		n = startNode(r, name)
		r.nodes.Store(name, n)
	}
	return n.push(call, direct)
}

// fail answers a call that nothing holds any more. A durable one goes to the
// backlog, if it is safe to send again.
func (r *Remote) fail(call *Call, err error, retriable bool) {
	if call.durable && (!retriable || !r.backlog.add(call)) {
		r.backlog.end(call, false)
	}
	if retriable {
		call.fate.learn(false)
	}
	call.answer(err)
}

// Close returns the leases and the slots, refuses new calls and waits for the queued ones.
func (r *Remote) Close(ctx context.Context) error {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		r.leases.close()
		r.holdings.close()
		r.backlog.close()
		r.mu.Lock()
		if !r.closed.Swap(true) {
			for _, n := range r.nodes.Range {
				n.(*node).close()
			}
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

package remote

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store/claim"
)

var (
	// ErrClosed is the error of any operation on a closed store.
	ErrClosed = errors.New("sluice: store is closed")
	// ErrSpansHashSlots is the Err of a call that a HashSlotter has not run. Its claims are then sent slot by slot.
	ErrSpansHashSlots = errors.New("the keys of a call are in different hash slots")
	// ErrLocked is the Err of a record that stays locked by another, on a store that is answering.
	ErrLocked = errors.New("another transaction holds the bucket's lock")
	// errNoRoom is no Failure, since the store is sound and no fallback should decide.
	errNoRoom = errors.New("sluice: the store has no room for a spare call")
)

// Failure is an error of the store, as opposed to one of the caller.
type Failure struct {
	Cause error
	// Since is, while a breaker is open, when the store began to fail, on the local clock.
	Since int64
	// Busy says that the store is answering, but could not be waited for.
	Busy bool
	// TermsUnknown says that the failure has left a customer's terms unknown.
	TermsUnknown bool
}

func (f *Failure) Error() string { return "sluice: store: " + f.Cause.Error() }
func (f *Failure) Unwrap() error { return f.Cause }

// IsFailure reports whether err is the store's.
func IsFailure(err error) bool {
	_, failed := errors.AsType[*Failure](err)
	return failed
}

// Call is one atomic step: a single operation, or a take-all on distinct buckets.
type Call struct {
	// Claims have no Key. A client may choose a long one, and a call can outlive its request.
	Claims []claim.Claim
	// Keys holds each claim's stored key.
	Keys []string
	// Rows holds each claim's place in the call's Ledger.
	Rows []int
	// HashSlot is the slot of all of Keys, on an Executor that has slots.
	HashSlot int
	// Err fails this call alone.
	Err error
	// Retriable is an Executor's word that a failed call changed nothing, and may succeed later.
	Retriable bool

	// ids holds each claim's bucket, for the refusal cache.
	ids []bucketID
	// spare and durable are from the profile's Handling.
	spare, durable bool
	// slots is set if any claim is on an in-flight limit.
	slots bool
	// postponed is set once a durable call has been in the backlog.
	postponed bool
	// queuedAt is the node's silence clock when the call arrived.
	queuedAt time.Duration
	// due is the uptime at which its caller stops waiting, or 0 if only the store's silence ends that.
	due time.Duration
	// older is the call before it in an intake.
	older *Call

	// answered is set by whoever ends the caller's wait first.
	answered atomic.Bool
	result   chan error
	fate     fate
}

// answer ends the caller's wait, unless it has ended. After a nil error the
// caller reads the outcomes, and may reuse the call.
func (c *Call) answer(err error) (first bool) {
	first = !c.answered.Swap(true)
	if first {
		c.result <- err
	}
	return first
}

func (c *Call) onSlots() bool { return c.slots }

// wanted reports whether a queued call is still to be sent.
func (c *Call) wanted() bool { return c.durable || !c.answered.Load() }

// timed reports whether an alarm must end the call's wait.
func (c *Call) timed() bool { return c.due != 0 && !c.answered.Load() }

// await returns the call's answer, which its node's alarm gives if the store does not.
func (c *Call) await(ctx context.Context) error {
	if !c.answered.Load() && ctx.Done() != nil {
		select {
		case err := <-c.result:
			return err
		case <-ctx.Done():
			c.answer(ctx.Err())
		}
	}
	// If the store answered at the same moment, its tokens are spent and its answer stands.
	return <-c.result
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

// HashSlotter is an Executor on one node, which may turn out to be atomic only within a hash slot.
type HashSlotter interface {
	// HasHashSlots may turn true during a batch, when the server has said so. It then stays true.
	HasHashSlots() bool
	HashSlot(key string) int
}

// Partitioner is an Executor whose keys are spread over nodes that fail apart,
// and that is atomic only within a slot.
type Partitioner interface {
	// Partition locates a stored key without waiting on the network.
	Partition(key string) (node string, slot int)
}

// LargeBatcher is an Executor, or a sluice.Backend, that may take batches of over 256 claims.
type LargeBatcher interface {
	TakesLargeBatches() bool
}

// KeyBounder is an Executor, or a sluice.Backend, that may bound the distinct keys of a batch. 0 is no bound.
type KeyBounder interface {
	MaxKeysPerUpdate() int
}

// ProgressReporter is an Executor, or a sluice.Backend, that can tell a busy or distant store from a silent one.
type ProgressReporter interface {
	// MadeProgress reports that the store has answered an update since the last call, or that an update waits
	// there in line for a lock. Only the watchdog calls it.
	MadeProgress() bool
}

// DeadlineKeeper is an Executor that may return by its context's deadline
// unaided. A lone caller then sends its own call, since waking the node's runner
// and being woken by it can cost as much as a round trip to a nearby server.
//
// That caller notices a cancellation only when its call ends. Its timeout is
// also plain elapsed time, because nothing can extend a socket's deadline.
type DeadlineKeeper interface {
	KeepsDeadlines() bool
}

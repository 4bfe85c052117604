package remote

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A batch blocks Redis while it runs, and holds a PostgreSQL lock per key.
	maxBatchClaims = 256
	// A busy process is slow to see each answer, so a long queue leaves in larger batches.
	maxLargeBatchClaims = 1024
	// timeoutPerClaim keeps a large batch from taking so long that it passes for silence.
	timeoutPerClaim = 240 * time.Microsecond
	maxQueuedCalls  = 65_536
	// Each spare call holds a goroutine that no request accounts for.
	maxSpareCalls = 2048
	// A cluster's node that gets no call for this long may have left, and is forgotten.
	retireAfter = time.Minute
)

var errQueueFull = &Failure{Cause: errors.New("too many calls are waiting"), Busy: true}

var errGone = errors.New("the node takes no more calls")

// node is the queues and the breaker of one server. A key is in one batch at a
// time, which keeps its calls in order; those that arrive meanwhile form the next.
// A goroutine, the runner, sends the batches. Under load there may be two.
type node struct {
	remote *Remote
	name   string
	wake   chan struct{}
	// sender is full while a caller sends its own call. The runner waits for it.
	sender chan struct{}
	intake intake

	mu sync.Mutex
	// queue goes first. The calls in spare fill whatever room it leaves in a batch.
	queue, spare []*Call
	// gone is set once the node has retired, or the store has closed.
	gone bool
	// outage is set while the breaker is open.
	outage *Failure
	// lastWasLone reports that the runner's last batch had one call.
	lastWasLone bool
	// idle reports that this batch succeeded, and that the runner has nothing to do.
	idle bool
	// silence is a clock that runs only while the store keeps a batch waiting.
	silence time.Duration
	// answeredAt is that clock's reading at the store's last answer.
	answeredAt time.Duration
	overlap    overlap
	alarm      alarm

	// hung counts the batches that were given up and have not returned.
	hung atomic.Int32

	// failures counts failed batches in a row, failingSince is the time of the first, and lastFailure is
	// the latest. They change under breaker, which is taken before mu.
	breaker      sync.Mutex
	failures     atomic.Int32
	failingSince int64
	lastFailure  *Failure
}

func startNode(r *Remote, name string) *node {
	n := &node{remote: r, name: name, wake: make(chan struct{}, 1), sender: make(chan struct{}, 1)}
	n.alarm.at.Store(int64(notDue))
	r.runners.Add(1)
	go n.run(0, nil)
	return n
}

// push queues a call. If direct is set and the node is idle, it makes the caller
// the sender instead, and returns n.
func (n *node) push(call *Call, direct bool) (idle *node, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.catchUp()
	waiting := len(n.queue) + len(n.spare)
	switch {
	case n.gone:
		return nil, errGone
	case n.outage != nil:
		return nil, n.outage
	case call.spare && len(n.spare) >= maxSpareCalls:
		return nil, errNoRoom
	case !call.spare && len(n.queue) >= maxQueuedCalls:
		n.remote.warn(errQueueFull.Cause)
		return nil, errQueueFull
	case direct && n.idle && waiting == 0 && trySend(n.sender):
		return n, nil
	}
	if call.queuedAt = n.silence; call.timed() {
		n.setAlarm(call.due)
	}
	if call.spare {
		n.spare = append(n.spare, call)
	} else {
		n.queue = append(n.queue, call)
	}
	if waiting == 0 {
		trySend(n.wake)
	}
	return nil, nil
}

func trySend(signal chan<- struct{}) bool {
	select {
	case signal <- struct{}{}:
		return true
	default:
		return false
	}
}

// run sends batches, after any that it is given, as runner 0 or 1. It ends when the store closes, the node
// retires or the other runner is enough, or when a batch hangs and another goroutine takes over.
func (n *node) run(runner int, batch []*Call) {
	if batch == nil {
		batch = n.next(nil, runner)
	}
	for ; len(batch) > 0; batch = n.next(batch[:0], runner) {
		if abandoned := n.send(&flight{calls: batch, runner: runner}); abandoned {
			return
		}
		if len(batch) >= 2*minOverlapCalls && n.remote.overlapper != nil {
			n.testOverlap()
		}
		if len(batch) > 1 && !n.hasFullBatch() {
			// The callers just answered often ask again at once. Letting them run
			// first fills the next batch, and costs nothing if none is runnable.
			runtime.Gosched()
		}
		clear(batch)
	}
	n.remote.runners.Done()
}

func (n *node) hasFullBatch() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.catchUp()
	return len(n.queue) >= maxBatchClaims
}

// next waits for calls to send. It returns none if the runner is to end.
func (n *node) next(batch []*Call, runner int) []*Call {
	// One of two runners ends at a failure, so the breaker opens only on one that is alone.
	if n.failures.Load() >= failuresToOpen {
		if probe := n.awaitProbe(); probe != nil {
			return append(batch, probe)
		}
	}
	for {
		popped, alone := n.pop(batch, runner)
		if len(popped) > 0 || !alone {
			return popped
		}
		var unused <-chan time.Time
		if n.remote.partitioner != nil {
			unused = time.After(retireAfter)
		}
		select {
		case <-n.wake:
		case <-n.remote.closing:
			popped, _ = n.pop(batch, runner)
			return popped
		case <-unused:
			if n.retire() {
				return nil
			}
		}
	}
}

func (n *node) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gone = true
}

// retire removes the node, unless a call has just come. The next call for it starts a new one.
func (n *node) retire() bool {
	n.remote.mu.Lock()
	defer n.remote.mu.Unlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	unused := len(n.queue)+len(n.spare)+len(n.sender) == 0
	if unused {
		n.gone = true
		n.remote.nodes.Delete(n.name)
	}
	return unused
}

// pop moves the oldest calls that are still wanted into batch.
func (n *node) pop(batch []*Call, runner int) (_ []*Call, alone bool) {
	n.sender <- struct{}{}
	defer func() { <-n.sender }()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.overlap.running {
		n.catchUp()
		return n.moveApart(batch, runner), false
	}
	n.gather(false)
	keys := keyRoom{most: n.remote.mostKeys}
	batch, claims := n.share(batch, runner)
	if !n.overlap.running {
		batch, claims = moveWanted(batch, claims, &n.queue, n.remote.largestBatch, &keys)
	}
	batch, _ = moveWanted(batch, claims, &n.spare, maxBatchClaims, &keys)
	if len(batch) > 0 {
		n.alarm.sent[runner] = append(n.alarm.sent[runner][:0], batch...)
		n.lastWasLone = len(batch) == 1
		n.gather(n.outage == nil)
	}
	n.idle = len(batch) == 0 && n.lastWasLone && n.failures.Load() == 0
	return batch, true
}

// moveWanted adds calls from a queue to a batch of some claims, up to most claims in all.
func moveWanted(batch []*Call, claims int, queue *[]*Call, most int, keys *keyRoom) ([]*Call, int) {
	taken := 0
	for _, call := range *queue {
		if call.wanted() {
			if (!keys.add(call) || claims+len(call.Claims) > most) && claims > 0 {
				break
			}
			batch, claims = append(batch, call), claims+len(call.Claims)
		} else {
			call.fate.learn(false)
		}
		taken++
	}
	dropFirst(queue, taken)
	return batch, claims
}

// keyRoom counts the distinct keys of a batch, if they have a bound.
type keyRoom struct {
	most int
	seen map[string]bool
}

// add counts a call's keys, and reports whether they are within the bound.
func (r *keyRoom) add(call *Call) bool {
	if r.most <= 0 {
		return true
	}
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	for _, key := range call.Keys {
		r.seen[key] = true
	}
	return len(r.seen) <= r.most
}

func dropFirst(queue *[]*Call, count int) {
	clear((*queue)[:count])
	if count == len(*queue) {
		*queue = (*queue)[:0]
	} else {
		*queue = (*queue)[count:]
	}
}

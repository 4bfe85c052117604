package remote

import (
	"context"
	"hash/maphash"
	"time"
)

// With one batch in flight, a busy store and its callers take turns to wait for each other. So a runner
// that finds a long queue gives half to a second runner, and each goes on for as long as it finds enough
// to send. Their batches share no key, which keeps the calls of each key in order.
const (
	// A smaller batch would not repay its round trip.
	minOverlapCalls = 16
	// A connection is trusted for a second, which is the shortest timeout that Redis can have for idle ones.
	overlapFor = time.Second
	// Calls wait while the second connection is tested, so the test is short, and rare once it has failed.
	overlapPatience, overlapRetry = 50 * time.Millisecond, time.Minute
)

// Overlapper is a DeadlineKeeper that can run two batches at once.
type Overlapper interface {
	// ReadyTwoConnections is called while no batch is in flight. It spares a batch from having to connect.
	ReadyTwoConnections(ctx context.Context) error
}

// overlap is a node's second runner, and its leave to have one. The node's lock guards it.
type overlap struct {
	// running is set while there are two runners, and keys then has those of each one's last batch.
	running bool
	keys    [2]keyFilter
	// allowedUntil and nextTest are uptimes.
	allowedUntil, nextTest time.Duration
}

// testOverlap is for a runner that has just sent a long batch.
func (n *node) testOverlap() {
	r := n.remote
	now := r.Local.Uptime()
	n.mu.Lock()
	due := !n.overlap.running && now >= n.overlap.nextTest && n.failures.Load() == 0
	n.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(r.silenceStep(), overlapPatience))
	defer cancel()
	err := r.overlapper.ReadyTwoConnections(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.overlap.nextTest = now + overlapRetry; err == nil {
		n.overlap.allowedUntil, n.overlap.nextTest = now+overlapFor, now+overlapFor/2
	}
}

// mayOverlap leaves failures and spare calls to a lone runner.
func (n *node) mayOverlap() bool { return n.failures.Load() == 0 && len(n.spare) == 0 }

// share moves half of a long queue to a lone runner's batch, and starts a second runner if enough of the
// rest has other keys.
func (n *node) share(batch []*Call, runner int) (_ []*Call, claims int) {
	o, most := &n.overlap, n.remote.largestBatch
	if len(n.queue) < 2*minOverlapCalls || !n.mayOverlap() || n.remote.Local.Uptime() >= o.allowedUntil {
		return batch, 0
	}
	for _, call := range n.queue[:min(len(n.queue)/2, most)] {
		claims += len(call.Claims)
	}
	batch, claims = moveWanted(batch, 0, &n.queue, min(claims, most), &keyRoom{})
	if o.keys[runner].reset(batch); len(batch) == 0 {
		return batch, 0
	}
	if other := n.moveApart(nil, 1-runner); o.running {
		n.remote.runners.Add(1)
		go n.run(1-runner, other)
	}
	return batch, claims
}

// moveApart fills an empty batch with calls whose keys are neither in the other runner's batch, nor in an
// older call that stays behind. If there are too few, it moves none, and the other runner is alone.
func (n *node) moveApart(batch []*Call, runner int) []*Call {
	o, claims, seen := &n.overlap, 0, 0
	busy := o.keys[1-runner]
	for _, call := range n.queue {
		if claims += len(call.Claims); claims > n.remote.largestBatch {
			break
		}
		if seen++; busy.hasAny(call) {
			busy.add(call)
		} else if call.wanted() {
			batch = append(batch, call)
		}
	}
	if o.running = len(batch) >= minOverlapCalls && n.mayOverlap(); !o.running {
		return nil
	}
	o.keys[runner].reset(batch)
	n.alarm.sent[runner] = append(n.alarm.sent[runner][:0], batch...)
	// The calls that stay close ranks towards the rest of the queue.
	gone, moved := seen, len(batch)
	for i := seen - 1; i >= 0; i-- {
		switch call := n.queue[i]; {
		case moved > 0 && call == batch[moved-1]:
			moved--
		case call.wanted():
			gone--
			n.queue[gone] = call
		default:
			call.fate.learn(false)
		}
	}
	dropFirst(&n.queue, gone)
	return batch
}

const keyFilterBits = 1 << 14

var keyFilterSeed = maphash.MakeSeed()

// keyFilter is a set of stored keys that may seem to have others too. That only makes their calls wait.
type keyFilter [keyFilterBits / 64]uint64

func (f *keyFilter) place(key string) (word *uint64, bit uint64) {
	index := maphash.String(keyFilterSeed, key) % keyFilterBits
	return &f[index/64], 1 << (index % 64)
}

func (f *keyFilter) reset(calls []*Call) {
	*f = keyFilter{}
	for _, call := range calls {
		f.add(call)
	}
}

func (f *keyFilter) add(call *Call) {
	for _, key := range call.Keys {
		word, bit := f.place(key)
		*word |= bit
	}
}

func (f *keyFilter) hasAny(call *Call) bool {
	for _, key := range call.Keys {
		if word, bit := f.place(key); *word&bit != 0 {
			return true
		}
	}
	return false
}

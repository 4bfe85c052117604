package remote

import (
	"errors"
	"slices"
	"sync"
)

// fate is what became of a call after its caller was told of a failure. It may never be known.
type fate struct {
	mu           sync.Mutex
	known, taken bool
	watchers     []func(taken bool)
}

// learn records whether the call has taken effect.
func (f *fate) learn(taken bool) {
	f.mu.Lock()
	watchers := f.watchers
	if !f.known {
		f.known, f.taken, f.watchers = true, taken, nil
	}
	f.mu.Unlock()
	for _, watcher := range watchers {
		watcher(taken)
	}
}

func (f *fate) watch(watcher func(taken bool)) {
	f.mu.Lock()
	known := f.known
	if !known {
		f.watchers = append(f.watchers, watcher)
	}
	f.mu.Unlock()
	if known {
		watcher(f.taken)
	}
}

// failedCall is a Failure, with the keys and the fate of the call that met it.
type failedCall struct {
	error
	keys []string
	fate *fate
}

func (f failedCall) Unwrap() error { return f.error }

// WhenKnown tells a watcher whether the step that failed with err took effect on a stored key all the same.
// It does so at once, or later, or never: a call that was sent and got no answer leaves no trace.
func WhenKnown(err error, key string, watcher func(taken bool)) {
	for {
		failed, found := errors.AsType[failedCall](err)
		switch {
		case !found:
			watcher(false)
			return
		case slices.Contains(failed.keys, key):
			failed.fate.watch(watcher)
			return
		}
		err = failed.error
	}
}

// MayHaveRun reports whether a call that ended with err may have taken effect all the same.
func MayHaveRun(err error) bool {
	failed, found := errors.AsType[failedCall](err)
	if !found {
		return err != nil
	}
	failed.fate.mu.Lock()
	defer failed.fate.mu.Unlock()
	return !failed.fate.known || failed.fate.taken
}

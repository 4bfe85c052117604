package pgstore

import (
	"context"
	"sync"
)

// tasks is the work that outlives a batch, and ends when the store closes.
type tasks struct {
	ctx    context.Context
	cancel context.CancelFunc

	// mu keeps a start from racing with the wait in stop.
	mu      sync.Mutex
	running sync.WaitGroup
}

func newTasks() *tasks {
	t := &tasks{}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// start runs task in a goroutine, unless stop came first.
func (t *tasks) start(task func(context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.running.Go(func() { task(t.ctx) })
	}
}

// stop cancels the tasks and waits for them, or gives up when ctx ends.
func (t *tasks) stop(ctx context.Context) error {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()

	stopped := make(chan struct{})
	go func() {
		t.running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

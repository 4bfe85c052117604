package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
)

// markPrefix has no hash tag, since each node of a cluster needs a mark of its own.
const markPrefix = "sluice~mark:"

// mark is a random text, which the first replica to find none leaves on a node. Written is in Unix milliseconds.
type mark struct {
	ID      string `json:"id"`
	Written int64  `json:"written"`
}

// Marks notices a store that has lost its data: its mark is gone, or another replica has left a new one.
type Marks struct {
	store *sluice.Store

	mu   sync.Mutex
	seen map[string]string
}

// NewMarks returns those of a shared store.
func NewMarks(store *sluice.Store) *Marks { return &Marks{store: store, seen: map[string]string{}} }

// Check reports whether any node has lost its data since it was last checked. It is for one goroutine.
func (m *Marks) Check(ctx context.Context, now time.Time) (lost bool, err error) {
	if len(m.seen) == 0 {
		// A cluster's client learns of its nodes with its first call.
		if _, err := m.checkNodes(ctx, now); err != nil {
			return false, err
		}
	}
	return m.checkNodes(ctx, now)
}

func (m *Marks) checkNodes(ctx context.Context, now time.Time) (lost bool, _ error) {
	var nodes errgroup.Group
	for _, key := range (*core.Store)(m.store).Remote().KeyOnEachNode(markPrefix) {
		nodes.Go(func() error {
			id, err := m.read(ctx, key, now)
			m.mu.Lock()
			defer m.mu.Unlock()
			if err == nil {
				lost, m.seen[key] = lost || m.seen[key] != "" && m.seen[key] != id, id
			}
			return err
		})
	}
	err := nodes.Wait()
	return lost, err
}

func (m *Marks) read(ctx context.Context, key string, now time.Time) (string, error) {
	var found mark
	err := update(ctx, RecordsOf(m.store), []string{key}, func(records []sluice.Record) (err error) {
		if found, err = decode[mark](records[0].Value); err == nil && now.Sub(time.UnixMilli(found.Written)) >= renewAfter {
			found = mark{cmp.Or(found.ID, rand.Text()), now.UnixMilli()}
			write(&records[0], encode(found), longTTL)
		}
		return err
	})
	return found.ID, err
}

package sluice_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

// mapBackend is the least that a Backend does. A real one would lock or
// compare-and-swap in its database, and expire each value after its TTL.
type mapBackend struct {
	mu     sync.Mutex
	values map[string][]byte
}

func (m *mapBackend) Update(_ context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string][]byte{}
	}
	records := make([]sluice.Record, len(keys))
	for i, key := range keys {
		records[i].Value = m.values[key]
	}
	if err := fn(time.Now(), records); err != nil {
		return err
	}
	for i, key := range keys {
		if r := records[i]; r.Changed && len(r.Value) == 0 {
			delete(m.values, key)
		} else if r.Changed {
			m.values[key] = r.Value
		}
	}
	return nil
}

func ExampleBackend() {
	ctx := context.Background()
	store, err := sluice.NewStore(&mapBackend{}, sluice.StoreConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close(ctx)

	limiter, _ := sluice.NewLimiter(sluice.Config{Name: "api", Policy: sluice.MustParsePolicy("100/h"), Store: store})
	d, _ := limiter.Take(ctx, "alice", 1)
	fmt.Println(d.Allowed(), d.Remaining())
	// Output: true 99
}

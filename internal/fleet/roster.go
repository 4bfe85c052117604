package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

const (
	rosterKey   = keyPrefix + "replicas"
	maxReplicas = 1000
	// A replica lists itself every rosterInterval, and counts as running for presentFor after that.
	rosterInterval = 10 * time.Second
	presentFor     = 35 * time.Second
	// After an outage or a loss of data, the others need a poll or two to list themselves again.
	readingsToShrink = 4
)

// roster has the Unix time at which each replica last listed itself.
type roster map[string]int64

// Census keeps one replica on the roster, and counts the replicas that are running. It is for one goroutine.
type Census struct {
	records sluice.Backend
	id      string
	// size is the count, and fewer is how many readings in a row have been below it.
	size, fewer int
	// Recalled, if it is set, stands for the size until the first count.
	Recalled int
}

// NewCensus returns the census that one replica takes.
func NewCensus(records sluice.Backend, id string) *Census {
	return &Census{records: records, id: id, size: 1}
}

// Count makes one call to the store. It returns the size of the fleet, as it was last known.
func (c *Census) Count(ctx context.Context, now time.Time) (int, error) {
	listed, err := c.list(ctx, now, func(own time.Time) bool { return now.Sub(own).Abs() >= rosterInterval })
	if err != nil {
		return cmp.Or(c.Recalled, c.size), err
	}
	present := 0
	c.Recalled = 0
	for _, at := range listed {
		if now.Sub(time.Unix(at, 0)) < presentFor {
			present++
		}
	}
	if c.fewer++; present >= c.size || c.fewer >= readingsToShrink {
		c.size, c.fewer = present, 0
	}
	return c.size, nil
}

// Leave stops the replica from counting. It stays on the roster, since its last report is still of use.
func (c *Census) Leave(ctx context.Context, now time.Time) error {
	_, err := c.list(ctx, now.Add(-2*presentFor), func(time.Time) bool { return true })
	return err
}

// list returns the roster, on which it first lists the replica at some time if that is due.
func (c *Census) list(ctx context.Context, at time.Time, due func(own time.Time) bool) (listed roster, _ error) {
	err := update(ctx, c.records, []string{rosterKey}, func(records []sluice.Record) (err error) {
		if listed, err = decode[roster](records[0].Value); err != nil || !due(time.Unix(listed[c.id], 0)) {
			return err
		}
		// In a crash loop, the replicas that have been silent longest make room.
		ids := slices.SortedFunc(maps.Keys(listed), func(a, b string) int { return cmp.Compare(listed[b], listed[a]) })
		kept := roster{}
		for _, id := range ids[:min(len(ids), maxReplicas-1)] {
			if at.Sub(time.Unix(listed[id], 0)) < reportTTL {
				kept[id] = listed[id]
			}
		}
		kept[c.id], listed = at.Unix(), kept
		write(&records[0], encode(kept), reportTTL)
		return nil
	})
	return listed, err
}

package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/remote"
)

const reloadInterval = time.Second

// cluster runs batches on a Redis Cluster, with a queue for each master.
type cluster struct {
	client *redis.ClusterClient
	prefix string
	idle   idleCheck
	evictionCheck
	distance

	// ended is a cancelled context. With it the client answers from the map of
	// slots that it holds, and does not fetch one.
	ended context.Context
	// masters holds each slot's last known master, since the client names none
	// for a slot whose master has failed.
	masters    [slotCount]atomic.Pointer[redis.Client]
	lastReload atomic.Pointer[time.Time]
}

func newCluster(client *redis.ClusterClient, prefix string) *cluster {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return &cluster{client: client, prefix: prefix, ended: ended}
}

// Partition implements remote.Partitioner. It goes by the client's own map, so
// that a node's queue holds just what the client sends to that node. The node is
// "" until the first batch has made the client fetch the map.
func (c *cluster) Partition(key string) (node string, slot int) {
	key = c.prefix + key
	slot = slotOf(key)
	known := c.masters[slot].Load()
	if master, err := c.client.MasterForKey(c.ended, key); err == nil && master != known {
		c.masters[slot].Store(master)
		known = master
	}
	if known == nil {
		return "", slot
	}
	return known.Options().Addr, slot
}

// reloadSlots has the client fetch its map in the background. Left alone, it
// can send to a dead master for a minute after a replica has taken over.
func (c *cluster) reloadSlots() {
	last, now := c.lastReload.Load(), time.Now()
	if (last == nil || now.Sub(*last) >= reloadInterval) && c.lastReload.CompareAndSwap(last, &now) {
		c.client.ReloadState(context.Background())
	}
}

// KeepsDeadlines implements remote.DeadlineKeeper. A negative timeout may set no deadlines.
func (c *cluster) KeepsDeadlines() bool {
	o := c.client.Options()
	return o.ContextTimeoutEnabled && o.ReadTimeout >= 0 && o.WriteTimeout >= 0
}

// TakesLargeBatches implements remote.LargeBatcher.
func (*cluster) TakesLargeBatches() bool { return true }

// Execute implements remote.Executor.
func (c *cluster) Execute(ctx context.Context, batch remote.Batch) error {
	return c.timed(func() error { return c.execute(ctx, batch) })
}

func (c *cluster) execute(ctx context.Context, batch remote.Batch) error {
	now, err := readClock(batch)
	if err != nil {
		return err
	}
	c.checkEviction(c.client)
	// A frozen node gives no error until long after the batch has timed out.
	defer context.AfterFunc(ctx, c.reloadSlots)()
	if master := c.masters[batch.Calls[0].HashSlot].Load(); master != nil {
		c.idle.before(ctx, master, c.prefix+batch.Calls[0].Keys[0])
	}
	return slotwise{client: c.client, prefix: c.prefix, failed: func(err error) error {
		c.reloadSlots()
		return err
	}}.run(ctx, batch.Calls, now)
}

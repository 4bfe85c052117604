package redisstore

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// idleAfter is the shortest timeout that Redis can be given for idle clients.
const idleAfter = time.Second

// idleCheck clears out TLS connections that the server has closed. go-redis sees
// that in a plain connection before it writes, but in a TLS one often only
// afterwards, when a script call cannot safely be sent again.
type idleCheck struct {
	mu       sync.Mutex
	lastUsed map[string]time.Time
}

// before spends a harmless read on each dead connection, if a node has been idle.
func (c *idleCheck) before(ctx context.Context, node *redis.Client, key string) {
	options := node.Options()
	if options.TLSConfig == nil || !c.wasIdle(options.Addr) {
		return
	}
	for range node.PoolStats().IdleConns {
		if err := node.Process(ctx, harmlessRead(ctx, key)); err == nil || fromServer(err) {
			return
		}
	}
}

// ReadyTwoConnections implements remote.Overlapper. It holds one connection, so that the pool must find another.
func (s *server) ReadyTwoConnections(ctx context.Context) error {
	held := s.client.Conn()
	defer held.Close()
	if err := held.Process(ctx, harmlessRead(ctx, s.prefix)); err != nil {
		return err
	}
	return s.client.Process(ctx, harmlessRead(ctx, s.prefix))
}

func harmlessRead(ctx context.Context, key string) sentOnce {
	return sentOnce{redis.NewCmd(ctx, "exists", key)}
}

func (c *idleCheck) wasIdle(addr string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastUsed == nil {
		c.lastUsed = map[string]time.Time{}
	}
	last, now := c.lastUsed[addr], time.Now()
	if last.IsZero() {
		// A cluster's nodes come and go, and one that is missing here counts as idle anyway.
		maps.DeleteFunc(c.lastUsed, func(_ string, used time.Time) bool { return now.Sub(used) >= idleAfter })
	}
	c.lastUsed[addr] = now
	return now.Sub(last) >= idleAfter
}

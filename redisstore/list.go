package redisstore

import (
	"context"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/remote"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// List implements remote.Lister.
func (s *server) List(ctx context.Context, each func([]remote.Listed) error) error {
	return listNode(ctx, s.client, s.client, s.prefix, each)
}

// List implements remote.Lister.
func (c *cluster) List(ctx context.Context, each func([]remote.Listed) error) error {
	var turn sync.Mutex
	return c.client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		return listNode(ctx, master, c.client, c.prefix, func(page []remote.Listed) error {
			turn.Lock()
			defer turn.Unlock()
			return each(page)
		})
	})
}

// listNode scans one server. It reads through a client that follows a key which has just moved.
func listNode(ctx context.Context, node *redis.Client, client redis.UniversalClient, prefix string, each func([]remote.Listed) error) error {
	for cursor := uint64(0); ; {
		keys, next, err := node.ScanType(ctx, cursor, globEscaper.Replace(prefix)+"*", remote.ListedPerPage, "string").Result()
		if redis.IsPermissionError(err) {
			return remote.ErrMayNotList
		} else if err != nil {
			return err
		}
		page, err := readPage(ctx, client, prefix, keys)
		if err == nil && len(page) > 0 {
			err = each(page)
		}
		if cursor = next; err != nil || next == 0 {
			return err
		}
	}
}

func readPage(ctx context.Context, client redis.UniversalClient, prefix string, keys []string) (page []remote.Listed, _ error) {
	pipeline := client.Pipeline()
	values, ttls := make([]*redis.SliceCmd, len(keys)), make([]*redis.DurationCmd, len(keys))
	for i, key := range keys {
		values[i], ttls[i] = pipeline.MGet(ctx, key), pipeline.PTTL(ctx, key)
	}
	if _, err := pipeline.Exec(ctx); redis.IsPermissionError(err) {
		return nil, remote.ErrMayNotList
	} else if err != nil {
		return nil, withClusterAdvice(err)
	}
	for i, key := range keys {
		const forGood = -1
		value, _ := values[i].Val()[0].(string)
		ttl := ttls[i].Val()
		if ttl == forGood {
			ttl = core.Duration(meter.MaxWait)
		}
		if value != "" && ttl > 0 {
			page = append(page, remote.Listed{Key: key[len(prefix):], Value: []byte(value), TTL: ttl})
		}
	}
	return page, nil
}

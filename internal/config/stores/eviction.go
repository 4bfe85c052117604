package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/remote"
)

// ErrWillNotTell is the error of a Redis that does not show its memory settings to this user.
var ErrWillNotTell = errors.New("INFO memory does not tell")

// EvictionPolicy returns the policy under which any master of a Redis can evict keys, or "" if none can.
func (s *Store) EvictionPolicy(ctx context.Context) (string, error) {
	var found atomic.Pointer[string]
	ask := func(ctx context.Context, master *redis.Client) error {
		info := master.InfoMap(ctx, "memory")
		most, policy := info.Item("Memory", "maxmemory"), info.Item("Memory", "maxmemory_policy")
		switch err := info.Err(); {
		case redis.IsPermissionError(err), redis.HasErrorPrefix(err, "unknown command"):
			return fmt.Errorf("%w: %w", ErrWillNotTell, err)
		case err != nil:
			return err
		case most == "0" || policy == "noeviction":
		case most == "" || policy == "":
			return ErrWillNotTell
		default:
			found.Store(&policy)
		}
		return nil
	}
	var err error
	switch client := s.redis.(type) {
	case *redis.Client:
		err = ask(ctx, client)
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, ask)
	}
	if policy := found.Load(); policy != nil {
		return *policy, nil
	}
	return "", err
}

// IsCluster reports whether a server that was named as a lone Redis is a node of a Cluster.
func (s *Store) IsCluster(ctx context.Context, prefix string) bool {
	client, lone := s.redis.(*redis.Client)
	if !lone {
		return false
	}
	prefix = cmp.Or(prefix, DefaultPrefix)
	err := client.MGet(ctx, prefix+remote.ProbeName+":0", prefix+remote.ProbeName+":1").Err()
	return redis.HasErrorPrefix(err, "CROSSSLOT") || redis.HasErrorPrefix(err, "MOVED")
}

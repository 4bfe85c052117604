// Package stores opens the store that a URL names, with a client of its own.
// None of its errors holds the URL or its password.
package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/filestore"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/pgstore"
)

// Kind is a kind of store.
type Kind string

// The kinds of store.
const (
	Memory    Kind = "memory"
	File      Kind = "file"
	Redis     Kind = "Redis"
	Postgres  Kind = "PostgreSQL"
	Hazelcast Kind = "Hazelcast"
	Ignite    Kind = "Ignite"
)

// DefaultPrefix is that of package redisstore.
const DefaultPrefix = "sluice:"

// UnknownURL stands for a URL in a variable that a check was told to leave unread.
const UnknownURL = "unknown://"

var kinds = map[string]Kind{
	"redis": Redis, "rediss": Redis, "valkey": Redis, "valkeys": Redis, "unix": Redis,
	"postgres": Postgres, "postgresql": Postgres, "hazelcast": Hazelcast, "ignite": Ignite,
}

// Config is the gateway's store block. Zero values are the defaults.
type Config struct {
	URL                 string
	Timeout, SlotTTL    time.Duration
	Replicas            int
	MaxKeys             int
	LocalClock          bool
	DisableRefusalCache bool
	KeySecret           string

	Prefix           string
	Topology         Topology
	Addrs            []string
	MasterName       string
	SentinelUsername string
	SentinelPassword string
	// CA is PEM certificates.
	CA string

	Locking     pgstore.Locking
	Table       string
	AsyncCommit bool
}

// Kind returns the kind of store that the URL names.
func (c Config) Kind() (Kind, error) {
	if c.URL == "" || strings.EqualFold(c.URL, "memory") {
		return Memory, nil
	}
	if isFile(c.URL) {
		return File, nil
	}
	scheme, _, found := strings.Cut(c.URL, "://")
	if kind := kinds[strings.ToLower(scheme)]; found && kind != "" {
		return kind, nil
	}
	return "", fmt.Errorf("want memory, file:PATH, or a URL that starts with one of %s://", strings.Join(slices.Sorted(maps.Keys(kinds)), "://, "))
}

// Secret returns nil if the store has none.
func (c Config) Secret() claim.Secret {
	if c.KeySecret == "" {
		return nil
	}
	return claim.Secret(c.KeySecret)
}

// Check reports what is wrong with c, without connecting.
func (c Config) Check() error {
	kind, err := c.Kind()
	switch kind {
	case File:
		_, err = c.Path()
	case Redis:
		_, err = redisOptions(c)
	case Postgres:
		_, err = c.PoolConfig()
	case Hazelcast, Ignite:
		_, err = gridOptionsOf(c, kind)
	}
	return err
}

// Redacted names the store for a log.
func (c Config) Redacted() string {
	if isFile(c.URL) {
		return c.URL
	}
	if u, err := c.parseURL(); err == nil && u.Scheme != "" {
		return u.Scheme + "://" + u.Host + u.EscapedPath()
	}
	return string(Memory)
}

// parseURL refuses a URL in which part of a password could pass for something
// else, and then be quoted in a driver's error.
func (c Config) parseURL() (*url.URL, error) {
	text, hosts := c.URL, ""
	if kind, _ := c.Kind(); kind == Postgres {
		text, hosts = cutPostgresHosts(c.URL)
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(hosts+u.Path+u.RawQuery, "@") || strings.Contains(c.URL, "#") {
		return nil, errors.New("the URL is not valid: check its host and port, and percent-encode any of @ / ? # % or a space in its password and parameters")
	}
	u.Host = cmp.Or(hosts, u.Host)
	return u, nil
}

// Store is an open store, with the client that it owns.
type Store struct {
	*sluice.Store
	// Address tells it from other stores. It has no credentials.
	Address     string
	closeClient func()
	// redis is nil for any other store.
	redis redis.UniversalClient
	file  atomic.Pointer[filestore.File]
	path  string
	// holdsLocks is set if an update keeps gateways waiting for its keys.
	holdsLocks bool
}

// Open returns the store. It does not wait for a connection, so a gateway
// starts while its store is down.
func Open(c Config, logger *slog.Logger) (*Store, error) {
	kind, err := c.Kind()
	if err != nil {
		return nil, fmt.Errorf("store: %w", err)
	}
	shared := sluice.StoreConfig{
		MaxKeys: c.MaxKeys, Timeout: c.Timeout, SlotTTL: c.SlotTTL, Replicas: c.Replicas, KeySecret: c.Secret(),
		DisableRefusalCache: c.DisableRefusalCache, Logger: logger.With("store", c.Redacted()),
	}
	if c.LocalClock && kind != Memory && kind != File {
		shared.Clock = time.Now
	}
	s := &Store{Address: strings.TrimSpace(fmt.Sprintln(c.Redacted(), c.MasterName, c.Prefix, c.Table)), closeClient: func() {}}
	switch kind {
	case Redis:
		err = s.openRedis(c, shared)
	case Postgres:
		err = s.openPostgres(c, shared)
	case Hazelcast, Ignite:
		err = s.openGrid(c, kind, shared)
	default:
		s.Store, err = sluice.NewMemoryStore(shared)
	}
	if err == nil && kind == File {
		var path string
		if path, err = c.Path(); err == nil {
			err = s.Attach(path, logger)
		}
	}
	if err != nil {
		s.closeClient()
		return nil, fmt.Errorf("store: %w", err)
	}
	return s, nil
}

// Ping makes one call to the store, and returns the time on its clock. That is zero if the store did not tell it.
func (s *Store) Ping(ctx context.Context) (time.Time, error) {
	limiter, err := sluice.NewLimiter(sluice.Config{Name: "sluice~ping", Policy: sluice.MustParsePolicy("1/s"), Store: s.Store})
	if err != nil {
		return time.Time{}, err
	}
	d, err := limiter.Inspect(ctx, "")
	return (*core.Decision)(&d).Results().StoreTime(), err
}

// Close closes the store and then its client, waiting for them until ctx ends.
func (s *Store) Close(ctx context.Context) error {
	err := s.Store.Close(ctx)
	if s.File() != nil {
		return err
	}
	closed := make(chan struct{})
	go func() {
		s.closeClient()
		close(closed)
	}()
	select {
	case <-closed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

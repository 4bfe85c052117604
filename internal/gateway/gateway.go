// Package gateway is the limiting reverse proxy.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/router"
	"github.com/sluice/sluice/internal/stores"
)

// Options are a gateway's surroundings.
type Options struct {
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Store replaces the one that the configuration names. The gateway closes it.
	Store *stores.Store
}

// Gateway is an http.Handler. Its store and its upstream connections last for
// its life; everything else is of one configuration, and can be swapped whole.
type Gateway struct {
	logger     *slog.Logger
	store      *stores.Store
	transports transports
	current    atomic.Pointer[generation]
}

// generation is what one configuration makes.
type generation struct {
	config     *config.Config
	identifier *identity.Identifier
	router     *router.Router
	// handlers pairs with router.Routes: each is a route's rules around its proxy.
	handlers []http.Handler
}

// New returns a gateway. It does not wait for its store or its upstreams.
func New(cfg *config.Config, options Options) (*Gateway, error) {
	g := &Gateway{logger: cmp.Or(options.Logger, slog.Default()), store: options.Store}
	if g.store == nil {
		var err error
		if g.store, err = stores.Open(cfg.Store, g.logger); err != nil {
			return nil, err
		}
	}
	first, err := g.build(cfg, nil)
	if err != nil {
		return nil, errors.Join(err, g.store.Close(context.Background()))
	}
	g.current.Store(first)
	return g, nil
}

func (g *Gateway) build(cfg *config.Config, previous *identity.Identifier) (*generation, error) {
	gen := &generation{config: cfg, identifier: identity.New(cfg.Identity, previous, g.logger, nil)}
	var err error
	if gen.router, err = router.New(cfg, g.store.Store, router.Hooks{Identify: gen.identifier.Identify}); err != nil {
		gen.identifier.Close()
		return nil, err
	}
	for _, route := range gen.router.Routes {
		gen.handlers = append(gen.handlers, route.Limit.Wrap(g.newProxy(cfg, route.Route)))
	}
	return gen, nil
}

// Close releases the store and the idle connections. Call it after the last request.
func (g *Gateway) Close(ctx context.Context) error {
	g.current.Load().identifier.Close()
	g.transports.closeIdle()
	return g.store.Close(ctx)
}

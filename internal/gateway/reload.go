package gateway

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/config"
)

// ErrNeedsRestart is the error of a change that a running gateway cannot make.
var ErrNeedsRestart = errors.New("this change needs a restart")

// Reload puts a configuration in force, or changes nothing. Requests that are
// under way finish under the old one. Buckets are the store's, so they stay.
func (g *Gateway) Reload(cfg *config.Config) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	old := g.current.Load()
	if g.closed {
		return errors.New("the gateway has shut down")
	}
	if names := old.Config.NeedsRestart(cfg); len(names) > 0 {
		return fmt.Errorf("%w: %s", ErrNeedsRestart, strings.Join(names, ", "))
	}
	next, err := g.build(cfg, old.identifier)
	if err != nil {
		return err
	}
	// Replicas reload together, so a new jwks_url that is down must not take them all out.
	next.wasReady = old.ready()
	g.adopt(next)
	old.close()
	return nil
}

// Ready returns why the gateway should get no traffic, or nil. It ignores the
// store, or an outage would remove every replica.
func (g *Gateway) Ready() error {
	switch {
	case g.stopping.Load():
		return errors.New("shutting down")
	case !g.current.Load().ready():
		return errors.New("waiting for the first JWKS")
	default:
		return nil
	}
}

func (gen *Generation) ready() bool { return gen.wasReady || gen.identifier.Ready() }

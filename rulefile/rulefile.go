// Package rulefile applies the gateway's file inside a Go service: its store, identity,
// rules and routes. A service and a gateway that have the same file share their buckets.
package rulefile

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
)

// Rules is a file in force. It is safe for concurrent use, and logs to slog.Default().
type Rules struct {
	path string
	app  *app.App
}

// Load reads a file and opens its store, for which it waits three seconds at most. It
// ignores listeners, logs and upstreams. Its error lists each fault with its line.
func Load(path string) (*Rules, error) {
	cfg, err := read(path)
	if err != nil {
		return nil, err
	}
	a, err := app.New(cfg, app.Options{Version: "rulefile", Spools: true})
	if err != nil {
		return nil, err
	}
	return &Rules{path, a}, nil
}

func read(path string) (*config.Config, error) {
	return config.Load(path, config.Options{InProcess: true})
}

// Wrap returns a handler that passes next the requests that the rules admit, and those
// that match no route. It matches the file's routes itself, so next may be any router.
// httplimit.DecisionFrom works within next.
func (r *Rules) Wrap(next http.Handler) http.Handler { return r.app.Wrap(next) }

// Reload reads the file again, for every handler that Wrap has returned. If the file has a
// fault or names another store, nothing changes. Buckets stay.
func (r *Rules) Reload() error {
	cfg, err := read(r.path)
	if err != nil {
		return err
	}
	return r.app.Reload(cfg)
}

// Take spends n tokens under a rule, for work that is no HTTP request. The key is spelled as operators see
// it, such as "api_key:acme". It gets what that client's requests would: its plan, its billing day, its own
// limits and any override. Take waits under the rule's max_wait, and a shadow rule allows everything.
//
// Under an in-flight limit, the caller must call [sluice.Decision.Release].
func (r *Rules) Take(ctx context.Context, rule, key string, n int64) (sluice.Decision, error) {
	d, err := r.app.Take(ctx, rule, key, n)
	if err != nil {
		return d, fmt.Errorf("rulefile: %w", err)
	}
	return d, nil
}

// Limiter returns a limiter of a rule's own limit, on the rule's buckets. It knows no plans and no
// overrides, so use [Rules.Take] for a client. It keeps its limit after a Reload, so ask for it at each use.
// It refuses a rule whose usage the ledger counts.
func (r *Rules) Limiter(rule string) (*sluice.Limiter, error) {
	file := r.app.Current().Config
	found := file.Rule(rule)
	if found == nil {
		return nil, fmt.Errorf("rulefile: no rule is named %q", rule)
	} else if file.IsMetered(found) {
		return nil, fmt.Errorf("rulefile: the ledger counts the usage of the rule %q, and would miss what a Limiter spends; use Rules.Take", rule)
	}
	cfg := found.Config
	cfg.Name = cmp.Or(found.StoredAs, found.Name)
	if cfg.Store = r.app.Store(); found.Shadow {
		// A ban that was earned in shadow mode must not hold once the rule is enforced.
		cfg.Ban = sluice.Ban{}
	}
	return sluice.NewLimiter(cfg)
}

// Close releases the store. Call it after the last request.
func (r *Rules) Close(ctx context.Context) error { return r.app.Close(ctx) }

package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/middleware"
)

// Take admits one charge for a service in this process. Its slots, if it takes any, are the caller's to release.
func (a *App) Take(ctx context.Context, ruleName, key string, n int64) (sluice.Decision, error) {
	gen := a.Current()
	rule := gen.ByName[ruleName]
	switch {
	case rule == nil:
		return sluice.Decision{}, fmt.Errorf("no rule is named %q", ruleName)
	case strings.TrimSpace(key) == "":
		return sluice.Decision{}, errors.New("a take needs a key, such as api_key:alice")
	case n < 1 || n > meter.MaxTokens:
		return sluice.Decision{}, fmt.Errorf("cost must be from 1 to 10^15, not %d", n)
	}
	if err := gen.CheckSpendable(ctx, rule, key); err != nil {
		return sluice.Decision{}, err
	}
	target := gen.Target(ctx, rule, key)
	if problem := target.CheckID(); problem != nil {
		return sluice.Decision{}, errors.New(problem.Detail)
	}
	charges := []engine.Charge{target.Charge(engine.Customer{}, n)}
	c := &charges[0]
	admission := gen.Site.Engine.Admit(ctx, engine.Request{
		Charges: charges, Client: c.Key, MaxWaiting: gen.Site.MaxWaiting, Observer: gen.Counters.Route(config.APIRoute), KeepsSlots: c.Enforced(),
	})
	defer admission.Done()
	switch admission.Wait(ctx); {
	case admission.Err != nil:
		return sluice.Decision{}, admission.Err
	case !c.Enforced():
		return sluice.Decision(core.Admitted()), nil
	default:
		return middleware.DecisionOf(c), nil
	}
}

package replay

import (
	"context"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/command/replay/logs"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/request"
)

// resolution is what one rule makes of a request, before any bucket is touched.
type resolution struct {
	// charge has no Rule if the rule does not charge the request.
	charge    engine.Charge
	objection *request.Objection
}

// batch is a group of requests on their way to the judge. The last batch has an error, which is io.EOF
// after a complete read.
type batch struct {
	requests []resolved
	// resolutions has, for each request with a route, one for each of its rules.
	resolutions []resolution
	err         error
}

type resolved struct {
	at     int64
	status int
	late   bool
	// route is nil if none matches.
	route *app.Route
}

// reader takes logged requests to their routes and keys, as the gateway would. It touches no bucket.
type reader struct {
	config  *config.Config
	routing routing
	apiKeys *identity.Identifier
	// doubts is complete once the last batch is sent.
	doubts doubts

	// The rest is of the entry at hand.
	entry  *logs.Entry
	logged loggedRequest
	caller request.Caller
}

func (r *reader) prepare(cfg *config.Config, host string, rules *app.Rules) {
	r.config, r.routing = cfg, newRouting(rules, host)
	r.apiKeys = identity.New(identity.Config{APIKeys: cfg.Identity.APIKeys}, nil, nil, nil)
}

func (r *reader) run(ctx context.Context, inputs []logs.Input, options Options, empty <-chan *batch, full chan<- *batch) {
	stream, err := logs.Open(inputs, logs.Options{Headers: wantedHeaders(r.config), Format: options.Format, Zone: options.Zone})
	if err != nil {
		full <- &batch{err: err}
		return
	}
	for err == nil {
		select {
		case b := <-empty:
			err = r.fill(b, stream)
			if err != nil {
				b.err, r.doubts.Faults = err, stream.Faults
			}
			full <- b
		case <-ctx.Done():
			return
		}
	}
}

func (r *reader) fill(b *batch, stream *logs.Stream) (err error) {
	b.requests, b.resolutions = b.requests[:0], b.resolutions[:0]
	for range batchSize {
		r.entry, err = stream.Next()
		if err != nil {
			return err
		}
		next := resolved{at: r.entry.At, status: r.entry.Status, late: r.entry.Late}
		if next.late {
			r.doubts.late++
		} else {
			next.route = r.resolve(b)
		}
		if !next.late && next.route == nil {
			r.doubts.unmatched++
		}
		b.requests = append(b.requests, next)
	}
	return nil
}

// resolve returns the route of the entry at hand, or nil, and adds its resolutions to b.
func (r *reader) resolve(b *batch) *app.Route {
	found := r.routing.find(r.entry)
	if found == nil {
		return nil
	}
	r.logged.Raw, r.logged.entry = &found.request, r.entry
	r.doubts.observe(&r.logged, &r.config.Proxies)
	if found.route == nil {
		return nil
	}
	limits := found.route.Limits
	r.caller = request.Caller{Request: &r.logged, Setup: &limits.Site.Setup}
	for i := range limits.Uses {
		use := &limits.Uses[i]
		charge, objection := use.Resolve(&r.caller, &use.Cost)
		charge.Index = i
		if charge.Rule != nil && (charge.HoldsSlots() || charge.Budget.Unlimited) {
			// A log does not say which requests overlapped, and an unlimited key meets no limit.
			charge = engine.Charge{}
		}
		b.resolutions = append(b.resolutions, resolution{charge, objection})
	}
	return found.route
}

// identify takes a logged identity, or else that of a logged API key.
func (r *reader) identify(logged request.Request) request.Identity {
	e := r.entry
	who := request.Identity{User: e.User, Tenant: e.Tenant, APIKey: e.APIKey, Plan: e.Plan, Client: engine.Customer{Plan: e.Plan}}
	if who.IsNobody() {
		who = r.apiKeys.Identify(logged)
	}
	r.doubts.identified = r.doubts.identified || !who.IsNobody()
	return who
}

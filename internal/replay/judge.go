package replay

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/replay/logs"
	"github.com/sluice/sluice/internal/router"
)

// unboundedKeys is the most that a store takes. Eviction is by chance, so it
// would make two replays of one log differ.
const unboundedKeys = 1_000_000_000

// resolver is what the handler of httplimit's Wrap also is.
type resolver interface {
	Resolve(into []engine.Resolution, r *http.Request) []engine.Resolution
}

// judge decides requests one by one, as the gateway would have, and counts.
type judge struct {
	config  *config.Config
	options Options
	store   *sluice.Store
	router  *router.Router
	apiKeys *identity.Identifier

	// routes and rules pair with the configuration's.
	routes []*routeTally
	rules  []*ruleTally
	total  Count
	// timeline has a series for all requests, and then one for each rule.
	timeline timeline
	doubts   doubts

	// The rest is of the request at hand, and is reused.
	entry       *logs.Entry
	request     http.Request
	resolutions []engine.Resolution
	asks        []engine.Ask
}

type routeTally struct {
	Count
	resolver resolver
	// rules pairs with the route's resolutions.
	rules []*ruleTally
}

func newJudge(cfg *config.Config, options Options) (j *judge, err error) {
	j = &judge{config: cfg, options: options, timeline: newTimeline(1 + len(cfg.Rules))}
	j.apiKeys = identity.New(identity.Config{APIKeys: cfg.Identity.APIKeys}, nil, nil, nil)
	clock := func() time.Time { return time.UnixMicro(j.entry.At) }
	if j.store, err = sluice.NewMemoryStore(sluice.StoreConfig{MaxKeys: unboundedKeys, Clock: clock}); err != nil {
		return nil, err
	}
	if j.router, err = router.New(cfg, j.store, router.Hooks{Identify: j.identify}); err != nil {
		return nil, err
	}
	tallies := map[*config.Rule]*ruleTally{}
	for i, rule := range cfg.Rules {
		tallies[rule] = newRuleTally(rule, j.router.Limiters[rule.Name], 1+i, options.Suggest > 0)
		j.rules = append(j.rules, tallies[rule])
	}
	for _, route := range j.router.Routes {
		tally := &routeTally{resolver: route.Limit.Wrap(nil).(resolver)}
		for _, use := range route.Uses {
			tally.rules = append(tally.rules, tallies[use.Rule])
		}
		j.routes = append(j.routes, tally)
	}
	return j, nil
}

// identify takes a logged identity, or else that of a logged API key.
func (j *judge) identify(r *http.Request) httplimit.Identity {
	e := j.entry
	who := httplimit.Identity{User: e.User, Tenant: e.Tenant, APIKey: e.APIKey, Plan: e.Plan}
	if isNobody(&who) {
		who = j.apiKeys.Identify(r)
	}
	j.doubts.identified = j.doubts.identified || !isNobody(&who)
	return who
}

func isNobody(who *httplimit.Identity) bool {
	return who.User == "" && who.Tenant == "" && who.APIKey == "" && who.Plan == ""
}

func (j *judge) judge(ctx context.Context, e *logs.Entry) error {
	if j.total.Requests++; e.Late {
		j.doubts.late++
		return nil
	}
	j.entry = e
	bin := j.timeline.at(e.At)
	bin[0].Requests++
	route := j.match(e)
	if route == nil {
		j.doubts.unmatched++
		return nil
	}
	j.resolutions = route.resolver.Resolve(j.resolutions[:0], &j.request)
	refused, err := j.decide(ctx, route, bin)
	if route.add(refused); refused {
		j.total.Limited++
		bin[0].Limited++
	}
	j.doubts.mostBuckets = max(j.doubts.mostBuckets, j.store.Stats().MemoryBuckets)
	return err
}

// match makes e the request at hand, and returns its route or nil.
func (j *judge) match(e *logs.Entry) *routeTally {
	target, err := url.ParseRequestURI(e.Target)
	if err != nil {
		return nil
	}
	j.request = http.Request{
		Method: e.Method, URL: target, Host: cmp.Or(target.Host, e.Host, j.options.Host),
		RemoteAddr: e.Client.String(), Header: e.Header, Body: http.NoBody,
	}
	j.doubts.observe(e, &j.request, &j.config.Proxies)
	route, path, err := j.router.Match(&j.request)
	if err == nil {
		_, err = route.Rewriter.Apply(path)
	}
	if err != nil {
		return nil
	}
	return j.routes[route.Index]
}

// decide takes the enforced rules' asks as one, and each shadow rule's alone.
func (j *judge) decide(ctx context.Context, route *routeTally, bin []Count) (refused bool, err error) {
	j.asks = j.asks[:0]
	for i := range j.resolutions {
		if r := &j.resolutions[i]; r.Rule != nil && !r.Rule.Shadow {
			j.asks = append(j.asks, r.Ask)
		}
	}
	var enforced []sluice.Decision
	if len(j.asks) > 0 {
		all, err := engine.Decide(ctx, j.asks)
		if err != nil {
			return false, err
		}
		refused, enforced = !all.Allowed(), all.Claims()
	}
	for i, rule := range route.rules {
		r := &j.resolutions[i]
		var d *sluice.Decision
		switch {
		case r.Rule == nil:
			rule.passOver(r)
			continue
		case r.Rule.Shadow:
			alone, err := engine.Decide(ctx, []engine.Ask{r.Ask})
			if err != nil {
				return false, err
			}
			d = &alone.Claims()[0]
		default:
			d, enforced = &enforced[0], enforced[1:]
		}
		refunded := rule.HTTP.RefundOn != nil && rule.HTTP.RefundOn(j.entry.Status)
		rule.count(r, j.entry.At, !d.Allowed(), refunded)
		bin[rule.series].add(!d.Allowed())
		if refunded && !refused {
			if _, err := sluice.Settle(ctx, *d, 0); err != nil {
				return false, err
			}
		}
	}
	return refused, nil
}

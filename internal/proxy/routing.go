package proxy

import (
	"fmt"

	"github.com/sluice/sluice/internal/app"
)

// routing is a generation, with the upstreams of each of its routes.
type routing struct {
	*app.Generation
	// upstreams pairs with Routes.
	upstreams []*upstreams
	// health and checks pass to the next generation, so that a reload forgets no failure.
	health map[healthID]*health
	checks map[checkID]*healthCheck
}

type healthID struct{ route, upstream string }

// adopt puts a generation in force. It gets nil when the application closes.
func (p *Proxy) adopt(gen *app.Generation) {
	previous, next := p.current.Load(), &routing{}
	if previous == nil {
		previous = &routing{}
	}
	if gen == nil {
		defer p.pool.Close()
	} else {
		next = p.newRouting(gen, previous)
		p.current.Store(next)
	}
	for id, check := range previous.checks {
		if next.checks[id] == nil {
			check.stop()
		}
	}
}

func (p *Proxy) newRouting(gen *app.Generation, previous *routing) *routing {
	next := &routing{Generation: gen, health: map[healthID]*health{}, checks: map[checkID]*healthCheck{}}
	for _, r := range gen.Routes {
		u := &upstreams{route: r.Name, logger: p.logger, multiplexed: true}
		for _, address := range r.Upstreams {
			t := newTarget(address, r.Route, p.pool)
			t.health = carryOver(previous.health, next.health, healthID{r.Name, address.String()}, func() *health { return &health{} })
			if r.HealthCheck.Path != "" {
				id := checkID{r.HealthCheck, t.name, fmt.Sprint(r.RequestHeaders)}
				t.check = carryOver(previous.checks, next.checks, id, func() *healthCheck { return startHealthCheck(t, r.Route, p.logger) })
			}
			u.targets, u.multiplexed = append(u.targets, t), u.multiplexed && address.Scheme == "h2c"
		}
		next.upstreams = append(next.upstreams, u)
	}
	return next
}

// carryOver returns next's value for a key, which it takes from previous or creates if need be.
func carryOver[K comparable, V any](previous, next map[K]*V, key K, create func() *V) *V {
	if next[key] == nil {
		next[key] = previous[key]
	}
	if next[key] == nil {
		next[key] = create()
	}
	return next[key]
}

// upstreamsUp reports, for each upstream, whether it is up on all its routes.
func (p *Proxy) upstreamsUp() map[string]bool {
	up := map[string]bool{}
	for _, u := range p.current.Load().upstreams {
		for _, t := range u.targets {
			soFar, seen := up[t.name]
			up[t.name] = t.up() && (soFar || !seen)
		}
	}
	return up
}

// Package router takes a request to its route, and gives each route the
// middleware of its rules. Every door that judges HTTP requests goes through it.
package router

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/route"
	"github.com/sluice/sluice/internal/web"
)

// ErrNoRoute is the error of a request that no route matches.
var ErrNoRoute = errors.New("no route matches this request")

var errTwoRoutes = errors.New("the path has an encoded slash or a backslash, and belongs to another route if that separates segments")

// Hooks are the parts of each route's middleware that are not from the file.
type Hooks struct {
	Identify       func(*http.Request) httplimit.Identity
	ObserveRequest func(httplimit.RequestEvent)
	ObserveRule    func(httplimit.RuleEvent)
}

// Router is one configuration's routes, on a store. It is immutable.
type Router struct {
	Routes []*Route
	// Limiters has each rule's limiter, by the rule's name.
	Limiters map[string]*sluice.Limiter
	// Rules has each rule by its name, for callers that bring a key and no request.
	Rules map[string]*engine.Rule
}

// Route is a configured route with its middleware.
type Route struct {
	*config.Route
	// Index is the route's place in Routes.
	Index int
	Limit *httplimit.Middleware
}

// New returns the router of a configuration.
func New(cfg *config.Config, store *sluice.Store, hooks Hooks) (*Router, error) {
	rt := &Router{Limiters: map[string]*sluice.Limiter{}, Rules: map[string]*engine.Rule{}}
	for _, rule := range cfg.Rules {
		limiter := rule.Limiter
		limiter.Store = store
		var err error
		if rt.Limiters[rule.Name], err = sluice.NewLimiter(limiter); err != nil {
			return nil, fmt.Errorf("%s: %w", rule.At, err)
		}
		if rt.Rules[rule.Name], err = engine.NewRule(engine.RuleConfig{
			Limiter: rt.Limiters[rule.Name], Plans: rule.HTTP.Plans, Overrides: rule.HTTP.Overrides,
			IPv6Prefix: cfg.Proxies.IPv6Prefix, MaxWait: rule.HTTP.MaxWait, Shadow: rule.HTTP.Shadow,
		}); err != nil {
			return nil, fmt.Errorf("%s: %w", rule.At, err)
		}
	}
	for i, r := range cfg.Routes {
		rules := make([]httplimit.Rule, len(r.Uses))
		for j, use := range r.Uses {
			rules[j] = use.Rule.HTTP
			rules[j].Limiter, rules[j].Cost = rt.Limiters[use.Rule.Name], use.Cost.Compile()
		}
		limit, err := httplimit.New(httplimit.Config{
			Name: cfg.Name, Rules: rules, Proxies: cfg.Proxies, Grants: cfg.Grants,
			Identify: hooks.Identify, ObserveRequest: hooks.ObserveRequest, ObserveRule: hooks.ObserveRule,
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.At, err)
		}
		rt.Routes = append(rt.Routes, &Route{Route: r, Index: i, Limit: limit})
	}
	return rt, nil
}

// Match returns the first route that matches r, and r's path. As http.ServeMux
// does, it sets r's path values and its Pattern, here to the route's name. An
// error other than ErrNoRoute is a path that cannot be judged safely.
func (rt *Router) Match(r *http.Request) (*Route, route.Path, error) {
	raw := route.RawPath(r.URL)
	if raw == "" && r.URL.Scheme != "" && r.URL.Opaque == "" {
		raw = "/"
	}
	path, err := route.ParsePath(raw)
	if err != nil {
		return nil, path, err
	}
	request := route.Request{Method: r.Method, AskedMethod: web.PreflightMethod(r), Host: r.Host, Path: path}
	found := rt.first(&request, r.SetPathValue)
	if found == nil {
		return nil, path, ErrNoRoute
	}
	if rt.ambiguous(request, found) {
		return nil, path, errTwoRoutes
	}
	r.Pattern = found.Name
	return found, path, nil
}

func (rt *Router) first(request *route.Request, setParam func(name, value string)) *Route {
	for _, candidate := range rt.Routes {
		if candidate.matches(request, setParam) {
			return candidate
		}
	}
	return nil
}

func (r *Route) matches(request *route.Request, setParam func(name, value string)) bool {
	for i := range r.Patterns {
		if r.Patterns[i].Match(request, setParam) {
			return true
		}
	}
	return false
}

// ambiguous reports whether one reading of the path goes past found to a route
// of its own, whose rules it would escape. A wider route that takes both
// readings, as a catch-all does, is one that found was put before on purpose.
func (rt *Router) ambiguous(request route.Request, found *Route) bool {
	joined, split, differ := request.Path.Readings()
	if !differ {
		return false
	}
	one, other, ignore := request, request, func(_, _ string) {}
	one.Path, other.Path = joined, split
	if !found.matches(&one, ignore) {
		one, other = other, one
	}
	rival := rt.first(&other, ignore)
	return rival != nil && !rival.matches(&one, ignore)
}

package app

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/internal/middleware"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/route"
)

// Wrap applies the routes in force to a handler in this process. A request with no route passes.
func (a *App) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		gen := a.Current()
		if _, skips := w.(middleware.Identifying); skips {
			next.ServeHTTP(w, gen.identified(r))
			return
		}
		if gen.IsForUsage(r) {
			e := &Exchange{inProcess: true}
			e.Begin(gen, w, r)
			defer e.End()
			e.ServeUsage()
			return
		}
		// Matching sets a pattern and path values, and those of r belong to the service's router.
		routed := &http.Request{Method: r.Method, URL: r.URL, Host: r.Host, Header: r.Header, ContentLength: r.ContentLength}
		found, err := gen.MatchAsSent(routed)
		if errors.Is(err, route.ErrNoRoute) {
			next.ServeHTTP(w, gen.identified(r))
			return
		}
		e := &Exchange{Route: found, inProcess: true}
		e.Begin(gen, w, r)
		defer e.End()
		e.RouteBy(routed)
		if err != nil {
			e.Reject(http.StatusBadRequest, err.Error())
		} else if e.Admit() {
			e.Serve(e.identifying(next))
		}
	})
}

// identified returns a request that meets no rule, as its handler gets it.
func (gen *Generation) identified(r *http.Request) *http.Request {
	if !gen.Config.Identity.ForwardHeaders {
		return r
	}
	return withIdentity(r, new(gen.Identifier.Identify(&request.HTTP{Raw: r})))
}

func (e *Exchange) identifying(next http.Handler) http.Handler {
	if !e.gen.Config.Identity.ForwardHeaders {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, withIdentity(r, e.Caller.Identity())) })
}

package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/router"
	"github.com/sluice/sluice/internal/web"
)

// Judge answers for a request that another proxy will forward. It refuses as
// ServeHTTP would, and admits with an empty 200, as it does whatever has no route.
func (g *Gateway) Judge(w http.ResponseWriter, r *http.Request) {
	gen, e := g.current.Load(), &exchange{}
	e.Writer = web.Writer{ResponseWriter: w, Finisher: e}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
	if gen.access != nil {
		e.record = &accessRecord{start: time.Now()}
		defer gen.access.write(r, e)
	}
	route, _, err := gen.Router.Match(r)
	switch e.route = route; {
	case errors.Is(err, router.ErrNoRoute):
		gen.Board.Route(config.UnmatchedRoute).CountRequest(httplimit.Allowed)
		if e.record != nil {
			e.record.verdict.Outcome = httplimit.Allowed
		}
		admit(&e.Writer, r)
	case err != nil:
		gen.reject(e, http.StatusBadRequest, err.Error())
	default:
		gen.judges[route.Index].ServeHTTP(&e.Writer, r)
	}
}

func admit(w http.ResponseWriter, r *http.Request) {
	if admission := web.AdmissionOf(r.Context()); admission != nil {
		// This 200 is not the upstream's, so it refunds and settles nothing.
		admission.Unanswered(true)
	}
	w.WriteHeader(http.StatusOK)
}

// turnAway is the public listener's answer on a route that only forward-auth uses.
func (gen *Generation) turnAway(w http.ResponseWriter, r *http.Request) {
	gen.Board.Route(r.Pattern).CountRequest(httplimit.Invalid)
	web.Error(w, http.StatusNotFound, "this request's route has no upstream")
}

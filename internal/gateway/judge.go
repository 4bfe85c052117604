package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/route"
	"github.com/sluice/sluice/internal/router"
	"github.com/sluice/sluice/internal/web"
)

var errDotsLeaveRoute = errors.New("the path has a dot segment, and belongs to another route if that is not resolved")

// Judge answers for a request that another proxy will forward. It refuses as
// ServeHTTP would, and admits with an empty 200, as it does whatever has no route.
func (g *Gateway) Judge(w http.ResponseWriter, r *http.Request) {
	gen := g.current.Load()
	e, r := gen.begin(w, r)
	if gen.access != nil {
		defer gen.access.write(r, e)
	}
	found, path, err := gen.Router.Match(r)
	if (err == nil || errors.Is(err, router.ErrNoRoute)) && gen.dotsLeaveRoute(r, path) {
		err = errDotsLeaveRoute
	}
	switch e.route = found; {
	case errors.Is(err, router.ErrNoRoute):
		gen.Board.Route(config.UnmatchedRoute).CountRequest(httplimit.Allowed)
		if e.record != nil {
			e.record.verdict.Outcome = httplimit.Allowed
		}
		admit(&e.Writer, r)
	case err != nil:
		gen.reject(e, http.StatusBadRequest, err.Error())
	default:
		gen.judges[found.Index].ServeHTTP(&e.Writer, r)
	}
}

// dotsLeaveRoute reports whether a path such as /api/../free is on a route only as
// it was sent. The gateway forwards it resolved, but other proxies need not.
func (gen *Generation) dotsLeaveRoute(r *http.Request, resolved route.Path) bool {
	raw := route.RawPath(r.URL)
	if raw == resolved.Sent || raw == "" {
		return false
	}
	segments := strings.Split(raw, "/")
	for i, segment := range segments {
		if alone, _ := route.ParsePath("/" + segment); alone.Sent == "/" && segment != "" {
			segments[i] = "..." // an ordinary name, which is all that such an upstream sees
		}
	}
	asSent := r.Clone(r.Context())
	asSent.URL.RawPath = strings.Join(segments, "/")
	rival, _, err := gen.Router.Match(asSent)
	if err != nil {
		return !errors.Is(err, router.ErrNoRoute)
	}
	request := route.Request{Method: r.Method, AskedMethod: web.PreflightMethod(r), Host: r.Host, Path: resolved}
	return !slices.ContainsFunc(rival.Patterns, func(p route.Pattern) bool { return p.Match(&request, func(_, _ string) {}) })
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

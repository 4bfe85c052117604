package app

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/route"
)

// Match returns the first route that matches r, and r's path. As http.ServeMux
// does, it sets r's path values and its Pattern, here to the route's name. An
// error other than route.ErrNoRoute is a path that cannot be judged safely.
func (rules *Rules) Match(r *http.Request) (*Route, route.Path, error) {
	raw := route.RawPath(r.URL)
	if raw == "" && r.URL.Scheme != "" && r.URL.Opaque == "" {
		raw = "/"
	}
	path, err := route.ParsePath(raw)
	if err != nil {
		return nil, path, err
	}
	toMatch := ToMatch(r, path)
	index, err := rules.table.Find(toMatch, r.SetPathValue)
	if err != nil {
		return nil, path, err
	}
	found := rules.Routes[index]
	if slices.ContainsFunc(rules.table.AmbiguousParams(toMatch, index), found.keyedByParam) {
		return nil, path, errAmbiguousParam
	}
	r.Pattern = found.Name
	return found, path, nil
}

var errAmbiguousParam = errors.New("the path has an encoded slash or a backslash, and has another key if that separates segments")

func (r *Route) keyedByParam(name string) bool {
	return slices.ContainsFunc(r.Uses, func(use config.Use) bool {
		return !use.Rule.Shadow && use.Rule.Key.Has(func(s request.Source) bool { return s.Kind == "param" && s.Name == name })
	})
}

// ToMatch returns what patterns match of a request with some path.
func ToMatch(r *http.Request, path route.Path) route.Request {
	matched := route.Request{Method: r.Method, Host: r.Host, Path: path}
	if r.Method == http.MethodOptions {
		matched.PreflightMethod = request.PreflightMethod(&request.HTTP{Raw: r})
	}
	return matched
}

var errDotsLeaveRoute = errors.New("the path has a dot segment, and belongs to another route if that is not resolved")

// MatchAsSent is Match for a request that goes on with its path as it is. The gateway
// forwards a path with its dot segments resolved, but another proxy or a router need not.
func (rules *Rules) MatchAsSent(r *http.Request) (*Route, error) {
	found, path, err := rules.Match(r)
	if (err == nil || errors.Is(err, route.ErrNoRoute)) && rules.dotsLeaveRoute(r, path) {
		err = errDotsLeaveRoute
	}
	return found, err
}

// dotsLeaveRoute reports whether a path such as /api/../free is on a route only as
// it was sent.
func (rules *Rules) dotsLeaveRoute(r *http.Request, resolved route.Path) bool {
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
	rival, _, err := rules.Match(asSent)
	if err != nil {
		return !errors.Is(err, route.ErrNoRoute)
	}
	asResolved := ToMatch(r, resolved)
	return !slices.ContainsFunc(rival.Patterns, func(p route.Pattern) bool { return p.Match(&asResolved, func(_, _ string) {}) })
}

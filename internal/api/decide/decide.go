// Package decide is the decision service: a JSON API for services in any language,
// and forward-auth for other proxies. Both spend from the gateway's own rules.
package decide

import (
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

const (
	tokenHeader = "Sluice-Token"
	peekPath    = "/v1/peek"
)

// Service is the handler of the decisions listener.
type Service struct {
	jsonapi.Endpoints
	app     *app.App
	started time.Time
}

// New returns the service of an application, which follows its reloads.
func New(a *app.App) *Service {
	s := &Service{app: a, started: time.Now()}
	s.Endpoints = jsonapi.Endpoints{
		"/v1/take":    s.post(take, true, engine.Takes),
		peekPath:      s.post(peek, false, nil),
		"/v1/charge":  s.post(charge, true, engine.Charges),
		"/v1/refund":  s.post(refund, false, engine.Refunds),
		"/v1/pause":   s.post(pause, false, nil),
		"/v1/admit":   jsonapi.Post(s.admit),
		"/v1/release": jsonapi.Post(jsonapi.Handle(s.release)),

		"/v1/late/take":  jsonapi.Post(jsonapi.Handle(s.lateTake)),
		"/v1/late/admit": jsonapi.Post(jsonapi.Handle(s.lateAdmit)),

		checkPath:        jsonapi.Get(s.check(byForwardedHeaders)),
		nginxCheckPath:   jsonapi.Get(s.checkForNginx(byForwardedHeaders)),
		ingressCheckPath: jsonapi.Get(s.checkForNginx(byOriginalURL)),
	}
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A cached verdict would be a request that nobody paid for.
	w.Header().Set("Cache-Control", "no-store")
	settings := &s.app.Current().Config.Decisions
	token := settings.Token
	// The headers of a check, Authorization among them, are a client's.
	fromProxy := isCheck(r.URL.Path)
	switch {
	case fromProxy && settings.NoForwardAuth:
		// nginx takes any answer but a 401 or a 403 for an error, and other proxies refuse the request.
		response.Error(w, http.StatusInternalServerError, "decisions.forward_auth is false")
	case token == "" && !fromProxy && request.FromPage(r):
		response.Error(w, http.StatusForbidden, "with no token, the decision service refuses calls from web pages, which have an Origin header")
	case token == "", request.TokenMatches(r.Header.Get(tokenHeader), token), !fromProxy && request.TokenMatches(request.BearerToken(r), token):
		if strings.HasPrefix(r.RequestURI, envoyCheckPrefix+"/") {
			s.judge(w, w, r, byRequestLine)
		} else {
			s.Dispatch(w, r, "the decision service")
		}
	case fromProxy:
		response.Error(w, http.StatusUnauthorized, "the proxy must send the decision service's token, as "+tokenHeader)
	default:
		w.Header().Set("WWW-Authenticate", "Bearer")
		response.Error(w, http.StatusUnauthorized, "this call needs the decision service's token, as Authorization: Bearer TOKEN or as "+tokenHeader)
	}
}

package app

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/request"
)

var identityHeaders = [...]string{"Sluice-User", "Sluice-Api-Key-Id", "Sluice-Tenant", "Sluice-Plan"}

// setIdentityHeaders replaces whatever a client has sent under their names.
func setIdentityHeaders(header http.Header, who *request.Identity) {
	for name := range header {
		// Some servers take an underscore for a dash.
		if slices.Contains(identityHeaders[:], http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			delete(header, name)
		}
	}
	for i, value := range [...]string{who.User, who.APIKey, who.Tenant, cmp.Or(who.Plan, who.Client.Plan)} {
		if value != "" && request.IsHeaderValue(value) {
			header[identityHeaders[i]] = []string{value}
		}
	}
}

// AnswerIdentity sets the identity headers on a forward-auth response, from which the proxy copies them to
// the request. Those that the caller lacks are sent empty, so that they replace any that the client sent.
func (e *Exchange) AnswerIdentity() {
	header := e.Writer.Header()
	e.TellIdentity(header)
	for _, name := range identityHeaders {
		if e.gen.Config.Identity.ForwardHeaders && header[name] == nil {
			header[name] = []string{""}
		}
	}
}

// withIdentity returns a copy of a request for a handler in this process.
func withIdentity(r *http.Request, who *request.Identity) *http.Request {
	r = r.Clone(r.Context())
	setIdentityHeaders(r.Header, who)
	return r
}

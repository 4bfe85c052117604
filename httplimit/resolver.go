package httplimit

import (
	"net/http"

	"github.com/sluice/sluice/internal/engine"
)

// resolver is the handler that Wrap returns. Log replay asks it for a request's
// charges and takes them itself, since it must neither answer nor wait.
type resolver struct {
	middleware *Middleware
	http.HandlerFunc
}

// NewResolver returns a function, for one goroutine, that appends what each rule
// in order makes of a request.
func (h resolver) NewResolver() func([]engine.Resolution, *http.Request) []engine.Resolution {
	who := &caller{}
	return func(into []engine.Resolution, request *http.Request) []engine.Resolution {
		*who = caller{request: request, config: &h.middleware.config}
		for _, r := range h.middleware.rules {
			c, objection := r.resolve(who)
			resolution := engine.Resolution{Ask: c.Ask, ShownKey: c.shownKey}
			if objection != nil || c.rule == nil && r.SkipMissingKey {
				resolution.LacksKey = r.Key.find(who).text == ""
				resolution.LacksCost = objection != nil && !resolution.LacksKey
			}
			into = append(into, resolution)
		}
		return into
	}
}

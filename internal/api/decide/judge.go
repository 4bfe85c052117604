package decide

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/route"
)

// judgeRequest answers for a request that another proxy will forward. It refuses
// as the gateway would. It admits with an empty 200, also when no route matches.
func judgeRequest(gen *app.Generation, w http.ResponseWriter, r *http.Request) {
	e := &app.Exchange{}
	e.Begin(gen, w, r)
	defer e.End()
	// This 200 is not the upstream's, so it refunds and settles nothing.
	e.Origin = engine.Unanswered
	found, err := gen.MatchAsSent(r)
	e.Route = found
	switch forged := e.ForgedIdentity(); {
	case forged != "":
		e.Reject(http.StatusBadRequest, "only the gateway may set the header "+forged)
	case errors.Is(err, route.ErrNoRoute):
		e.Pass()
		e.AnswerIdentity()
		e.Writer.WriteHeader(http.StatusOK)
	case err != nil:
		e.Reject(http.StatusBadRequest, err.Error())
	case found.Limits.InFlight != "":
		e.Reject(http.StatusInternalServerError, fmt.Sprintf("the rule %q limits requests in flight, and forward-auth does not see a request end", found.Limits.InFlight))
	case e.Admit():
		e.AnswerIdentity()
		e.Writer.WriteHeader(http.StatusOK)
	}
}

package decide

import (
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

// A client that has admitted requests while Sluice was down reports each of them to these endpoints afterwards.

// identityPatience is how long after a start a report may be put off, because its caller cannot be named yet.
// It is bounded, since a client's other reports and charges wait behind that one.
const identityPatience = 5 * time.Minute

// tryAgain keeps a report in its client, which gives one up at any problem.
var tryAgain = Verdict{Degraded: true, Unavailable: true}

func (s *Service) putsOff(gen *app.Generation, lookupFailed bool) bool {
	return (lookupFailed || !gen.Identifier.Ready()) && time.Since(s.started) < identityPatience
}

func (s *Service) lateTake(call jsonapi.Call) (any, *response.Problem) {
	gen := s.app.Current()
	if s.putsOff(gen, false) {
		return tryAgain, nil
	}
	c, problem := readCall(gen, call, false)
	if problem != nil && s.putsOff(gen, problem.Status == http.StatusServiceUnavailable) {
		return tryAgain, nil
	} else if problem != nil {
		return nil, problem
	}
	return spendLate(gen, call, c.charges, nil, gen.Counters.Route(config.APIRoute))
}

func (s *Service) lateAdmit(call jsonapi.Call) (any, *response.Problem) {
	var body struct {
		Request  described `json:"request"`
		Response ending    `json:"response"`
	}
	if problem := call.Decode(&body); problem != nil {
		return nil, problem
	}
	gen, r, header := s.app.Current(), body.Request.request(call.Context(), nil), http.Header{}
	if s.putsOff(gen, false) {
		return tryAgain, nil
	}
	if body.Request.Length != 0 {
		app.HideBody(r)
	}
	for _, pair := range body.Response.Headers {
		header.Add(pair[0], pair[1])
	}
	var e app.Exchange
	var charges []engine.Charge
	e.Begin(gen, response.NewRecorder(), r)
	if route, err := gen.MatchAsSent(r); err == nil && !gen.IsForUsage(r) {
		e.Route, charges = route, e.LateCharges(route.Limits)
	}
	if e.Caller.Identified() && s.putsOff(gen, e.Caller.Identity().Undecided) {
		return tryAgain, nil
	}
	return spendLate(gen, call, charges, &engine.Response{
		Status: body.Response.Status, Whole: !body.Response.Left, Cost: func(name string) (int64, bool) { return request.TokenCount(header[name]) },
	}, e.Counters())
}

func spendLate(gen *app.Generation, call jsonapi.Call, charges []engine.Charge, end *engine.Response, observer engine.Observer) (any, *response.Problem) {
	// A token may expire between two tries, so they need not have the same charges.
	once, problem := call.Once(gen, engine.Charges, call.URL.Path)
	if problem != nil {
		return nil, problem
	}
	spent, err := engine.SpendLate(call.Context(), charges, end, observer, once)
	if err != nil {
		return nil, jsonapi.StoreProblem(err)
	}
	return answerTo(spent).Verdict, nil
}

package decide

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/response"
)

// verb is what one of the JSON calls does.
type verb func(ctx context.Context, gen *app.Generation, c *call) (Answer, *response.Problem)

// post returns the endpoint of a verb. If the verb spends tokens, an invalid call counts as a request in
// the metrics.
func (s *Service) post(run verb, spends bool) jsonapi.Endpoint {
	return jsonapi.Post(jsonapi.Handle(func(request jsonapi.Call) (any, *response.Problem) {
		gen := s.app.Current()
		var answer Answer
		c, problem := readCall(gen, request, request.URL.Path == peekPath)
		if problem == nil {
			c.header = request.Header
			answer, problem = run(request.Context(), gen, c)
		}
		if problem == nil {
			answer.Headers = response.HeadersFor(c.charges, c.styles, time.Duration(*cmp.Or(answer.RetryAfterMS, new(int64)))*time.Millisecond)
		}
		if spends && problem != nil && problem.Status < http.StatusInternalServerError {
			gen.Counters.Route(config.APIRoute).ObserveRequest(engine.Verdict{Outcome: engine.Invalid})
		}
		return answer, problem
	}))
}

// take delays its answer under max_wait, so that a caller who is allowed can always act at once.
func take(ctx context.Context, gen *app.Generation, c *call) (Answer, *response.Problem) {
	permit, span, started := newPermit(c), gen.StartSpan(c.header), time.Now()
	admission := gen.Site.Engine.Admit(ctx, engine.Request{
		// The caller is a trusted service, and its first claim best tells whom it calls for.
		Charges: c.charges, Client: c.charges[0].Key, MaxWaiting: gen.Site.MaxWaiting, Observer: gen.Counters.Route(config.APIRoute),
		Permit: engine.Permit{ID: permit.ID, TTL: c.ttl},
	})
	defer admission.Done()
	allowed := admission.Wait(ctx)
	if span != nil {
		span.End(app.Traced{Route: config.APIRoute, Verdict: admission.Verdict, Held: time.Since(started)})
	}
	if admission.Err != nil {
		return Answer{}, jsonapi.StoreProblem(admission.Err)
	}
	answer := answerTo(c.charges)
	if allowed && permit.ID != 0 {
		answer.Permit = permit.String()
	}
	return answer, nil
}

func peek(ctx context.Context, _ *app.Generation, c *call) (Answer, *response.Problem) {
	if err := engine.Peek(ctx, c.charges); err != nil {
		return Answer{}, jsonapi.StoreProblem(err)
	}
	return answerTo(c.charges), nil
}

func charge(ctx context.Context, gen *app.Generation, c *call) (Answer, *response.Problem) {
	if problem := c.needTokens(); problem != nil {
		return Answer{}, problem
	}
	engine.Spend(ctx, c.charges, gen.Counters.Route(config.APIRoute))
	return answerTo(c.charges), nil
}

func refund(ctx context.Context, _ *app.Generation, c *call) (Answer, *response.Problem) {
	if problem := c.needTokens(); problem != nil {
		return Answer{}, problem
	}
	engine.Refund(ctx, c.charges)
	return answerTo(c.charges), nil
}

func pause(ctx context.Context, _ *app.Generation, c *call) (Answer, *response.Problem) {
	if !c.hasTTL {
		return Answer{}, response.Problemf(http.StatusBadRequest, `ttl is required: the length of the pause, such as "30s"`)
	}
	if problem := c.needTokens(); problem != nil {
		return Answer{}, problem
	}
	engine.Pause(ctx, c.charges, c.ttl)
	return answerTo(c.charges), nil
}

// needTokens refuses a call that names an in-flight rule.
func (c *call) needTokens() *response.Problem {
	for i := range c.charges {
		if rule := c.charges[i].Rule; rule.InFlight {
			return response.Problemf(http.StatusBadRequest, "claims[%d]: the rule %q limits what is in flight; use /v1/take and /v1/release", i, rule.Name)
		}
	}
	return nil
}

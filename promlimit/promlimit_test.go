package promlimit_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/promlimit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func observed(c *promlimit.Collector, store *sluice.Store, name, limit string) *sluice.Limiter {
	return must(sluice.NewLimiter(sluice.Config{Name: name, Policy: sluice.MustParsePolicy(limit), Store: store, Observer: c.Observe}))
}

func expectSamples(t *testing.T, c *promlimit.Collector, samples ...string) {
	t.Helper()
	registry, scrape := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	registry.MustRegister(c)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, sample := range samples {
		if !strings.Contains(scrape.Body.String(), "\n"+sample+"\n") {
			t.Errorf("%s is not in:\n%s", sample, scrape.Body)
		}
	}
}

func TestMiddlewareCountsPlansTogetherAndOnlyTheRuleThatRefused(t *testing.T) {
	c := promlimit.New(nil)
	limit := must(httplimit.New(httplimit.Config{Rules: []httplimit.Rule{
		{Limiter: observed(c, nil, "wide", "4/day")},
		{Limiter: observed(c, nil, "narrow", "9/day"), Plans: map[string]sluice.Policy{"anonymous": sluice.MustParsePolicy("1/day")}},
	}}))
	for range 3 {
		limit.Wrap(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	expectSamples(t, c,
		`sluice_decisions_total{degraded="false",outcome="allowed",route="",rule="wide"} 1`,
		`sluice_decisions_total{degraded="false",outcome="limited",route="",rule="wide"} 0`,
		`sluice_decisions_total{degraded="false",outcome="limited",route="",rule="narrow"} 2`,
		`sluice_bucket_utilization_sum{rule="wide"} 0.25`,
		`sluice_decision_seconds_count 4`)
}

func TestAShadowRuleCountsNoRefusalAsLimited(t *testing.T) {
	c := promlimit.New(nil)
	limit := must(httplimit.New(httplimit.Config{Rules: []httplimit.Rule{
		{Limiter: observed(c, nil, "trial", "1/day"), Shadow: true},
		{Limiter: observed(c, nil, "quiet", "9/day"), Shadow: true, Plans: map[string]sluice.Policy{"anonymous": sluice.MustParsePolicy("5/day")}},
	}}))
	for range 3 {
		limit.Wrap(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	expectSamples(t, c,
		`sluice_decisions_total{degraded="false",outcome="allowed",route="",rule="trial"} 1`,
		`sluice_decisions_total{degraded="false",outcome="shadow_limited",route="",rule="trial"} 2`,
		`sluice_decisions_total{degraded="false",outcome="shadow_limited",route="",rule="quiet"} 0`)
}

type failingBackend struct{}

func (failingBackend) Update(context.Context, []string, func(time.Time, []sluice.Record) error) error {
	return errors.New("down")
}

func TestAFailingStore(t *testing.T) {
	store := must(sluice.NewStore(failingBackend{}, sluice.StoreConfig{Logger: slog.New(slog.DiscardHandler)}))
	defer store.Close(t.Context())
	c := promlimit.New(store)
	must(observed(c, store, "api", "1/day").Take(t.Context(), "k", 1))
	expectSamples(t, c, `sluice_decisions_total{degraded="true",outcome="allowed",route="",rule="api"} 1`, `sluice_store_errors_total 1`)
}

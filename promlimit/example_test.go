package promlimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/promlimit"
)

func Example() {
	store, err := sluice.NewMemoryStore(sluice.StoreConfig{})
	if err != nil {
		log.Fatal(err)
	}
	metrics, registry := promlimit.New(store), prometheus.NewRegistry()
	registry.MustRegister(metrics)

	limiter, err := sluice.NewLimiter(sluice.Config{
		Name: "api", Policy: sluice.MustParsePolicy("2/day"), Store: store, Observer: metrics.Observe,
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if _, err := limiter.Take(context.Background(), "alice", 1); err != nil {
			log.Fatal(err)
		}
	}

	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.Contains(line, `degraded="false"`) || strings.HasPrefix(line, "sluice_memory_buckets") {
			fmt.Print(line)
		}
	}
	// Output:
	// sluice_decisions_total{degraded="false",outcome="allowed",route="",rule="api"} 2
	// sluice_decisions_total{degraded="false",outcome="limited",route="",rule="api"} 1
	// sluice_memory_buckets 1
}

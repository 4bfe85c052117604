package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/upstream"
)

const (
	checkFailuresToGoDown = 2
	// A check may take its interval, but is given at least this long.
	leastCheckTimeout = time.Second
	maxCheckBodyBytes = 64 << 10
)

// healthCheck asks one upstream regularly whether it is well. Routes that ask the same share one.
type healthCheck struct {
	failing atomic.Bool
	stop    context.CancelFunc
}

// checkID tells checks apart.
type checkID struct {
	config.HealthCheck
	upstream, headers string
}

func startHealthCheck(t *target, route *config.Route, logger *slog.Logger) *healthCheck {
	ctx, stop := context.WithCancel(context.Background())
	c := &healthCheck{stop: stop}
	go func() {
		ticker := time.NewTicker(route.HealthCheck.Interval)
		defer ticker.Stop()
		for failures := 0; ; {
			err := checkHealth(ctx, t, route)
			if ctx.Err() != nil {
				return
			}
			if failures++; err == nil {
				failures = 0
			}
			failing := failures >= checkFailuresToGoDown
			if changed := c.failing.Swap(failing) != failing; changed && failing {
				logger.Warn("upstream fails its health check", "upstream", t.name, "error", err)
			} else if changed {
				logger.Info("upstream passes its health check", "upstream", t.name)
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	}()
	return c
}

func checkHealth(ctx context.Context, t *target, route *config.Route) error {
	ctx, cancel := context.WithTimeout(ctx, max(route.HealthCheck.Interval, leastCheckTimeout))
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, http.MethodGet, t.name+route.HealthCheck.Path, nil)
	if err != nil {
		return err
	}
	out.Header.Set("User-Agent", "sluice-health-check")
	setRouteHeaders(out, route, nil)
	answer, err := t.RoundTrip(out, &upstream.Call{})
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxCheckBodyBytes) // this only lets the connection be reused
	if answer.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("it answered %d", answer.StatusCode)
	}
	return nil
}

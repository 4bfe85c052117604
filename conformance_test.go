package sluice_test

import (
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/fakeclock"
	"github.com/sluice/sluice/internal/testkit/recorded"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/storetest"
)

var memorySuite = storetest.Suite{Open: sluice.NewMemoryStore}

func backendSuite(backend sluice.Backend) storetest.Suite {
	return storetest.Suite{Open: func(cfg sluice.StoreConfig) (*sluice.Store, error) { return sluice.NewStore(backend, cfg) }}
}

func TestTraces(t *testing.T) {
	t.Run("bucket", func(t *testing.T) {
		clock := fakeclock.New()
		recorded.Run(t, clock, func(_ *testing.T, policy sluice.Policy) recorded.Subject {
			return sluice.NewBucketWithClock(policy, clock.Now)
		})
	})
	t.Run("memory", memorySuite.RunTraces)
	t.Run("backend", backendSuite(&mapBackend{}).RunTraces)
}

func TestConformance(t *testing.T) {
	t.Run("memory", memorySuite.Run)
	t.Run("backend", backendSuite(&mapBackend{}).Run)
}

func TestConformanceOfABackendThatLosesACompareAndSwap(t *testing.T) {
	testserver.Long(t)
	backendSuite(&retryingBackend{}).Run(t)
}

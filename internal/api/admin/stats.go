package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/observe/counters"
	"github.com/sluice/sluice/internal/observe/top"
	"github.com/sluice/sluice/internal/response"
)

// Stats is the answer of /v1/stats.
type Stats struct {
	// Name is the gateway's, and StoreURL has no credentials.
	Name     string `json:"name"`
	StoreURL string `json:"store_url"`
	counters.Stats
	// The rest is set for the fleet, or for one replica of it.
	Replicas []Replica `json:"replicas,omitempty"`
	// Incomplete says why the figures leave something out.
	Incomplete string `json:"incomplete,omitempty"`
}

// Replica is one of the fleet, as the replica that answers sees it.
type Replica struct {
	app.Replica
	Self       bool `json:"self"`
	SameConfig bool `json:"same_config"`
}

// Top is the answer of /v1/top.
type Top struct {
	Keys []top.Counted `json:"keys"`
}

// scope is the replicas that a call asks about.
type scope struct {
	// all is nil for a call about this replica alone.
	all, chosen []app.Report
	err         error
}

func (a *api) scopeOf(c jsonapi.Call) (s scope, _ *Problem) {
	query := c.URL.Query()
	wholeFleet, err := strconv.ParseBool(cmp.Or(query.Get("fleet"), "false"))
	id := query.Get("replica")
	if err != nil {
		return s, response.Problemf(http.StatusBadRequest, "fleet must be true or false")
	} else if !wholeFleet && id == "" {
		return s, nil
	}
	s.all, s.err = a.App.Reports(c.Context())
	s.chosen = slices.DeleteFunc(slices.Clone(s.all), func(r app.Report) bool {
		return id != "" && r.Replica.ID != id || id == "" && r.Replica.Gone
	})
	if len(s.chosen) == 0 {
		return s, response.Problemf(http.StatusNotFound, "no replica with the id %.40q has reported lately", id)
	}
	return s, nil
}

func (a *api) stats(c jsonapi.Call) (any, *Problem) {
	s, problem := a.scopeOf(c)
	cfg := a.App.Current().Config
	stats := Stats{Name: cfg.Name, StoreURL: a.App.StoreName(), Stats: a.App.Monitor().Stats()}
	if problem != nil || s.all == nil {
		return stats, problem
	}
	var readings []counters.Stats
	for _, r := range s.chosen {
		if readings = append(readings, r.Stats); r.Partial {
			stats.Incomplete = "a replica has more traffic than its report can hold, so its quietest routes are left out"
		}
	}
	if s.err != nil {
		stats.Incomplete = "the other replicas' reports cannot be read from the store, so these figures are of this replica alone"
	}
	stats.Stats = counters.Sum(stats.Stats, readings)
	for i, r := range s.all {
		stats.Replicas = append(stats.Replicas, Replica{r.Replica, i == 0, r.Replica.ConfigDigest == cfg.Digest})
	}
	return stats, nil
}

func (a *api) top(c jsonapi.Call) (any, *Problem) {
	gen := a.App.Current()
	rule, ruleProblem := jsonapi.FindRule(gen, c.URL.Query().Get("rule"))
	s, scopeProblem := a.scopeOf(c)
	if problem := cmp.Or(ruleProblem, scopeProblem); problem != nil {
		return nil, problem
	}
	keys := topOf(s.chosen, rule.Name)
	if s.all == nil {
		keys = gen.Counters.Top(rule.Name, counters.TopKeys)
	}
	for i := range keys {
		keys[i].Plan = jsonapi.PlanName(rule.Rule.Rule, keys[i].Plan)
	}
	return Top{keys}, nil
}

func topOf(reports []app.Report, rule string) []top.Counted {
	var lists [][]top.Counted
	for _, r := range reports {
		lists = append(lists, r.Top[rule])
	}
	return top.Sum(counters.TopKeys, lists...)
}

package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

const (
	maxOverrideKeyBytes = 512
	maxNoteLetters      = 200
	longestOverride     = 3660 * durations.Day
)

// OverrideRequest sets an override.
type OverrideRequest struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	// Limit is a limit in short form, or several with commas between them, or a list.
	Limit any `json:"limit"`
	// TTL is a duration or a number of seconds. Without it, the override lasts until it is removed.
	TTL  any    `json:"ttl,omitempty"`
	Note string `json:"note,omitempty"`
	// Force takes the id of a client that has not been seen yet.
	Force bool `json:"force,omitempty"`
}

// Override is a run-time override.
type Override struct {
	Rule      string    `json:"rule"`
	Key       string    `json:"key"`
	Limit     string    `json:"limit"`
	Note      string    `json:"note,omitempty"`
	SetAt     time.Time `json:"set_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Overrides lists those that are in force.
type Overrides struct {
	Overrides []Override `json:"overrides"`
	// Shared says that other replicas have them. Lasting is false on the memory store, where they end with the process.
	Shared  bool `json:"shared"`
	Lasting bool `json:"lasting"`
}

// Changed is the answer to setting or removing an override.
type Changed struct {
	Override
	// Limits are the key's from now on, by plan. The name is "" if its plan makes no difference.
	Limits  map[string]string `json:"limits"`
	Shared  bool              `json:"shared"`
	Lasting bool              `json:"lasting"`
	// Warnings are what the operator may not expect.
	Warnings []string `json:"warnings,omitempty"`
}

func describeOverride(o fleet.Override) Override {
	described := Override{Rule: o.Rule, Key: o.Key, Limit: strings.Join(o.Limits, ", "), Note: o.Note, SetAt: time.UnixMilli(o.Revision).UTC()}
	if o.Until != 0 {
		described.ExpiresAt = time.UnixMilli(o.Until).UTC()
	}
	return described
}

func (a *api) listOverrides(jsonapi.Call) (any, *Problem) {
	if !a.App.KnowsOverrides() {
		return nil, response.Problemf(http.StatusServiceUnavailable, "this replica does not know the overrides, as it has not been able to read its store")
	}
	list := Overrides{Overrides: []Override{}, Shared: a.App.SharesStore(), Lasting: a.App.StoreLasts()}
	for _, o := range a.App.Overrides() {
		list.Overrides = append(list.Overrides, describeOverride(o))
	}
	return list, nil
}

func (a *api) setOverride(c jsonapi.Call) (any, *Problem) {
	var body OverrideRequest
	if problem := c.Decode(&body); problem != nil {
		return nil, problem
	}
	limits, override, limitProblem := readLimits(body.Limit)
	ttl, ttlProblem := overrideTTL(body.TTL)
	if problem := cmp.Or(limitProblem, ttlProblem); problem != nil {
		return nil, problem
	}
	key, problem := a.keyToOverride(c.Context(), &body, override)
	switch {
	case problem != nil:
		return nil, problem
	case len(key) > maxOverrideKeyBytes || utf8.RuneCountInString(body.Note) > maxNoteLetters:
		return nil, response.Problemf(http.StatusBadRequest, "an override's key has at most %d bytes, and its note %d characters", maxOverrideKeyBytes, maxNoteLetters)
	}
	return a.change(c, "override set", fleet.Override{Rule: body.Rule, Key: key, Limits: limits, Note: body.Note}, ttl)
}

func (a *api) keyToOverride(ctx context.Context, body *OverrideRequest, override *core.Policy) (string, *Problem) {
	if body.Rule == app.EveryRoute && override.IsBlocked() {
		return a.blockableKey(ctx, body.Key, body.Force)
	} else if body.Rule == app.EveryRoute {
		return "", response.Problemf(http.StatusBadRequest, "on every route, the limit can only be blocked")
	}
	gen := a.App.Current()
	if _, problem := jsonapi.FindRule(gen, body.Rule); problem != nil {
		return "", problem
	} else if err := gen.Config.Rule(body.Rule).Fits(override); err != nil {
		return "", response.Problemf(http.StatusBadRequest, "%v", err)
	}
	key, problem := a.overriddenKey(ctx, gen, body.Rule, body.Key, override.IsBlocked())
	if t, _ := jsonapi.FindTarget(ctx, gen, body.Rule, body.Key); problem != nil && body.Force && t.Unseen && gen.Config.Rule(body.Rule).CannotHave(t.Key) == "" {
		return t.Key, nil
	}
	return key, problem
}

func readLimits(written any) (limits []string, _ *core.Policy, _ *Problem) {
	var override *core.Policy
	limits, err := request.LimitsInJSON(written)
	if err == nil {
		override, err = request.ParseOverride(limits...)
	}
	if err != nil {
		return nil, nil, response.Problemf(http.StatusBadRequest, "%v", err)
	}
	return limits, override, nil
}

func overrideTTL(written any) (time.Duration, *Problem) {
	if written == nil || written == "" {
		return 0, nil
	}
	ttl, problem := jsonapi.ParseTTL(written)
	if problem == nil && (ttl < time.Second || ttl > longestOverride) {
		problem = response.Problemf(http.StatusBadRequest, "ttl must be from 1s to 10 years; leave it out for an override that does not end")
	}
	return ttl, problem
}

// overriddenKey is target for an override, whose key may also be a network. A network can be blocked under
// any rule, whatever that rule's key.
func (a *api) overriddenKey(ctx context.Context, gen *app.Generation, ruleName, text string, blocks bool) (string, *Problem) {
	if key, isNetwork := networkKey(ctx, gen, ruleName, text, blocks); isNetwork {
		if fault := gen.Config.Rule(ruleName).CannotHave(key); fault != "" && !blocks && !gen.Config.CallsBringKeys(ruleName) {
			return "", response.Problemf(http.StatusBadRequest, "no request has this key: %s", fault)
		}
		return key, nil
	}
	t, problem := a.target(ctx, ruleName, text)
	return t.Key, problem
}

func networkKey(ctx context.Context, gen *app.Generation, ruleName, text string, blocks bool) (key string, isNetwork bool) {
	typed := readTyped(ctx, gen, text)
	if rule := gen.ByName[ruleName]; rule != nil && typed.keys != nil {
		key = request.OverrideKey(typed.keys[0], blocks, rule.Spelling(), gen.Config.Proxies.IPv6Prefix)
	}
	_, isNetwork = engine.NetworkOf(key)
	return key, isNetwork
}

func (a *api) removeOverride(c jsonapi.Call) (any, *Problem) {
	query, gen := c.URL.Query(), a.App.Current()
	rule, text := query.Get("rule"), query.Get("key")
	if rule == "" || text == "" {
		return nil, response.Problemf(http.StatusBadRequest, "rule and key are required")
	}
	if rule == app.EveryRoute {
		key, problem := a.blockableKey(c.Context(), text, true)
		if problem != nil {
			return nil, problem
		}
		return a.change(c, "override removed", fleet.Override{Rule: rule, Key: key}, 0)
	}
	// The text as it is listed comes first, so that one can be removed whose rule or client is gone.
	blocked, _ := networkKey(c.Context(), gen, rule, text, true)
	limited, _ := networkKey(c.Context(), gen, rule, text, false)
	t, problem := a.target(c.Context(), rule, text)
	keys := []string{text, blocked, limited, t.Key}
	listed := slices.IndexFunc(keys, func(key string) bool { _, found := a.App.Override(rule, key); return found })
	if listed < 0 && problem != nil && blocked == "" {
		return nil, problem
	}
	// One that is not listed here may have just been set on another replica.
	key := cmp.Or(blocked, t.Key)
	if listed >= 0 {
		key = keys[listed]
	}
	return a.change(c, "override removed", fleet.Override{Rule: rule, Key: key}, 0)
}

func (a *api) change(c jsonapi.Call, what string, o fleet.Override, ttl time.Duration) (any, *Problem) {
	// Finish the change even if the operator hangs up, so that it is not left half applied.
	ctx := context.WithoutCancel(c.Context())
	warnings := a.warningsAbout(ctx, o)
	o, err := a.App.PutOverride(ctx, o, ttl)
	switch {
	case errors.Is(err, fleet.ErrNoOverride):
		return nil, response.Problemf(http.StatusNotFound, "%v", err)
	case errors.Is(err, fleet.ErrTooMany), errors.Is(err, app.ErrCannotKeep):
		return nil, response.Problemf(http.StatusConflict, "%v", err)
	case err != nil:
		a.App.Logger.Warn("an override may not have been changed, as the store failed", "rule", o.Rule, "key", a.App.Logged(o.Key), "by", c.RemoteAddr)
		return nil, response.Problemf(http.StatusServiceUnavailable, "the store failed, so the change may not have been made: %v", err)
	}
	changed := Changed{Override: describeOverride(o), Limits: a.limitsUnder(ctx, o), Shared: a.App.SharesStore(), Lasting: a.App.StoreLasts(), Warnings: warnings}
	lasts := "none"
	if ttl > 0 {
		lasts = durations.Format(ttl)
	}
	a.App.Logger.Info(what, "rule", o.Rule, "key", a.App.Logged(o.Key), "limit", changed.Limit, "ttl", lasts, "note", o.Note, "by", c.RemoteAddr)
	return changed, nil
}

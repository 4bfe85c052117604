package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

// unseen is the error for text that cannot be matched to a client. It may be a valid id, a typing
// mistake, or an API key whose lookup failed.
const unseen = "the fleet has not seen the client, and no bucket has its id; check the id, or type its API key, or give an override --force"

// typedKey is a caller as an operator has typed one. The text may be a secret, so no message repeats it.
type typedKey struct {
	// text has its sources in lower case, and an API key's id in place of its secret.
	text string
	// keys are what the text is known to stand for: an address, a client, or a key that has its source.
	keys []string
}

func readTyped(ctx context.Context, gen *app.Generation, text string) typedKey {
	parts, sourced := request.SplitKey(strings.TrimSpace(text)), true
	for i, part := range parts {
		source, value, found := strings.Cut(part, ":")
		source, value = strings.ToLower(strings.TrimSpace(source)), strings.TrimSpace(value)
		if known := source == "body" || request.IsSourceKind(request.KindOf(source)); !known || !found && source != "global" {
			sourced = false
		} else if parts[i] = source + ":" + value; source == "global" {
			parts[i] = source
		} else if source == "api_key" {
			parts[i] = cmp.Or(clientKey(ctx, gen, value), parts[i])
		}
	}
	t := typedKey{text: strings.Join(parts, request.KeyJoiner)}
	addr, isAddress := request.ParseAddr(t.text)
	_, isNetwork := request.ParseNetwork(t.text)
	switch {
	case sourced:
		t.keys = []string{t.text}
	case isAddress:
		t.keys = []string{"ip:" + addr.String()}
	case isNetwork:
		t.keys = []string{"ip:" + t.text}
	default:
		secret, _ := request.CutBearer(t.text)
		if key := clientKey(ctx, gen, secret); key != "" {
			t.text, t.keys = strings.TrimPrefix(key, "api_key:"), []string{key}
		}
	}
	return t
}

// clientKey returns the key of the client that has some text as its id or as its secret, or "".
func clientKey(ctx context.Context, gen *app.Generation, text string) string {
	key, _ := gen.Identifier.Recognise(ctx, text, netip.Addr{}) // the calls that follow meet any failure again
	return key
}

// asUnknownAPIKey returns the key that Envoy's service gives the text, if that is no known id or API key.
func (t typedKey) asUnknownAPIKey() string {
	return request.HashedKeyPart("api_key", strings.TrimPrefix(t.text, "api_key:"))
}

// guesses returns the keys that bare text could be under a rule. Only a bucket can confirm one.
func (t typedKey) guesses(rule *config.Rule) (keys []string) {
	for _, sources := range rule.Key {
		for _, prefix := range rule.KeyPrefixes(sources[0]) {
			key := request.KeyPart(prefix, t.text)
			if len(sources) == 1 && sources[0].Kind != "ip" && !sources[0].Key().Impersonal && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// cannotBe says why no request has a key under a rule, or returns "".
func cannotBe(gen *app.Generation, rule *config.Rule, t app.Target) string {
	keys, client := gen.Config.Identity.APIKeys, app.ClientPart(t.Key)
	fault := rule.CannotHave(t.Key)
	switch {
	case t.Charge(engine.Customer{}, 0).Budget.Overridden:
		return ""
	case fault == "" && client != "" && keys != nil && keys.Lookup == nil && keys.ByKey[client] == nil:
		return "no client has this id, so write it as api_key: and an id from identity.api_keys"
	case fault == "" && t.Unseen:
		return unseen
	case t.MayBeSecret && !t.Unseen:
		return "no client has this id, and it may be an API key, which must not be stored; if it is an id, set identity.trust_ids"
	default:
		return fault
	}
}

// target finds the key that an operator means. It refuses a key that no request can have, since changing
// that bucket would seem to work and have no effect.
func (a *api) target(ctx context.Context, ruleName, text string) (app.Target, *Problem) {
	gen := a.App.Current()
	literal, problem := jsonapi.FindTarget(ctx, gen, ruleName, text)
	if problem != nil {
		return literal, problem
	} else if strings.Contains(text, core.Concealed) && !hasState(ctx, literal) {
		return literal, response.Problemf(http.StatusBadRequest, "a log conceals a hashed key; type its value, or take its hash from the dashboard or /v1/top")
	}
	anyKey, rule := gen.Config.CallsBringKeys(ruleName), gen.Config.Rule(ruleName)
	if rule.Window != "" {
		key, err := rule.WindowKey(text)
		if err != nil {
			return literal, response.Problemf(http.StatusBadRequest, "%v", err)
		}
		return app.Target{Rule: literal.Rule, Subject: engine.Subject{Key: key}}, nil
	}
	if anyKey && hasState(ctx, literal) {
		return literal, nil
	}
	typed := readTyped(ctx, gen, text)
	if t, _ := jsonapi.FindTarget(ctx, gen, ruleName, typed.asUnknownAPIKey()); anyKey && hasState(ctx, t) {
		return t, nil
	}
	fault := "the rule's key is " + rule.Key.String() + ", so type a key with its source, as in " + exampleKey(rule)
	for _, key := range typed.keys {
		t, _ := jsonapi.FindTarget(ctx, gen, ruleName, key) // the rule exists, and the key is not blank
		if fault = cannotBe(gen, rule, t); fault == "" || hasState(ctx, t) || fault == unseen && hasAnyState(ctx, gen, key) || anyKey && key == typed.text && !t.Unseen && !t.MayBeSecret {
			return t, nil
		}
	}
	for _, key := range typed.guesses(rule) {
		if t, _ := jsonapi.FindTarget(ctx, gen, ruleName, key); hasState(ctx, t) {
			return t, nil
		}
	}
	if anyKey && typed.keys == nil && !literal.MayBeSecret && (request.HasSource(text) || !usedByRoutes(gen.Config, rule)) {
		return literal, nil
	}
	// While the store is down, no bucket can confirm a guess.
	_, problem = readAll(ctx, literal, []string{""})
	return literal, cmp.Or(problem, response.Problemf(http.StatusBadRequest, "no request has this key: %s", fault))
}

func usedByRoutes(cfg *config.Config, rule *config.Rule) bool {
	return slices.ContainsFunc(cfg.Routes, func(r *config.Route) bool {
		return slices.ContainsFunc(r.Uses, func(use config.Use) bool { return use.Rule == rule })
	})
}

func exampleKey(rule *config.Rule) string {
	var parts []string
	for _, source := range rule.Key[0] {
		parts = append(parts, cmp.Or(map[string]string{"ip": "ip:203.0.113.9", "global": "global"}[source.Kind], source.Prefix()+":VALUE"))
	}
	return strings.Join(parts, request.KeyJoiner)
}

// hasState reports whether a key has a bucket, a ban or an override.
func hasState(ctx context.Context, t app.Target) bool {
	buckets, _ := readAll(ctx, t, nil) // the call that follows meets any failure again
	return slices.ContainsFunc(buckets, func(b bucket) bool { return b.isStored() || b.Budget.Overridden })
}

// hasAnyState is hasState under every rule that could have the key.
func hasAnyState(ctx context.Context, gen *app.Generation, key string) bool {
	return slices.ContainsFunc(gen.Config.Rules, func(rule *config.Rule) bool {
		t, _ := jsonapi.FindTarget(ctx, gen, rule.Name, key) // the rule exists, and the key is not blank
		return rule.CannotHave(t.Key) == "" && hasState(ctx, t)
	})
}

// plansFor returns the plans under which a call looks for a key's bucket, or nil for all of them.
func (a *api) plansFor(t app.Target, named string) ([]string, *Problem) {
	gen := a.App.Current()
	var own []string
	for _, client := range t.Clients {
		if !slices.Contains(own, strings.ToLower(client.Plan)) {
			own = append(own, strings.ToLower(client.Plan))
		}
	}
	if named == "" {
		return own, nil
	}
	known := knownPlans(gen.Config, own)
	if !slices.Contains(known, strings.ToLower(named)) && named != jsonapi.PlanName(t.Rule, "") {
		return nil, response.Problemf(http.StatusBadRequest, "nobody has the plan %.40q%s", named, config.Suggest(named, known))
	}
	return []string{named}, nil
}

func knownPlans(cfg *config.Config, own []string) []string {
	plans := append([]string{"default"}, own...)
	for _, rule := range cfg.Rules {
		plans = slices.AppendSeq(plans, maps.Keys(rule.Plans))
	}
	if keys := cfg.Identity.APIKeys; keys != nil {
		for _, client := range keys.Clients {
			plans = append(plans, client.Plan)
		}
	}
	for i := range plans {
		plans[i] = strings.ToLower(plans[i])
	}
	slices.Sort(plans)
	return slices.DeleteFunc(slices.Compact(plans), func(plan string) bool { return plan == "" })
}

package app

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/middleware"
	"github.com/sluice/sluice/internal/observe/top"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
	"github.com/sluice/sluice/internal/store/remote"
)

// shortestAPIKey is the length of 64 bits in hex. Shorter text is too easily guessed to be an API key.
const shortestAPIKey = 16

// Target is whom a caller means who spells out a key, as the JSON API, Envoy, operators and rulefile do.
type Target struct {
	Rule *engine.Rule
	// Subject has the terms of the key's client, if it has one.
	engine.Subject
	// Clients has that client once for each of its API keys.
	Clients []identity.Client
	// Unseen says that the key names a client whom no replica is known to have looked up.
	Unseen bool
	// MayBeSecret says that the key has, after api_key:, text that is no known id and could be an API key.
	MayBeSecret bool
	// unchecked is set if the store or the lookup could not say whose that text is.
	unchecked bool
}

// Target resolves a key as the gateway would resolve a request that has it.
func (gen *Generation) Target(ctx context.Context, rule *middleware.Rule, key string) Target {
	t := Target{Rule: rule.Rule.Rule, Subject: engine.Subject{Key: request.CanonicalKey(key, rule.Spelling())}}
	if rule.BlocksAddresses() && !t.Charge(engine.Customer{}, 1).Budget.Blocked {
		// A blocked address is blocked whatever else its key has, and however large the network that shares it.
		for _, part := range request.SplitKey(key) {
			if addr, isAddress := request.ParseAddr(strings.TrimPrefix(part, "ip:")); isAddress && strings.HasPrefix(part, "ip:") {
				if network, blocked := rule.BlockedAt(addr); blocked {
					t.Key = network
				}
			}
		}
	}
	if client := ClientPart(t.Key); client != "" {
		gen.findClient(ctx, &t, client)
		t.MayBeSecret = !gen.Config.Identity.TrustIDs && t.hasUnknownText()
	}
	return t
}

func (gen *Generation) findClient(ctx context.Context, t *Target, client string) {
	keys := gen.Config.Identity.APIKeys
	if keys == nil {
		return
	}
	var err error
	if t.Clients, err = gen.Identifier.Clients(ctx, client); t.Clients == nil {
		// The caller may have sent the API key itself, which must not reach the store.
		holder, unasked := gen.Identifier.HolderOf(ctx, strings.TrimPrefix(client, "api_key:"))
		if t.unchecked = err != nil || unasked != nil; holder != nil {
			t.Key, t.Clients, err = strings.Replace(t.Key, client, holder.Key(), 1), []identity.Client{*holder}, nil
		}
	}
	if err != nil {
		t.Doubt = &remote.Failure{Cause: err, TermsUnknown: true}
	} else if t.Clients != nil {
		t.Customer = t.Clients[0].Customer()
	}
	t.Unseen = t.Clients == nil && keys.Lookup != nil
}

func (t *Target) hasUnknownText() bool {
	if len(t.Key) < len("api_key:")+shortestAPIKey {
		return false
	}
	for _, part := range request.SplitKey(t.Key) {
		text, isClient := strings.CutPrefix(part, "api_key:")
		if isClient && len(text) >= shortestAPIKey && !request.IsHashed(text) && (t.Clients == nil || part != t.Clients[0].Key()) {
			return true
		}
	}
	return false
}

// CheckID refuses a target that MayBeSecret. Hashing it instead would give a real id a second bucket, and an
// invoice that names nobody.
func (t *Target) CheckID() *response.Problem {
	switch {
	case !t.MayBeSecret:
		return nil
	case t.unchecked:
		return response.Problemf(http.StatusServiceUnavailable, "the text after api_key: may be an API key, and cannot be checked just now")
	default:
		return response.Problemf(http.StatusBadRequest, "the text after api_key: is no known id, and may be an API key, which must not be stored. "+
			"If it is an id, set identity.trust_ids. If it is a secret, write it as header:SECRET, which is hashed")
	}
}

// Charge returns what the rule charges the target. A plan, a billing day or a zone that the caller states wins over
// the client's.
func (t Target) Charge(stated engine.Customer, cost int64) engine.Charge {
	t.Plan = cmp.Or(stated.Plan, t.Plan)
	t.Account.Start, t.Account.Zone = cmp.Or(stated.Account.Start, t.Account.Start), cmp.Or(stated.Account.Zone, t.Account.Zone)
	return t.Rule.Resolve(t.Subject, cost)
}

// Logged returns a key as the main log has it.
func (a *App) Logged(key string) string { return top.Cut(a.conceal(key)) }

func (a *App) conceal(key string) string { return (*core.Store)(a.store.Store).Conceal(key) }

// ClientPart returns the part of a key that names a client, such as api_key:alice, or "".
func ClientPart(key string) string {
	for _, part := range request.SplitKey(key) {
		if strings.HasPrefix(part, "api_key:") {
			return part
		}
	}
	return ""
}

// CheckSpendable returns an error if a service may not spend from a key under a rule. A client's bare id
// would silently get a fresh quota, beside the one that its requests spend from.
func (gen *Generation) CheckSpendable(ctx context.Context, rule *middleware.Rule, key string) error {
	if rule.Window != "" {
		return fmt.Errorf("%q is a rate_limit of Envoy's, which only its own service counts", rule.Name)
	}
	// An id may hold a colon. Only a key that begins with a key source is surely none.
	if source, _, _ := strings.Cut(key, ":"); request.IsSourceKind(source) || ClientPart(key) != "" || !gen.Config.Rule(rule.Name).KeyedByClient() {
		return nil
	}
	text := strings.TrimSpace(key)
	spelled := request.KeyPart("api_key", text)
	if clients, _ := gen.Identifier.Clients(ctx, spelled); clients != nil { // the take meets any failure again
		return fmt.Errorf("the key %q is a client's id; write it as %q, as the gateway does", key, spelled)
	}
	if len(text) >= shortestAPIKey && gen.Config.Identity.APIKeys != nil {
		if holder, _ := gen.Identifier.HolderOf(ctx, text); holder != nil { // such a key can be any text, so it needs no lookup to pass
			return fmt.Errorf("the key is a client's API key; write it as %q, as the gateway does", holder.Key())
		}
	}
	return nil
}

// TargetOfCredentials resolves a caller's own API key or token, as the gateway would a request that has them.
func (gen *Generation) TargetOfCredentials(ctx context.Context, rule *middleware.Rule, apiKey, token string) (Target, *response.Problem) {
	r := (&http.Request{Method: http.MethodGet, URL: &url.URL{}, Header: http.Header{}}).WithContext(ctx)
	if token != "" {
		bare, _ := request.CutBearer(token)
		r.Header.Add("Authorization", "Bearer "+bare)
	}
	if keys := gen.Config.Identity.APIKeys; keys != nil && apiKey != "" {
		r.Header.Add(keys.Header, apiKey)
	}
	written := gen.Config.Rule(rule.Name).Key
	key := ownKey(written)
	if len(key) == 0 {
		return Target{}, response.Problemf(http.StatusBadRequest, "the rule's key is %s, which no credential gives; send a key", written)
	}
	caller := &request.Caller{Request: &request.HTTP{Raw: r}, Setup: &gen.Site.Setup}
	subject, found := key.Compile().Subject(caller)
	switch {
	case found:
		return Target{Rule: rule.Rule.Rule, Subject: subject}, nil
	case caller.Identity().Undecided:
		return Target{}, response.Problemf(http.StatusServiceUnavailable, "the API key cannot be checked just now")
	case caller.Identity().Rejected:
		return Target{}, response.Problemf(http.StatusForbidden, "the credential is not valid, or is a token with cnf, whose proof a claim cannot carry; for such a token, send a key")
	default:
		return Target{}, response.Problemf(http.StatusForbidden, "the credential is not valid, or does not give the rule's key, which is %s", key)
	}
}

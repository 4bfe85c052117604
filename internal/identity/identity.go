// Package identity tells who is calling the gateway, from an issued API key or a
// bearer JWT. A credential that does not hold is no identity.
package identity

import (
	"log/slog"
	"strings"

	"github.com/sluice/sluice/internal/request"
)

// Failure is the reason that a credential gave no identity. It is one of a fixed set.
type Failure string

// The failures.
const (
	UnknownAPIKey Failure = "unknown_api_key"
	Malformed     Failure = "jwt_malformed"
	UnknownKey    Failure = "jwt_unknown_key"
	BadSignature  Failure = "jwt_signature"
	Expired       Failure = "jwt_expired"
	BadClaims     Failure = "jwt_claims"
	Unproven      Failure = "jwt_proof"
	LookupFailed  Failure = "lookup_failed"
	// RefreshHeldBack leaves a key with its last answer.
	RefreshHeldBack Failure = "refresh_held_back"
)

// Config lists the kinds of credential that are accepted. Either may be nil.
type Config struct {
	APIKeys *APIKeys
	JWT     []*JWT
	// ForwardHeaders tells the upstream who is calling.
	ForwardHeaders bool
	// TrustIDs says that whoever spells out a key puts only ids after api_key:, and never a secret.
	TrustIDs bool
}

// Identifier checks credentials. It is safe for concurrent use.
type Identifier struct {
	apiKeys *APIKeys
	tokens  providers
	// directory is set by UseLookups.
	directory *directory
	onFailure func(Failure)
}

// New returns an Identifier, and starts fetching its JWKS if it has a URL. It
// shares the keys of previous, which may be nil, if the URL is the same. So a
// reload loses none, even while their server is down. onFailure may be nil.
func New(cfg Config, previous *Identifier, logger *slog.Logger, onFailure func(Failure)) *Identifier {
	var earlier providers
	if previous != nil {
		earlier = previous.tokens
	}
	return &Identifier{apiKeys: cfg.APIKeys, tokens: newProviders(cfg.JWT, earlier, logger), onFailure: onFailure}
}

// Close stops refreshing the JWKS, unless another Identifier shares it. Requests
// that are under way keep the last keys. Call it once.
func (id *Identifier) Close() {
	if id != nil {
		id.tokens.close()
	}
}

// Ready reports whether each provider's first JWKS has arrived, or none is awaited.
func (id *Identifier) Ready() bool { return id == nil || id.tokens.ready() }

// Identify returns the caller's identity. Where a request has both credentials,
// each keeps its own plan, and the token's tenant comes first.
func (id *Identifier) Identify(r request.Request) (who request.Identity) {
	key, client, issued := id.apiKeys.find(r)
	var token string
	var failure Failure
	for _, line := range firstAndLast(r.Header("Authorization")) {
		// Where API keys come as bearer tokens, one credential is one or the other.
		if text, isToken := cutToken(line); isToken && id.tokens != nil && (text != key || !issued) {
			token = text
			who, failure = id.tokens.verify(r, token)
			if failure == "" {
				break
			}
		}
	}
	// Where both come in Authorization, the key may be the token, or "DPoP" and the token.
	oneCredential := token != "" && strings.HasSuffix(key, token)
	// A token is never sent to the service that knows the API keys.
	if isToken := oneCredential && failure != Malformed; !issued && key != "" && !isToken && id.directory != nil {
		client, issued, who.Undecided = id.lookUp(r)
		if oneCredential && (issued || who.Undecided) {
			failure = ""
		}
	}
	if failure != "" {
		who.Rejected = true
		id.fail(failure)
	}
	if !issued {
		if who.Undecided {
			id.fail(LookupFailed)
		} else if key != "" && !oneCredential {
			id.fail(UnknownAPIKey)
		}
		return who
	}
	client.AddTo(&who)
	return who
}

// AddTo joins the client's terms to what a token has proved, if anything.
func (c *Client) AddTo(who *request.Identity) {
	if who.IsNobody() {
		who.Plan, who.Account = c.Plan, c.Account
	}
	who.APIKey, who.Client = c.ID, c.Customer()
	if who.Tenant == "" {
		who.Tenant, who.TenantByKey = c.Tenant, true
	}
}

// firstAndLast returns the values of a repeated header that an upstream might
// believe, so that a decoy beside a real credential does not hide it.
func firstAndLast(values []string) []string {
	if len(values) > 2 {
		return []string{values[0], values[len(values)-1]}
	}
	return values
}

func (id *Identifier) fail(reason Failure) {
	if id.onFailure != nil {
		id.onFailure(reason)
	}
}

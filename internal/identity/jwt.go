package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/recent"
	"github.com/sluice/sluice/internal/request"
)

const (
	leeway        = 30 * time.Second
	maxTokenBytes = 16 << 10
	// maxVerifiedTokens bounds the tokens of one provider that are remembered.
	maxVerifiedTokens = 100_000
)

var (
	secretMethods = []string{"HS256", "HS384", "HS512"}
	publicMethods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

	errUnknownKey = errors.New("no such key")
)

// JWT says which tokens of one provider hold. It has one of JWKSURL, Keys and Secret.
type JWT struct {
	// Name goes into the keys of its users, if it has one.
	Name    string
	JWKSURL string
	Keys    *KeySet
	Secret  []byte
	// Issuers and Audiences are checked if they are set. One of each is enough.
	Issuers, Audiences []string
	// These name claims, as findClaim reads them.
	UserClaim, TenantClaim, PlanClaim, BillingStartClaim, ZoneClaim string
	// KeyClaims are the further claims that rules use in keys and conditions.
	KeyClaims []string
	// SkipsProof takes a token that is bound to a key as a bearer token.
	SkipsProof bool
}

type verifiedToken struct {
	identity   request.Identity
	validUntil time.Time
	keys       *KeySet
	// binding is nil unless each request must prove that it has a key.
	binding *binding
}

type verifier struct {
	config *JWT
	parser *jwt.Parser
	remote *remoteKeys
	cache  *recent.Cache[[sha256.Size]byte, *verifiedToken]
	logger *slog.Logger
	// pacer paces the warnings about billing claims.
	pacer      durations.LogPacer
	rejections rejectionPacers
}

// methods returns the algorithms that the provider may use. A public key must never serve as an HMAC secret, so the two never mix.
func (cfg *JWT) methods() []string {
	if cfg.Secret != nil {
		return secretMethods
	}
	return publicMethods
}

func newVerifier(cfg *JWT, remote *remoteKeys, logger *slog.Logger) *verifier {
	parser := jwt.NewParser(jwt.WithValidMethods(cfg.methods()), jwt.WithLeeway(leeway), jwt.WithExpirationRequired(), jwt.WithJSONNumber())
	return &verifier{
		config: cfg, parser: parser, remote: remote, cache: recent.New[[sha256.Size]byte, *verifiedToken](maxVerifiedTokens),
		logger: cmp.Or(logger, slog.Default()), rejections: newRejectionPacers(),
	}
}

func (v *verifier) keys() *KeySet {
	if v.remote != nil {
		return v.remote.current.Load()
	}
	return v.config.Keys
}

func (v *verifier) verify(r request.Request, text string) (request.Identity, Failure) {
	if len(text) > maxTokenBytes {
		return v.reject(Malformed, "it is over 16 KiB")
	}
	digest, keys := sha256.Sum256([]byte(text)), v.keys()
	// A token verified under earlier keys is checked again, as its key may be withdrawn.
	if known, found := v.cache.Get(digest); found && known.keys == keys {
		if !time.Now().Before(known.validUntil) {
			return v.reject(Expired, causeExpired)
		}
		return v.present(r, known)
	}

	claims := jwt.MapClaims{}
	token, err := v.parser.ParseWithClaims(text, claims, func(token *jwt.Token) (any, error) {
		if v.config.Secret != nil {
			return v.config.Secret, nil
		}
		candidates := keys.candidates(token)
		if len(candidates.Keys) == 0 && v.remote != nil {
			keys = v.remote.refresh(r.Context())
			candidates = keys.candidates(token)
		}
		if len(candidates.Keys) == 0 {
			return nil, errUnknownKey
		}
		return candidates, nil
	})
	if err != nil {
		return v.reject(v.explain(token, err))
	}
	if _, critical := token.Header["crit"]; critical {
		return v.reject(BadClaims, "its crit header names an extension, and Sluice knows none")
	}
	if cause := v.config.wrongParty(claims); cause != "" {
		return v.reject(BadClaims, cause)
	}
	expires, _ := claims.GetExpirationTime() // the parser has required it
	known := &verifiedToken{identity: v.identityOf(claims), validUntil: expires.Add(leeway), keys: keys}
	if !v.config.SkipsProof {
		known.binding = bindingOf(claims, digest)
	}
	v.cache.Add(digest, known)
	return v.present(r, known)
}

// present gives a token's identity to a request that may use the token.
func (v *verifier) present(r request.Request, known *verifiedToken) (request.Identity, Failure) {
	if known.binding != nil {
		if cause := known.binding.unproven(r); cause != "" {
			return v.reject(Unproven, cause)
		}
	}
	return known.identity, ""
}

func (v *verifier) identityOf(claims jwt.MapClaims) request.Identity {
	cfg := v.config
	textOf := func(name string) string { return claimText(findClaim(claims, name)) }
	who := request.Identity{
		Provider: cfg.Name, User: textOf(cfg.UserClaim), Tenant: textOf(cfg.TenantClaim), Plan: textOf(cfg.PlanClaim),
	}
	who.Account = calendar.Account{Start: textOf(cfg.BillingStartClaim), Zone: textOf(cfg.ZoneClaim)}
	if err := who.Account.Check(); err != nil {
		who.Account = calendar.Account{}
		if v.pacer.Due() {
			v.logger.Warn("a token's billing claims are not valid, so its caller gets the default periods", "error", err)
		}
	}
	for _, name := range cfg.KeyClaims {
		if text := textOf(name); text != "" {
			if who.Claims == nil {
				who.Claims = map[string]string{}
			}
			who.Claims[name] = text
		} else if list, isList := findClaim(claims, name).([]any); isList {
			if who.ClaimLists == nil {
				who.ClaimLists = map[string][]string{}
			}
			for _, element := range list {
				who.ClaimLists[name] = append(who.ClaimLists[name], claimText(element))
			}
		}
	}
	return who
}

// claimText spells a claim that is one value, or a list of one. Anything else is missing.
func claimText(claim any) string {
	switch value := claim.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	case bool:
		return strconv.FormatBool(value)
	case []any:
		if len(value) == 1 {
			return claimText(value[0])
		}
	}
	return ""
}

// findClaim returns the claim with a name. If there is none, the dots in the name
// may lead into objects, as in app_metadata.plan or https://example.com/app.plan.
func findClaim(claims map[string]any, name string) any {
	if claim, found := claims[name]; found {
		return claim
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if object, isObject := claims[name[:i]].(map[string]any); isObject {
			if claim := findClaim(object, name[i+1:]); claim != nil {
				return claim
			}
		}
	}
	return nil
}

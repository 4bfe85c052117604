package identity

import (
	"slices"

	"github.com/sluice/sluice/internal/request"
)

var failuresInWords = map[Failure]string{
	UnknownAPIKey: "the API key is not one of any client",
	Malformed:     "the bearer token is no JWT",
	UnknownKey:    "the token is signed with a key that is not known",
	BadSignature:  "the token's signature is wrong",
	Expired:       "the token has expired",
	BadClaims:     "the token's claims, such as iss, aud or exp, are not accepted",
	Unproven:      "the token is bound to a key, and the request does not prove that it has that key",
	LookupFailed:  "the lookup of the API key failed",
}

// Explain is Identify, with the cause of each failure in words. cfg is id's own. It counts no failure.
func (id *Identifier) Explain(r request.Request, cfg Config) (_ request.Identity, causes []string) {
	quiet := *id
	quiet.onFailure = func(reason Failure) {
		cause := failuresInWords[reason]
		keyless := func(p *JWT) bool { return p.JWKSURL == "" && p.Keys == nil && p.Secret == nil }
		if reason == UnknownAPIKey && cfg.APIKeys.Incomplete || reason != UnknownAPIKey && reason != Malformed && slices.ContainsFunc(cfg.JWT, keyless) {
			cause = "its credential cannot be checked without the gateway's secrets and services; say who is calling with as"
		}
		causes = append(causes, cause)
	}
	return quiet.Identify(r), causes
}

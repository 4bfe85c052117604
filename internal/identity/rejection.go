package identity

import (
	"errors"
	"fmt"
	"slices"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/request"
)

const (
	causeNoJWT   = "it is not a JWT"
	causeExpired = "it has expired"
)

// rejectionPacers paces each kind of failure apart, so that one client's junk does not hide another's real trouble.
type rejectionPacers map[Failure]*durations.LogPacer

func newRejectionPacers() rejectionPacers {
	return rejectionPacers{Malformed: {}, UnknownKey: {}, BadSignature: {}, Expired: {}, BadClaims: {}, Unproven: {}}
}

// reject logs why a token is no identity. The cause must quote nothing that the provider has not signed.
func (v *verifier) reject(failure Failure, cause string) (request.Identity, Failure) {
	return v.rejectFor(v.config.Issuers, failure, cause)
}

// rejectFor names the issuers of the provider that judged the token. There are none if it reached no provider.
func (v *verifier) rejectFor(issuers []string, failure Failure, cause string) (request.Identity, Failure) {
	if v.rejections[failure].Due() {
		details := []any{"reason", string(failure), "cause", cause}
		if len(issuers) > 0 {
			details = append(details, "provider", issuers[0])
		}
		v.logger.Warn("a token was rejected", details...)
	}
	return request.Identity{}, failure
}

// explain puts the parser's error in words of our own, as the parser's may quote the token.
func (v *verifier) explain(token *jwt.Token, err error) (Failure, string) {
	switch {
	case errors.Is(err, errUnknownKey):
		return UnknownKey, "the JWKS has no key with its kid and alg"
	case errors.Is(err, jwt.ErrTokenMalformed):
		return Malformed, causeNoJWT
	case errors.Is(err, jwt.ErrTokenExpired):
		return Expired, causeExpired
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return BadClaims, "its nbf is in the future"
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return BadClaims, "it has no exp, or its exp or nbf is not a number"
	case token == nil || token.Method == nil:
		return BadSignature, "its alg is missing, or is one that Sluice does not know"
	case !slices.Contains(v.config.methods(), token.Method.Alg()):
		return BadSignature, "its alg is " + token.Method.Alg() + "; a secret takes only HS, and a JWKS only RS, PS, ES and EdDSA"
	default:
		return BadSignature, "its signature does not match the key"
	}
}

// wrongParty says why a signed token is from another issuer or for another audience, or returns "".
func (cfg *JWT) wrongParty(claims jwt.MapClaims) string {
	if issuer, _ := claims["iss"].(string); len(cfg.Issuers) > 0 && !slices.Contains(cfg.Issuers, issuer) {
		return fmt.Sprintf("its iss is %.200q, and issuer is %q", issuer, cfg.Issuers)
	}
	audiences, _ := claims.GetAudience() // one of another type matches nothing
	name := "aud"
	// Amazon Cognito's access tokens name their application in client_id, and have no aud.
	if client, named := claims["client_id"].(string); named && claims["aud"] == nil {
		audiences, name = []string{client}, "client_id"
	}
	if len(cfg.Audiences) > 0 && !slices.ContainsFunc(audiences, func(one string) bool { return slices.Contains(cfg.Audiences, one) }) {
		return fmt.Sprintf("its %s is %.200q, and audience is %q", name, audiences, cfg.Audiences)
	}
	return ""
}

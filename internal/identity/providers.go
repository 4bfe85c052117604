package identity

import (
	"encoding/base64"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/request"
)

// providers has a verifier for each identity provider. Each has its own keys, so none can sign for another.
type providers []*verifier

// newProviders shares the keys that previous has fetched from the same URLs.
func newProviders(configs []*JWT, previous providers, logger *slog.Logger) (all providers) {
	for _, cfg := range configs {
		var remote *remoteKeys
		if cfg.JWKSURL != "" {
			remote = slices.Concat(all, previous).remoteAt(cfg.JWKSURL)
			if remote == nil {
				remote = startRemoteKeys(cfg.JWKSURL, logger)
			}
			remote.users.Add(1)
		}
		all = append(all, newVerifier(cfg, remote, logger))
	}
	return all
}

func (p providers) remoteAt(url string) *remoteKeys {
	for _, v := range p {
		if v.remote != nil && v.remote.url == url {
			return v.remote
		}
	}
	return nil
}

func (p providers) close() {
	for _, v := range p {
		if v.remote != nil && v.remote.users.Add(-1) == 0 {
			v.remote.stop()
		}
	}
}

func (p providers) ready() bool {
	return !slices.ContainsFunc(p, func(v *verifier) bool { return v.remote != nil && v.remote.current.Load() == nil })
}

// verify passes a token to the provider that it names. That provider checks the name again, with the signature.
func (p providers) verify(r request.Request, text string) (request.Identity, Failure) {
	if len(p) == 1 || len(text) > maxTokenBytes {
		return p[0].verify(r, text)
	}
	_, rest, _ := strings.Cut(text, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || len(payload) == 0 {
		return p[0].rejectFor(nil, Malformed, causeNoJWT)
	}
	issuer := gjson.GetBytes(payload, "iss").Str
	for _, v := range p {
		if slices.Contains(v.config.Issuers, issuer) {
			return v.verify(r, text)
		}
	}
	return p[0].rejectFor(nil, BadClaims, "its iss is not the issuer of any provider")
}

// cutToken returns the token in an Authorization header. The token, and not the scheme, says whether it needs a proof.
func cutToken(line string) (token string, found bool) {
	if scheme, rest, _ := strings.Cut(line, " "); strings.EqualFold(scheme, "DPoP") {
		return strings.TrimSpace(rest), true
	}
	return request.CutBearer(line)
}

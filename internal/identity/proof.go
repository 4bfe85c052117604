package identity

import (
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/request"
)

// This file checks the proof that comes with a token which is bound to a key (RFC 9449). It does not remember
// proofs, since replicas could agree on those only through a call to the store for each request.

// proofLasts is wide, since a client whose proof holds only at the upstream would escape its own limit.
const proofLasts = 5 * time.Minute

// mostProofKeyBits bounds the work of a check, which comes before any limit. The client chooses its RSA key.
const mostProofKeyBits = 4096

// binding is what a token's cnf asks of each request.
type binding struct {
	// thumbprint is that of the client's key, or "" if the token is bound in another way, such as to a certificate.
	thumbprint string
	tokenHash  string
}

// bindingOf returns nil for a bearer token.
func bindingOf(claims jwt.MapClaims, digest [sha256.Size]byte) *binding {
	confirmation, isObject := claims["cnf"].(map[string]any)
	if claims["cnf"] == nil || isObject && len(confirmation) == 0 {
		return nil
	}
	thumbprint, _ := confirmation["jkt"].(string)
	return &binding{thumbprint, base64.RawURLEncoding.EncodeToString(digest[:])}
}

type proof struct {
	IssuedAt  *jwt.NumericDate `json:"iat"`
	Method    string           `json:"htm"`
	URL       string           `json:"htu"`
	TokenHash string           `json:"ath"`
}

// unproven says why a request does not prove that it has the key, or returns "".
func (b *binding) unproven(r request.Request) (cause string) {
	sent := r.Header("Dpop")
	if b.thumbprint == "" {
		return "its cnf has no jkt, and Sluice checks only DPoP; if a proxy in front checks the binding, set require_proof: false"
	} else if len(sent) != 1 || len(sent[0]) > maxTokenBytes {
		return "it is bound to a key, and the request needs one DPoP header of at most 16 KiB"
	}
	var p proof
	switch {
	case !b.opens(sent[0], &p):
		return "its DPoP proof is no dpop+jwt that the token's key has signed, or that key has over 4096 bits"
	case p.TokenHash != b.tokenHash:
		return "its DPoP proof is for another token"
	case p.IssuedAt == nil || time.Since(p.IssuedAt.Time).Abs() > proofLasts:
		return "the iat of its DPoP proof is not within 5 minutes of now"
	case p.Method != r.Method() || !leadsTo(p.URL, r.Path()):
		return "its DPoP proof is for another method or path"
	}
	return ""
}

// opens reads a proof that the token's key has signed. It does without jwt.Parser, which takes Ed25519, the name
// that RFC 9864 gives to EdDSA, only if that is registered for the whole program.
func (b *binding) opens(text string, p *proof) bool {
	var header struct {
		Typ, Alg string
		JWK      json.RawMessage
	}
	parts := strings.SplitN(text, ".", 3)
	if len(parts) != 3 || !decodes(parts[0], &header) {
		return false
	} else if header.Alg == "Ed25519" {
		header.Alg = "EdDSA"
	}
	key := b.keyOf(header.JWK)
	signature, err := base64.RawURLEncoding.DecodeString(parts[2])
	return key != nil && err == nil && strings.TrimPrefix(strings.ToLower(header.Typ), "application/") == "dpop+jwt" &&
		slices.Contains(publicMethods, header.Alg) && jwt.GetSigningMethod(header.Alg).Verify(parts[0]+"."+parts[1], signature, key) == nil &&
		decodes(parts[1], p)
}

func decodes(segment string, into any) bool {
	text, err := base64.RawURLEncoding.DecodeString(segment)
	return err == nil && json.Unmarshal(text, into) == nil
}

// keyOf returns the key that a proof carries if that is the token's, and otherwise nil.
func (b *binding) keyOf(raw json.RawMessage) any {
	key, err := parseKey(raw)
	if err != nil || thumbprintOf(key.Marshal()) != b.thumbprint {
		return nil
	} else if public, isRSA := key.Key().(*rsa.PublicKey); isRSA && public.N.BitLen() > mostProofKeyBits {
		return nil
	}
	return key.Key()
}

// thumbprintOf follows RFC 7638.
func thumbprintOf(key jwkset.JWKMarshal) string {
	members := map[string]string{"kty": string(key.KTY), "crv": string(key.CRV), "x": key.X, "y": key.Y, "n": key.N, "e": key.E}
	maps.DeleteFunc(members, func(_, value string) bool { return value == "" })
	text, _ := json.Marshal(members) // strings always encode, and the names come sorted
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// leadsTo compares only the end of a URL's path, since a proxy in front may change the host or strip a prefix.
// Of a path that is all prefix, it leaves only a slash.
func leadsTo(address, rawPath string) bool {
	u, urlErr := url.Parse(address)
	path, pathErr := url.PathUnescape(rawPath)
	return urlErr == nil && pathErr == nil && (path == "/" || strings.HasSuffix(u.Path, path))
}

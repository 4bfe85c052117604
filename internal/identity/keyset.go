package identity

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
)

// MaxJWKSBytes bounds a JWKS document.
const MaxJWKSBytes = 1 << 20

// KeySet is the public signing keys of a JWKS.
type KeySet struct {
	keys     []jwkset.JWK
	document []byte
}

// ParseKeySet reads a JWKS. It passes over keys that cannot verify a signature,
// as RFC 7517 asks. If it has passed over all, it returns the empty set beside its error.
func ParseKeySet(document []byte) (*KeySet, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(document, []byte("\uFEFF")), &set)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not a JWKS: line %d is not valid UTF-8 JSON", 1+bytes.Count(document[:syntax.Offset], []byte("\n")))
	} else if err != nil || set.Keys == nil {
		return nil, errors.New(`not a JWKS, which is UTF-8 JSON with a list of "keys"`)
	}
	parsed := &KeySet{document: document}
	for _, raw := range set.Keys {
		key, err := parseKey(raw)
		if err == nil && verifiesTokens(key) {
			parsed.keys = append(parsed.keys, key)
		}
	}
	if len(parsed.keys) == 0 && len(set.Keys) > 0 {
		return parsed, errors.New("the JWKS has no public RSA, EC or Ed25519 signing key (letter case counts in kty, crv and alg)")
	}
	return parsed, nil
}

// IsEmpty reports whether no token can hold under s.
func (s *KeySet) IsEmpty() bool { return len(s.keys) == 0 }

// parseKey reads only the members that a signature needs. The certificates beside
// them are often ones that Go refuses, such as WSO2's with a negative serial number.
func parseKey(raw json.RawMessage) (jwkset.JWK, error) {
	var key struct{ KTY, USE, ALG, KID, CRV, X, Y, N, E string }
	if err := json.Unmarshal(raw, &key); err != nil {
		return jwkset.JWK{}, err
	}
	return jwkset.NewJWKFromMarshal(jwkset.JWKMarshal{
		KTY: jwkset.KTY(key.KTY), USE: jwkset.USE(key.USE), ALG: jwkset.ALG(key.ALG), KID: key.KID, CRV: jwkset.CRV(key.CRV),
		X: base64URL.Replace(key.X), Y: base64URL.Replace(key.Y), N: base64URL.Replace(key.N), E: base64URL.Replace(key.E),
	}, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
}

// base64URL respells the standard base64 that some providers write by mistake.
var base64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

func verifiesTokens(key jwkset.JWK) bool {
	switch labels := key.Marshal(); key.Key().(type) {
	case *rsa.PublicKey, *ecdsa.PublicKey, ed25519.PublicKey:
		return labels.USE != jwkset.UseEnc && (labels.ALG == "" || slices.Contains(publicMethods, string(labels.ALG)))
	default:
		return false
	}
}

// candidates returns the keys that may have signed a token. s may be nil.
func (s *KeySet) candidates(token *jwt.Token) (found jwt.VerificationKeySet) {
	// A token without a key id costs a verification for each key, so few are tried.
	const most = 4
	if s == nil {
		return found
	}
	id, _ := token.Header["kid"].(string)
	for _, key := range s.keys {
		labels := key.Marshal()
		if (id == "" || labels.KID == "" || labels.KID == id) && (labels.ALG == "" || string(labels.ALG) == token.Method.Alg()) && len(found.Keys) < most {
			found.Keys = append(found.Keys, key.Key())
		}
	}
	return found
}

package identity

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/request"
)

func hashed(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (s signer) jwk() jwkset.JWKMarshal {
	return must(jwkset.NewJWKFromKey(s.key.Public(), jwkset.JWKOptions{})).Marshal()
}

// boundTo spells out the thumbprints of RFC 7638 and RFC 8037.
func boundTo(client signer) string {
	key := client.jwk()
	return ecSigner.token(jwt.MapClaims{"cnf": map[string]string{"jkt": hashed(map[jwkset.KTY]string{
		jwkset.KtyEC:  fmt.Sprintf(`{"crv":"P-256","kty":"EC","x":%q,"y":%q}`, key.X, key.Y),
		jwkset.KtyRSA: fmt.Sprintf(`{"e":%q,"kty":"RSA","n":%q}`, key.E, key.N),
		jwkset.KtyOKP: fmt.Sprintf(`{"crv":"Ed25519","kty":"OKP","x":%q}`, key.X),
	}[key.KTY])}})
}

func (s signer) prove(token string, changes jwt.MapClaims, header map[string]any) string {
	all := jwt.MapClaims{"jti": "1", "htm": "GET", "htu": "https://api.test/a%20book", "iat": time.Now().Unix(), "ath": hashed(token)}
	maps.Copy(all, changes)
	p := jwt.NewWithClaims(s.method, all)
	p.Header["typ"], p.Header["jwk"] = "dpop+jwt", s.jwk()
	maps.Copy(p.Header, header)
	return must(p.SignedString(s.key))
}

func (c *checker) userOf(authorization string, proofs ...string) string {
	r := httptest.NewRequest(http.MethodGet, "/a%20book?page=2", nil)
	r.Header["Authorization"], r.Header["Dpop"] = []string{authorization}, proofs
	if who := c.Identify(&request.HTTP{Raw: r}); who.User != "" {
		return who.User
	}
	return fmt.Sprint(c.failure.Swap(Failure("")))
}

func TestABoundTokenNeedsItsProof(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChecker(t, JWT{Keys: must(ParseKeySet(jwks(ecSigner)))}, nil)
		thief := signer{"", jwt.SigningMethodES256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
		for _, owner := range []signer{ecSigner, rsaSigner, {"", jwt.SigningMethodEdDSA, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}} {
			token := boundTo(owner)
			changed := func(name string, value any) string { return owner.prove(token, jwt.MapClaims{name: value}, nil) }
			good := owner.prove(token, nil, nil)
			// These come first, so that the token is remembered when the others are tried.
			for _, proof := range []string{good, changed("htu", "http://edge/v1/a%20book"), changed("iat", time.Now().Unix()+200)} {
				if got := c.userOf("DPoP "+token, proof); got != "alice" {
					t.Errorf("a good proof under %s gives %s", owner.method.Alg(), got)
				}
			}
			for what, proofs := range map[string][]string{
				"none": nil, "two": {good, good}, "junk": {"a.b.c"},
				"the thief's own":      {thief.prove(token, nil, nil)},
				"the thief's forgery":  {thief.prove(token, nil, map[string]any{"jwk": owner.jwk()})},
				"no key":               {owner.prove(token, nil, map[string]any{"jwk": nil})},
				"another kind of JWT":  {owner.prove(token, nil, map[string]any{"typ": "JWT"})},
				"that of another call": {changed("htm", "POST")}, "that of another path": {changed("htu", "https://api.test/")},
				"that of another token": {changed("ath", hashed("other"))},
				"an old one":            {changed("iat", time.Now().Unix()-301)}, "one with no time": {changed("iat", nil)},
			} {
				for _, scheme := range []string{"DPoP ", "Bearer "} {
					if got := c.userOf(scheme+token, proofs...); got != string(Unproven) {
						t.Errorf("%s under %s gives %s", what, owner.method.Alg(), got)
					}
				}
			}
		}
	})
}

func TestTheProofsOfOtherHonestClientsHold(t *testing.T) {
	c := newChecker(t, JWT{Keys: must(ParseKeySet(jwks(ecSigner)))}, nil)
	owner := signer{"", jwt.SigningMethodEdDSA, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
	token, labelled := boundTo(owner), owner.jwk()
	labelled.ALG = "Ed25519"
	for _, header := range []map[string]any{{"alg": "Ed25519"}, {"alg": "Ed25519", "jwk": labelled}, {"typ": "application/dpop+jwt"}} {
		if got := c.userOf("DPoP "+token, owner.prove(token, nil, header)); got != "alice" {
			t.Errorf("a proof with %v gives %s", header, got)
		}
	}
	for _, alg := range []string{"none", "HS256", "ES256", ""} {
		if got := c.userOf("DPoP "+token, owner.prove(token, nil, map[string]any{"alg": alg})); got != string(Unproven) {
			t.Errorf("a proof with the alg %q gives %s", alg, got)
		}
	}
	if !leadsTo("https://edge/api", "/") {
		t.Error("a proof does not hold once a proxy has stripped its whole path")
	}
}

func TestAHugeKeyIsNotTried(t *testing.T) {
	for bits, tried := range map[int]bool{4096: true, 4097: false} {
		public := &rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), bits-1, 1), E: 65537}
		key := must(jwkset.NewJWKFromKey(public, jwkset.JWKOptions{})).Marshal()
		if got := (&binding{thumbprint: thumbprintOf(key)}).keyOf(must(json.Marshal(key))) != nil; got != tried {
			t.Errorf("a key of %d bits is tried: %v", bits, got)
		}
	}
}

func TestAnotherBindingHoldsOnlyIfAProxyHasCheckedIt(t *testing.T) {
	token := ecSigner.token(jwt.MapClaims{"cnf": map[string]string{"x5t#S256": hashed("a certificate")}})
	keys := must(ParseKeySet(jwks(ecSigner)))
	newChecker(t, JWT{Keys: keys}, nil).expect(t, "by default", token, Unproven)
	newChecker(t, JWT{Keys: keys, SkipsProof: true}, nil).expect(t, "behind such a proxy", token, "alice")
}

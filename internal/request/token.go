package request

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// BearerToken returns the token in a request's Authorization header, or "".
func BearerToken(r *http.Request) string {
	if token, isBearer := CutBearer(r.Header.Get("Authorization")); isBearer {
		return token
	}
	return ""
}

// CutBearer returns a header's value, without its scheme if that is Bearer.
func CutBearer(value string) (token string, isBearer bool) {
	if scheme, rest, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest), true
	}
	return value, false
}

// TokenMatches compares in constant time. An empty token matches nothing.
func TokenMatches(sent, secret string) bool {
	// Hashes have one length, so not even the secret's shows in the timing.
	got, want := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(secret))
	return sent != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// IsToken reports whether text can be the name of a header or a cookie.
func IsToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// IsHeaderValue reports whether text can be the value of a header.
func IsHeaderValue(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

// FromPage reports whether a browser has sent a request for some page. Any site's page can reach a listener on
// loopback, and can even seem to be of its origin by changing what its own name resolves to.
func FromPage(r *http.Request) bool { return r.Header["Origin"] != nil }

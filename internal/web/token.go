package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// BearerToken returns the token in a request's Authorization header, or "".
func BearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// TokenMatches compares in constant time. An empty token matches nothing.
func TokenMatches(sent, secret string) bool {
	// Hashes have one length, so not even the secret's shows in the timing.
	got, want := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(secret))
	return sent != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

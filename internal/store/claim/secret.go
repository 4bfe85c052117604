package claim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// MinSecretBytes is the size of the HMAC's hash.
const MinSecretBytes = sha256.Size

// Secret keeps whoever reads a store from testing guesses against the hashes in its keys. It is nil for none.
type Secret []byte

// HoldsHash reports whether a stored key has a plain SHA-256 in it.
func HoldsHash(stored string) bool {
	end := strings.IndexAny(stored, ":#")
	return end >= 0 && (stored[end] == '#' || strings.Contains(stored[end:], ":sha256-"))
}

// Seal turns a stored key that HoldsHash into NAME! and the HMAC of that whole key. It needs nothing else, so a
// store can be migrated without the keys that were hashed.
func (s Secret) Seal(stored string) string {
	if s == nil || !HoldsHash(stored) {
		return stored
	}
	return stored[:strings.IndexAny(stored, ":#")] + "!" + hex.EncodeToString(s.Derive(stored))
}

// Derive returns the HMAC-SHA-256 of some text.
func (s Secret) Derive(text string) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

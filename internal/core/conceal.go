package core

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/store/claim"
)

// Concealed stands in a logged key where a hash was.
const Concealed = ":hmac-"

var (
	plainHash     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:sha256-[0-9a-f]+`) })
	processSecret = sync.OnceValue(func() claim.Secret { return claim.Secret(rand.Text()) })
)

// Conceal spells a key for a log, whose reader must not be able to test guesses against its hashes. Equal keys
// stay equal: on all replicas if the store has a secret, and otherwise in this process.
func (s *Store) Conceal(key string) string {
	if !strings.Contains(key, ":sha256-") {
		return key
	}
	secret := s.secret
	if secret == nil {
		secret = processSecret()
	}
	return plainHash().ReplaceAllStringFunc(key, func(hash string) string { return Concealed + hex.EncodeToString(secret.Derive(hash)[:8]) })
}

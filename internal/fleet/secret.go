package fleet

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"errors"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/claim"
)

const (
	// SecretKey holds a fingerprint of the secret under which the store is written.
	SecretKey = keyPrefix + "secret"
	// encryptedTag begins an encrypted record, which goes on with a nonce and the AES-256-GCM of the plain one.
	encryptedTag = "sealed1:"
)

// The ways in which a store can disagree with a key secret.
var (
	ErrNeedsSecret = errors.New("the store was written under a key_secret; set store.key_secret to that secret")
	ErrOtherSecret = errors.New("the store was written under another key_secret; set store.key_secret to that one. " +
		"To start every key afresh under a new secret, use another prefix, table or file")
	ErrUnsealed = errors.New("the store has hashed keys that were written with no key_secret, which would start afresh; " +
		"stop every replica, and run sluice store seal on this configuration file")
)

// CheckSecret returns an error unless a store is written under a secret, which may be nil. A store that
// has never had one takes it, unless it hasUnsealed keys.
func CheckSecret(ctx context.Context, records sluice.Backend, secret claim.Secret, hasUnsealed func() (bool, error)) error {
	marked, err := matchSecret(ctx, records, secret, false)
	if err != nil || marked || secret == nil {
		return err
	}
	if found, err := hasUnsealed(); err != nil {
		return err
	} else if found {
		return ErrUnsealed
	}
	return AdoptSecret(ctx, records, secret)
}

// AdoptSecret gives a store that has no fingerprint that of a secret, which may be nil.
func AdoptSecret(ctx context.Context, records sluice.Backend, secret claim.Secret) error {
	_, err := matchSecret(ctx, records, secret, secret != nil)
	return err
}

// matchSecret also renews the fingerprint.
func matchSecret(ctx context.Context, records sluice.Backend, secret claim.Secret, adopt bool) (marked bool, _ error) {
	err := update(ctx, records, []string{SecretKey}, func(records []sluice.Record) (err error) {
		marked = len(records[0].Value) > 0
		if err = CompareSecret(records[0].Value, secret); err == nil && (marked || adopt) {
			write(&records[0], fingerprint(secret), longTTL)
		}
		return err
	})
	return marked, err
}

func fingerprint(secret claim.Secret) []byte {
	return encode(hex.EncodeToString(secret.Derive("the fingerprint")))
}

// CompareSecret takes what a store has under SecretKey.
func CompareSecret(stored []byte, secret claim.Secret) error {
	switch {
	case len(stored) == 0:
		return nil
	case secret == nil:
		return ErrNeedsSecret
	case !bytes.Equal(stored, fingerprint(secret)):
		return ErrOtherSecret
	default:
		return nil
	}
}

// Encrypted returns records that are written under a secret, which may be nil. Overrides and reports need that,
// since they name hashed keys that replicas must be able to read. Plain records are still read.
func Encrypted(records sluice.Backend, secret claim.Secret) sluice.Backend {
	if secret == nil {
		return records
	}
	return encrypted{records, cipherOf(secret)}
}

func cipherOf(secret claim.Secret) cipher.AEAD {
	block, _ := aes.NewCipher(secret.Derive("the fleet's records")) // the key has 32 bytes
	aead, _ := cipher.NewGCMWithRandomNonce(block)                  // the block is of AES
	return aead
}

type encrypted struct {
	sluice.Backend
	cipher cipher.AEAD
}

func (e encrypted) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	return e.Backend.Update(ctx, keys, func(now time.Time, stored []sluice.Record) error {
		plain := make([]sluice.Record, len(stored))
		for i := range stored {
			plain[i].Value, plain[i].Err = decrypt(e.cipher, stored[i].Value), stored[i].Err
		}
		if err := fn(now, plain); err != nil {
			return err
		}
		for i, r := range plain {
			if r.Changed {
				write(&stored[i], encrypt(e.cipher, r.Value), r.TTL)
			}
		}
		return nil
	})
}

func encrypt(aead cipher.AEAD, plain []byte) []byte {
	return aead.Seal([]byte(encryptedTag), nil, plain, nil)
}

// decrypt leaves as it is a record that it cannot open, which then counts as unreadable.
func decrypt(aead cipher.AEAD, stored []byte) []byte {
	if sealed, found := bytes.CutPrefix(stored, []byte(encryptedTag)); found {
		if plain, err := aead.Open(nil, nil, sealed, nil); err == nil {
			return plain
		}
	}
	return stored
}

// Package driver holds the operations that a store runs, and what every remote
// store shares: the batcher, the breaker, the refusal cache and leases.
package driver

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/meter"
)

// MaxClaims is the most claims that one take-all may hold.
const MaxClaims = 64

// maxPlainKey is the longest key that is stored as it is written.
const maxPlainKey = 128

// GrantSuffix ends the name of a profile whose buckets are burst grants.
// Forgetting one hands its tokens out again, so memory evicts them last.
const GrantSuffix = "~grant"

var nameSeed = maphash.MakeSeed()

// Profile is what all the buckets of one limiter have in common.
type Profile struct {
	Name     string
	NameHash uint64
	Policy   *meter.Policy
	// BareAnnex is shared by the buckets that have one limit and no pause.
	BareAnnex Annex

	escapedName string
	// lease is the length of a lease, or 0, and maxBlock the refill of that time.
	lease, maxBlock int64
	// firstLease spares the search for a lease, as most limiters have one hot key at most.
	firstLease atomic.Pointer[lease]
}

// Annex is the part of a bucket in memory that its table has no room for.
type Annex struct {
	Profile *Profile
	Pause   int64
	Second  meter.Balance
	Rest    *[meter.MaxLimits - 2]meter.Balance
}

// NewProfile returns the profile of a limiter.
func NewProfile(name string, policy *meter.Policy) *Profile {
	p := &Profile{
		Name: name, NameHash: maphash.String(nameSeed, name), Policy: policy,
		escapedName: strings.ReplaceAll(url.QueryEscape(name), "%2F", "/"),
	}
	p.BareAnnex.Profile = p
	return p
}

// StoredKey returns the key of a bucket in a remote store: short, printable
// ASCII, and distinct for each name and key. It has no opening brace, with
// which a client could choose its Redis Cluster slot.
func (p *Profile) StoredKey(key string) string {
	plain := len(key) <= maxPlainKey
	for i := 0; plain && i < len(key); i++ {
		plain = key[i] > ' ' && key[i] <= '~' && key[i] != '{'
	}
	if plain {
		return p.escapedName + ":" + key
	}
	sum := sha256.Sum256([]byte(key))
	return p.escapedName + "#" + hex.EncodeToString(sum[:])
}

// Claim is an operation on one bucket, with room for its outcome.
type Claim struct {
	Profile *Profile
	Key     string
	Op      meter.Op
	Outcome
}

// Outcome is what became of a Claim.
type Outcome struct {
	// Bucket is what the store holds before Decide, and the state after it.
	Bucket meter.Bucket
	Now    meter.Instant
	Result meter.Result
	// Exists reports whether the store holds the bucket afterwards.
	Exists bool
	// Save reports whether Bucket is to be written.
	Save bool
}

// Decide runs a claim whose Bucket and Now are loaded.
func (c *Claim) Decide() {
	c.open()
	c.Result = c.Bucket.Apply(c.Op, c.Now)
}

// DecideAll runs loaded claims on distinct buckets: all take effect or none
// does. Each Result is that claim's own verdict.
func DecideAll(claims []Claim) {
	for i := range claims {
		c := &claims[i]
		c.open()
		c.Result = c.Bucket.Judge(c.Op, c.Now)
	}
	allowed := Allowed(claims)
	for i := range claims {
		if c := &claims[i]; allowed {
			c.Bucket.Commit(c.Op, c.Result, c.Now)
		} else {
			c.Result.Taken = 0
		}
	}
}

// Allowed reports whether every decided claim was allowed.
func Allowed(claims []Claim) bool {
	for i := range claims {
		if !claims[i].Result.OK {
			return false
		}
	}
	return true
}

func (c *Claim) open() {
	if c.Bucket.Policy != nil && (c.Op.Verb == meter.Delete || c.Bucket.Expired(c.Now)) {
		c.Bucket = meter.Bucket{}
	}
	found := c.Bucket.Policy != nil
	c.Save = c.Bucket.Open(c.Profile.Policy, c.Op.Verb, c.Now)
	c.Exists = found || c.Save
}

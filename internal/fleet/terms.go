package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

const termsPrefix = keyPrefix + "client:"

// Terms are what a lookup has said of a client. They hold no secret, and are never changed in place.
type Terms struct {
	ID           string `json:"id"`
	Plan         string `json:"plan,omitempty"`
	Tenant       string `json:"tenant,omitempty"`
	BillingStart string `json:"billing_start,omitempty"`
	Zone         string `json:"zone,omitempty"`
	// Limits are the client's own, by rule, as they were written.
	Limits map[string][]string `json:"limits,omitempty"`
}

func (t *Terms) equal(other *Terms) bool {
	return t.ID == other.ID && t.Plan == other.Plan && t.Tenant == other.Tenant && t.BillingStart == other.BillingStart &&
		t.Zone == other.Zone && maps.EqualFunc(t.Limits, other.Limits, slices.Equal)
}

// termsRecord is stored in the envelope of format 3. Empty fields are left out.
//
//	{"format":3,"value":{"id":"acme","plan":"pro","tenant":"acme-inc","billing_start":"2026-01-02",
//	"zone":"Europe/Berlin","limits":{"api":["100/h","3/day"]},"written":1798761600000}}
type termsRecord struct {
	Terms
	// Written is in Unix milliseconds. A Backend does not tell how long a record has left.
	Written int64 `json:"written"`
}

// termsKey is {fleet}client: and the id's SHA-256 in hex. Every id is hashed, since an operator may
// type an API key where an id is expected, and even a read would show that text to the store.
func termsKey(id string) string {
	sum := sha256.Sum256([]byte(id))
	return termsPrefix + hex.EncodeToString(sum[:])
}

// reconcile returns the terms that a record holds, or nil. With wanted terms, it first writes those
// if they differ or are due for renewal.
func (job *clientJob) reconcile(record *sluice.Record) (*Terms, error) {
	wanted, now := job.wanted, job.learnt
	if record.Err != nil {
		return nil, record.Err
	}
	held, err := decode[*termsRecord](record.Value)
	switch {
	case err != nil && (wanted == nil || isOfLaterFormat(record.Value)):
		return nil, err
	case wanted == nil && held == nil:
		return nil, nil
	case wanted == nil, job.retried && held != nil && held.Written > now.UnixMilli():
		return &held.Terms, nil
	case held == nil || !held.equal(wanted) || now.Sub(time.UnixMilli(held.Written)).Abs() >= renewAfter:
		write(record, encode(termsRecord{*wanted, now.UnixMilli()}), longTTL)
	}
	return wanted, nil
}

// isOfLaterFormat tells a record that must be left alone from a damaged one, which a lookup can replace.
func isOfLaterFormat(data []byte) bool {
	var record stored[json.RawMessage]
	return json.Unmarshal(data, &record) == nil && record.Format > format
}

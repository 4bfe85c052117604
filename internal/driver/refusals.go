package driver

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/meter"
)

const (
	refusalMicros = 100_000
	// From this age one caller goes to the store to renew an entry, so that a
	// flood does not all go when it lapses.
	renewalMicros = 90_000
	maxRefusals   = 16_384 // in each of the two generations
)

// refusalCache remembers buckets that have just refused, and refuses for them.
// It never admits.
type refusalCache struct {
	clock *Clock
	// active spares callers the lock while nothing has been refused.
	active atomic.Bool

	mu sync.Mutex
	// Entries go into young. Once that is refusalMicros old, all of old has
	// lapsed, and is dropped whole.
	young, old map[bucketID]*refusal
	youngSince int64
}

type bucketID struct {
	name, key string
	hashed    bool
}

func idOf(c *Claim) bucketID {
	if len(c.Key) > maxPlainKey {
		return bucketID{key: c.Profile.StoredKey(c.Key), hashed: true}
	}
	return bucketID{name: c.Profile.Name, key: c.Key}
}

type refusal struct {
	// header is that of the refused caller's policy; another may convert the bucket.
	header   string
	bucket   meter.Bucket
	storeNow int64
	localNow int64
	renewing bool
}

func refusable(verb meter.Verb) bool {
	return verb == meter.Take || verb == meter.TakeUpTo || verb == meter.Reserve
}

// refuse reports whether a remembered bucket refuses its claim. If so, it has
// given all the claims their outcomes.
func (rc *refusalCache) refuse(claims []Claim) (refused bool) {
	if !rc.active.Load() || !refusable(claims[0].Op.Verb) {
		return false
	}
	now := rc.clock.Now().Micros
	rc.mu.Lock()
	defer rc.mu.Unlock()
	rc.age(now)
	renew := false
	for i := range claims {
		c := &claims[i]
		entry := rc.find(c, now)
		if entry == nil {
			c.Outcome = Outcome{Result: meter.Result{OK: true}}
			continue
		}
		age := now - entry.localNow
		c.Outcome = Outcome{Bucket: entry.bucket, Now: meter.Instant{Micros: entry.storeNow + age}, Exists: true}
		c.Bucket.Refill(c.Now)
		c.Result = c.Bucket.Judge(c.Op, c.Now)
		c.Result.Taken = 0
		if !c.Result.OK {
			refused = true
			if age >= renewalMicros && !entry.renewing {
				entry.renewing, renew = true, true
			}
		}
	}
	return refused && !renew
}

func (rc *refusalCache) find(c *Claim, now int64) *refusal {
	id := idOf(c)
	entry := rc.young[id]
	if entry == nil {
		entry = rc.old[id]
	}
	if entry == nil || entry.header != c.Profile.Policy.Header() ||
		now < entry.localNow || now-entry.localNow >= refusalMicros {
		return nil
	}
	return entry
}

// record notes, in their order, the refusals and the writes among finished calls.
func (rc *refusalCache) record(calls []*Call) {
	locked, now := false, int64(0)
	for _, call := range calls {
		verb := call.Claims[0].Op.Verb
		refused := call.Err == nil && refusable(verb) && !Allowed(call.Claims)
		if verb == meter.Inspect || !refused && !rc.active.Load() {
			continue
		}
		if !locked {
			locked, now = true, rc.clock.Now().Micros
			rc.mu.Lock()
			rc.age(now)
		}
		for i := range call.Claims {
			rc.note(&call.Claims[i], refused, now)
		}
	}
	if locked {
		rc.mu.Unlock()
	}
}

func (rc *refusalCache) note(c *Claim, refused bool, now int64) {
	id := idOf(c)
	delete(rc.young, id)
	delete(rc.old, id)
	if !refused || len(rc.young) >= maxRefusals {
		return
	}
	if rc.young == nil {
		rc.young = map[bucketID]*refusal{}
	}
	// The key may be a slice of a much larger request.
	id.key = strings.Clone(id.key)
	rc.young[id] = &refusal{header: c.Profile.Policy.Header(), bucket: c.Bucket, storeNow: c.Now.Micros, localNow: now}
	rc.active.Store(true)
}

func (rc *refusalCache) age(now int64) {
	if age := now - rc.youngSince; age >= refusalMicros || age < -refusalMicros {
		rc.young, rc.old, rc.youngSince = nil, rc.young, now
		rc.active.Store(len(rc.old) > 0)
	}
}

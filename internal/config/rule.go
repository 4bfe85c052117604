package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/engine"
)

const (
	maxRules     = 10_000
	maxNameBytes = 64
)

// Rule is a named budget.
type Rule struct {
	At   Position
	Name string
	Key  Key
	Cost Cost
	// Limiter lacks only its Store.
	Limiter sluice.Config
	// HTTP lacks only its Limiter and its Cost, which a route can override.
	HTTP httplimit.Rule
}

var (
	onChanges      = choice(byName(sluice.Proportional, sluice.AsIs, sluice.Additive, sluice.Reset))
	onStoreErrors  = choice(byName(sluice.Local, sluice.Allow, sluice.Deny))
	headerFamilies = choice(map[string]httplimit.Headers{
		"x-ratelimit": httplimit.XRateLimit, "ietf": httplimit.IETF, "spring-redis": httplimit.SpringRedis,
	})
	// A status of 0 is skip.
	statusOrSkip = parsed("a status from 400 to 599, or skip", func(written string) (int, bool) {
		status, err := strconv.Atoi(written)
		return status, strings.EqualFold(written, "skip") || err == nil && status >= 400 && status <= 599
	})
)

func (d *decoder) decodeRules(n node) {
	entries := n.entries(strings.ToLower)
	if len(entries) > maxRules {
		n.failf("there can be at most 10,000 rules")
		return
	}
	for _, e := range entries {
		checkName(e)
		r := &Rule{
			At: e.key.at, Name: e.name, Key: Key{{{Kind: "ip"}}}, Cost: Cost{Fixed: 1},
			Limiter: sluice.Config{Name: e.name, Keep: d.keep},
		}
		d.decodeRule(e.value, r)
		d.config.Rules = append(d.config.Rules, r)
	}
}

func checkName(e entry) {
	if strings.TrimSpace(e.name) == "" || len(e.name) > maxNameBytes || strings.ContainsRune(e.name, '~') || strings.ContainsFunc(e.name, unicode.IsControl) {
		e.key.failf("the name %.40q must have 1 to %d bytes, and no ~ or control character", e.name, maxNameBytes)
	}
}

func (d *decoder) decodeRule(n node, r *Rule) {
	h := &r.HTTP
	var version uint32
	var onChange sluice.OnChange
	found := n.decode(fields{
		"key":        set(&r.Key, d.key),
		"reveal_key": set(&h.RevealKey, boolean),
		"limit":      set(&r.Limiter.Policy, policy),
		"plans":      func(n node) { h.Plans = d.decodePlans(n) },
		"overrides":  nil,
		"exempt":     list(&h.Exempt, network),
		"mode":       set(&h.Shadow, choice(map[string]bool{"enforce": false, "shadow": true})),

		"cost":          set(&r.Cost, cost),
		"settle_header": set(&h.SettleHeader, headerName),
		"refund_on":     set(&h.RefundOn, refundOn),
		"max_wait":      set(&h.MaxWait, duration(0, engine.LongestMaxWait)),

		"count_preflight": set(&h.CountPreflight, boolean),
		"on_missing_key": func(n node) {
			status, ok := statusOrSkip(n)
			h.MissingKeyStatus, h.SkipMissingKey = status, ok && status == 0
		},

		"status":           set(&h.Status, errorStatus),
		"body":             set(&h.Body, refusalBody),
		"content_type":     set(&h.ContentType, oneLine),
		"scope":            set(&h.Scope, oneLine),
		"headers":          set(&h.Headers, headers),
		"remaining_header": set(&h.RemainingHeader, headerName),
		"retry_header":     set(&h.RetryHeader, headerName),

		"on_store_error": set(&r.Limiter.OnStoreError, onStoreErrors),
		"lease":          set(&r.Limiter.Lease, duration(time.Millisecond, time.Minute)),
		"keep":           set(&r.Limiter.Keep, keepDuration),
		"on_change":      set(&onChange, onChanges),
		"version":        set(&version, integer[uint32](0, math.MaxUint32)),
	}, "limit")

	if overrides, ok := found["overrides"]; ok {
		// A rule with no key of its own may be for the JSON API, whose claims bring any.
		h.Overrides = d.decodeOverrides(overrides, r.Key, d.config.Decisions.Listen != "" && found["key"].yaml == nil)
	}
	if contentType, ok := found["content_type"]; ok && found["body"].yaml == nil {
		contentType.failf("needs a body")
	} else if !ok && json.Valid([]byte(h.Body)) {
		h.ContentType = "application/json"
	}
	if lease, ok := found["lease"]; ok && !r.allGreedy() {
		lease.failf("needs greedy limits, in the rule's plans and overrides too")
	}
	h.Key = r.Key.compile()
	r.Limiter.Policy = r.Limiter.Policy.WithVersion(version).WithOnChange(onChange)
	for _, policies := range []map[string]sluice.Policy{h.Plans, h.Overrides} {
		for name, p := range policies {
			policies[name] = p.WithVersion(version).WithOnChange(onChange)
		}
	}
}

func (r *Rule) allGreedy() bool {
	policies := slices.AppendSeq([]sluice.Policy{r.Limiter.Policy}, maps.Values(r.HTTP.Plans))
	return !slices.ContainsFunc(slices.AppendSeq(policies, maps.Values(r.HTTP.Overrides)), func(p sluice.Policy) bool {
		return slices.ContainsFunc(p.Limits(), func(l sluice.Limit) bool { return l.Refill != sluice.Greedy })
	})
}

func refusalBody(n node) (string, bool) {
	if _, ok := text(n); !ok {
		return "", false
	}
	return verbatim(n)
}

func headers(n node) (all httplimit.Headers, ok bool) {
	var families []httplimit.Headers
	list(&families, headerFamilies)(n)
	if n.isNull() {
		n.failf("needs a value; write [] for none")
	}
	if len(families) == 0 {
		return httplimit.NoHeaders, true
	}
	for _, family := range families {
		all |= family
	}
	return all, true
}

func (d *decoder) decodePlans(n node) map[string]sluice.Policy {
	plans := map[string]sluice.Policy{}
	// A claim of the JSON API names its own plan.
	onlyAnonymous := d.config.Identity.APIKeys == nil && d.config.Identity.JWT == nil && d.config.Decisions.Listen == ""
	for _, e := range n.entries(strings.ToLower) {
		checkName(e)
		if onlyAnonymous && !strings.EqualFold(e.name, engine.Anonymous) {
			e.key.failf("the plan %q needs an identity block; without one every caller is anonymous", e.name)
		}
		if p, ok := policy(e.value); ok {
			plans[e.name] = p
		}
	}
	return plans
}

// decodeOverrides never quotes a key as it is written, since it may be a secret.
func (d *decoder) decodeOverrides(n node, key Key, anySource bool) map[string]sluice.Policy {
	overrides := map[string]sluice.Policy{}
	for _, e := range n.secretEntries() {
		written, ok := text(e.key)
		if !ok {
			continue
		}
		canonical := engine.CanonicalKey(written, d.config.Proxies.IPv6Prefix)
		if _, repeated := overrides[canonical]; repeated {
			e.key.failf("this key already has an override")
		} else if anySource && !strings.HasPrefix(canonical, "ip:") {
			if !engine.HasSource(canonical) {
				e.key.failf("the key of an override needs its source, as in user:alice")
			}
		} else if fault := key.cannotBe(canonical, d.config.Proxies.IPv6Prefix); fault != "" {
			e.key.failf("no request has this key: %s", fault)
		}
		overrides[canonical], _ = policy(e.value)
	}
	return overrides
}

func byName[T fmt.Stringer](values ...T) map[string]T {
	names := map[string]T{}
	for _, value := range values {
		names[value.String()] = value
	}
	return names
}

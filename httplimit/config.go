package httplimit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

const maxRules = 32

// Config describes a Middleware.
type Config struct {
	_ [0]func()

	// Name is sent with refusals, as X-Limited-By. The default is "sluice".
	Name string
	// Rules, at most 32, are met in one take-all, so a refusal spends nothing.
	// Those that are enforced must all use memory stores, or all the same store.
	Rules []Rule
	// Proxies says how to find the client's address. The default is the peer.
	Proxies Proxies
	// Identify says who is calling, for the identity keys and for Plans. It is
	// called at most once a request, and only if a rule needs it.
	Identify func(*http.Request) Identity
	// Grants, if set, honours the burst grants that it issued.
	Grants *Grants

	// ObserveRequest is called once for each request, and ObserveRule for each
	// rule that admitted or refused it. They must be quick, and safe for concurrent use.
	ObserveRequest func(RequestEvent)
	ObserveRule    func(RuleEvent)
}

// Rule is a budget, and the way that requests spend from it. Its name is its Limiter's.
type Rule struct {
	_ [0]func()

	// Limiter is required.
	Limiter *sluice.Limiter
	// Key picks the bucket. The default is ClientIP.
	Key Key
	// RevealKey shows Header, Query and Cookie values to observers as they are.
	// The store gets only their hash either way.
	RevealKey bool
	// Plans replace the Limiter's policy by the caller's plan, in any letter
	// case; a caller with no identity has the plan "anonymous". Each listed plan
	// has its own bucket for a key.
	Plans map[string]sluice.Policy
	// Overrides replace the policy by key, such as "user:alice", and win over Plans.
	Overrides map[string]sluice.Policy
	// Exempt clients skip the rule.
	Exempt []netip.Prefix
	// Shadow counts the rule for observers only. It never affects a request.
	Shadow bool

	// Cost defaults to 1.
	Cost Cost
	// SettleHeader names a response header or trailer in which the handler states the real
	// cost. The difference is charged or refunded, and the client does not see it.
	SettleHeader string
	// RefundOn reports the statuses that give the cost back. The cost is charged
	// first, so parallel attempts cannot slip through.
	RefundOn func(status int) bool
	// MaxWait, a minute at most, holds a request for its tokens rather than refuse it.
	MaxWait time.Duration

	// MissingKeyStatus answers a request without the key. The default is 401 if
	// its Identity was Rejected, and otherwise 403.
	MissingKeyStatus int
	// SkipMissingKey lets such a request skip the rule instead.
	SkipMissingKey bool
	// CountPreflight charges CORS preflights. They carry no credentials, so they
	// otherwise skip any rule whose key is more than Global or Route.
	CountPreflight bool

	// Status is a refusal's, from 400 to 599. The default is 429.
	Status int
	// Body replaces the refusal's problem document. ContentType defaults to plain text.
	Body, ContentType string
	// Scope tells the client whose limit it hit. The default is the key's source.
	Scope string
	// Headers defaults to XRateLimit|IETF.
	Headers Headers
	// RemainingHeader renames X-RateLimit-Remaining.
	RemainingHeader string
	// RetryHeader repeats Retry-After under another name.
	RetryHeader string
}

// rule is a Rule that is checked, with its defaults filled in.
type rule struct {
	Rule
	engine *engine.Rule
	// item is the rule's name as the IETF fields quote it.
	item string
}

// New returns a Middleware. It does no I/O.
func New(cfg Config) (*Middleware, error) {
	m := &Middleware{config: cfg}
	if err := m.compile(); err != nil {
		return nil, fmt.Errorf("httplimit: %w", err)
	}
	return m, nil
}

func (m *Middleware) compile() (err error) {
	cfg := &m.config
	if cfg.Name = cmp.Or(cfg.Name, "sluice"); !web.IsHeaderValue(cfg.Name) {
		return errors.New("Name has a control character") //nolint:staticcheck // it is the field's name
	}
	if len(cfg.Rules) > maxRules {
		return fmt.Errorf("a request can meet at most %d rules, not %d", maxRules, len(cfg.Rules))
	}
	if cfg.Grants != nil && cfg.Grants.signer == nil {
		return errZeroGrants
	}
	if cfg.Proxies, err = cfg.Proxies.withDefaults(); err != nil {
		return err
	}
	cfg.Rules = slices.Clone(cfg.Rules)
	for _, declared := range cfg.Rules {
		r, err := compileRule(declared, cfg)
		if err != nil {
			return err
		}
		for _, earlier := range m.rules {
			if err := r.compatibleWith(earlier); err != nil {
				return err
			}
		}
		m.rules = append(m.rules, r)
	}
	return nil
}

func compileRule(declared Rule, cfg *Config) (*rule, error) {
	core, err := engine.NewRule(engine.RuleConfig{
		Limiter: declared.Limiter, Plans: declared.Plans, Overrides: declared.Overrides,
		IPv6Prefix: cfg.Proxies.IPv6Prefix, MaxWait: declared.MaxWait, Shadow: declared.Shadow,
	})
	if err != nil {
		return nil, err
	}
	r := &rule{Rule: declared, engine: core, item: itemName(core.Name)}
	if r.Key.find == nil && r.Key.err == nil {
		r.Key = ClientIP()
	}
	if err := r.check(cfg); err != nil {
		return nil, fmt.Errorf("rule %q: %w", core.Name, err)
	}
	r.Exempt = slices.Clone(r.Exempt)
	r.Status, r.Headers = cmp.Or(r.Status, http.StatusTooManyRequests), cmp.Or(r.Headers, XRateLimit|IETF)
	r.ContentType = cmp.Or(r.ContentType, "text/plain; charset=utf-8")
	r.RemainingHeader = http.CanonicalHeaderKey(cmp.Or(r.RemainingHeader, remainingHeader))
	return r, nil
}

func (r *rule) check(cfg *Config) error {
	for _, name := range []string{r.SettleHeader, r.RemainingHeader, r.RetryHeader} {
		if name != "" && !web.IsToken(name) {
			return fmt.Errorf("%q is not a header name", name)
		}
	}
	for _, status := range []int{r.Status, r.MissingKeyStatus} {
		if status != 0 && (status < 400 || status > 599) {
			return fmt.Errorf("a status must be from 400 to 599, not %d", status)
		}
	}
	for plan := range r.Plans {
		if cfg.Identify == nil && !strings.EqualFold(plan, engine.Anonymous) {
			return fmt.Errorf("the plan %q needs Config.Identify", plan)
		}
	}
	for key := range r.Overrides {
		if !engine.HasSource(key) {
			return errors.New("the key of an override needs its source, as in user:alice")
		}
	}
	switch {
	case !web.IsHeaderValue(r.ContentType):
		return errors.New("ContentType has a control character")
	case r.Headers > NoHeaders:
		return errors.New("NoHeaders cannot be combined with other Headers")
	case r.Key.needsIdentity && cfg.Identify == nil:
		return errors.New("its key needs Config.Identify")
	}
	return errors.Join(r.Key.err, r.Cost.err)
}

func (r *rule) compatibleWith(other *rule) error {
	a, b := r.engine, other.engine
	if strings.EqualFold(a.Name, b.Name) {
		return fmt.Errorf("two rules are named %q; give each Limiter its own Name", a.Name)
	}
	if !a.Shadow && !b.Shadow && (a.Shared || b.Shared) && r.Limiter.Config().Store != other.Limiter.Config().Store {
		return fmt.Errorf("rules %q and %q use different stores, and only memory stores can be mixed", b.Name, a.Name)
	}
	return nil
}

// itemName makes text fit between the quotes of an RFC 9651 String.
func itemName(text string) string { return url.PathEscape(text) }

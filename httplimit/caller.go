package httplimit

import (
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/internal/engine"
)

// Identity is who is calling, as proven by a credential. The zero Identity is nobody.
type Identity struct {
	_ [0]func()

	User, Tenant string
	// APIKey is the id of an issued key, never the key itself.
	APIKey string
	Plan   string
	// APIKeyPlan, if set, is the plan in place of Plan for a bucket keyed by
	// APIKey, so that neither credential can lend its plan to the other.
	APIKeyPlan string
	// Claims are verified claims, for the key [Claim].
	Claims map[string]string
	// Rejected says that a bearer token was sent and did not hold, so that a
	// missing key is answered with 401 and the client refreshes it.
	Rejected bool
}

// caller is one request, with what has been found out about it so far.
type caller struct {
	request *http.Request
	config  *Config

	addr       netip.Addr
	identity   Identity
	identified bool
	body       []byte
	bodyErr    error
	bodyRead   bool
}

func (c *caller) address() netip.Addr {
	if !c.addr.IsValid() {
		c.addr = c.config.Proxies.client(c.request)
	}
	return c.addr
}

func (c *caller) who() *Identity {
	if !c.identified && c.config.Identify != nil {
		c.identity, c.identified = c.config.Identify(c.request), true
	}
	return &c.identity
}

// plan returns the caller's plan for a key of some source.
func (c *caller) plan(source string) string {
	id := c.who()
	if source == apiKeySource && id.APIKeyPlan != "" {
		return id.APIKeyPlan
	}
	if id.Plan == "" && id.User == "" && id.Tenant == "" && id.APIKey == "" && len(id.Claims) == 0 {
		return engine.Anonymous
	}
	return id.Plan
}

package httplimit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/request"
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
	// BillingStart and Zone give the periods of limits that are "from billing", as
	// in sluice.Policy.WithBilling. If either is not valid, both are ignored.
	BillingStart, Zone string
	// Claims are verified claims, for the key [Claim].
	Claims map[string]string
	// ClaimLists are verified claims that have several values, such as roles. A
	// [Condition] on one holds if any value matches.
	ClaimLists map[string][]string
	// Rejected says that a bearer token was sent and did not hold, so that a
	// missing key is answered with 401 and the client refreshes it.
	Rejected bool
}

// Proxies says how to find a client's address.
type Proxies struct {
	_ [0]func()

	// Trusted are the proxies whose Header is believed. The client is the
	// rightmost address in it that is not one of them. The peer of a Unix socket
	// counts as 127.0.0.1.
	Trusted []netip.Prefix
	// Header lists addresses, or is "Forwarded". The default is X-Forwarded-For.
	Header string
	// IPv6Prefix is the size of network that counts as one client. The default is 64.
	IPv6Prefix int
}

func (p Proxies) compile() (request.Proxies, error) {
	compiled := request.DefaultProxies()
	compiled.Trusted = slices.Clone(p.Trusted)
	compiled.Header = http.CanonicalHeaderKey(cmp.Or(p.Header, compiled.Header))
	compiled.IPv6Prefix = cmp.Or(p.IPv6Prefix, compiled.IPv6Prefix)
	if !request.IsToken(compiled.Header) {
		return compiled, fmt.Errorf("%q is not a header name", p.Header)
	}
	if compiled.IPv6Prefix < 1 || compiled.IPv6Prefix > 128 {
		return compiled, fmt.Errorf("IPv6Prefix must be from 1 to 128, not %d", p.IPv6Prefix)
	}
	return compiled, nil
}

func compileIdentify(identify func(*http.Request) Identity) func(request.Request) request.Identity {
	if identify == nil {
		return nil
	}
	return func(r request.Request) request.Identity {
		id := identify(raw(r))
		account := calendar.Account{Start: id.BillingStart, Zone: id.Zone}
		return request.Identity{
			User: id.User, Tenant: id.Tenant, APIKey: id.APIKey, Plan: id.Plan, Account: account, Claims: id.Claims, ClaimLists: id.ClaimLists,
			Client: engine.Customer{Plan: cmp.Or(id.APIKeyPlan, id.Plan), Account: account}, Rejected: id.Rejected,
		}
	}
}

// raw returns the http.Request that every request of this package is.
func raw(r request.Request) *http.Request { return r.(*request.HTTP).Raw }

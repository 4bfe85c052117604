package httplimit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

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

func (p Proxies) withDefaults() (Proxies, error) {
	p.Trusted = slices.Clone(p.Trusted)
	p.Header = http.CanonicalHeaderKey(cmp.Or(p.Header, "X-Forwarded-For"))
	p.IPv6Prefix = cmp.Or(p.IPv6Prefix, engine.DefaultIPv6Prefix)
	if !web.IsToken(p.Header) {
		return p, fmt.Errorf("%q is not a header name", p.Header)
	}
	if p.IPv6Prefix < 1 || p.IPv6Prefix > 128 {
		return p, fmt.Errorf("IPv6Prefix must be from 1 to 128, not %d", p.IPv6Prefix)
	}
	return p, nil
}

func (p *Proxies) client(r *http.Request) netip.Addr { return web.ClientAddr(r, p.Trusted, p.Header) }

package httplimit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

// Proxies says how to find a client's address.
type Proxies struct {
	_ [0]func()

	// Trusted are the proxies whose Header is believed. The client is the
	// rightmost address in it that is not one of them.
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

// client walks the chain from the peer towards the client. An entry that is no
// address ends the walk at the proxy that passed it on, since whatever lies
// beyond it may be the client's invention.
func (p *Proxies) client(r *http.Request) netip.Addr {
	addr, _ := web.ParseAddr(r.RemoteAddr)
	if !web.Contains(p.Trusted, addr) {
		return addr
	}
	for _, line := range slices.Backward(r.Header[p.Header]) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			entry := strings.TrimSpace(line[comma+1:])
			if line = line[:max(comma, 0)]; entry == "" {
				continue
			}
			if p.Header == "Forwarded" {
				entry = forwardedFor(entry)
			}
			next, ok := web.ParseAddr(entry)
			if !ok {
				return addr
			}
			if addr = next; !web.Contains(p.Trusted, addr) {
				return addr
			}
		}
	}
	return addr
}

// forwardedFor returns the "for" parameter of an RFC 7239 element.
func forwardedFor(element string) string {
	for pair := range strings.SplitSeq(element, ";") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(name, "for") {
			return value
		}
	}
	return ""
}

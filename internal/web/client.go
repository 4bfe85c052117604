package web

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ClientAddr walks the chain from the peer towards the client. An entry that is no
// address ends the walk at the proxy that passed it on, since whatever lies
// beyond it may be the client's invention. The header's name is canonical.
func ClientAddr(r *http.Request, trusted []netip.Prefix, header string) netip.Addr {
	addr, isIP := ParseAddr(r.RemoteAddr)
	if !isIP {
		// The peer of a Unix socket is on this machine.
		if _, local := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); local {
			addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
	}
	if !Contains(trusted, addr) {
		return addr
	}
	for _, line := range slices.Backward(r.Header[header]) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			entry := strings.TrimSpace(line[comma+1:])
			if line = line[:max(comma, 0)]; entry == "" {
				continue
			}
			if header == "Forwarded" {
				entry = forwardedFor(entry)
			}
			next, ok := ParseAddr(entry)
			if !ok {
				return addr
			}
			if addr = next; !Contains(trusted, addr) {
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

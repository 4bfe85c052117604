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
			var entry string
			if line, entry = cutLast(line, ','); entry == "" {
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

// forwardedFor returns the "for" parameter of an RFC 7239 element, or "" unless it has just one.
func forwardedFor(element string) (node string) {
	for found := false; element != ""; {
		var pair string
		element, pair = cutLast(element, ';')
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") {
			if found {
				return ""
			}
			node, found = value, true
		}
	}
	return node
}

// cutLast cuts at the last separator outside quotes, in which a proxy may repeat
// the client's Host. It reads from the right, so that a quote that the client
// left open cannot take in what proxies have added since.
func cutLast(list string, separator byte) (before, last string) {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		switch {
		case list[i] == separator && !quoted:
			return list[:i], strings.TrimSpace(list[i+1:])
		case list[i] == '"':
			// A quoted string's first quote follows "=", and any other within it a backslash.
			quoted = !quoted || i > 0 && list[i-1] == '\\'
		}
	}
	return "", strings.TrimSpace(list)
}

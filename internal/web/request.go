package web

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// PreflightMethod returns the method that a CORS preflight asks about, or "" for
// any other request.
func PreflightMethod(r *http.Request) string {
	if r.Method != http.MethodOptions || r.ContentLength != 0 || r.Header.Get("Origin") == "" {
		return ""
	}
	return r.Header.Get("Access-Control-Request-Method")
}

// ParseAddr reads an address as peers and proxies write it: with or without a
// port, brackets or a zone. An IPv4-mapped address comes back as IPv4.
func ParseAddr(text string) (netip.Addr, bool) {
	text = strings.Trim(text, " \t\"")
	if end := strings.IndexByte(text, ']'); end > 0 && text[0] == '[' {
		text = text[1:end]
	} else if host, port, found := strings.Cut(text, ":"); found && !strings.Contains(port, ":") {
		text = host
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap().WithZone(""), err == nil
}

// Contains reports whether addr is in any of the networks.
func Contains(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// IsToken reports whether text can be the name of a header or a cookie.
func IsToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// IsHeaderValue reports whether text can be the value of a header.
func IsHeaderValue(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

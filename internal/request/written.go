package request

import (
	"encoding/base64"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/payload"
)

// This file reads the values that a client writes. An upstream may be more
// lenient than Go's parsers, so whatever some server would read counts here.

// maxRespelledDashes bounds the spellings of one header's name.
const maxRespelledDashes = 4

// schemes are the usual spellings of authentication schemes, whose case means nothing.
var schemes = []string{
	"Bearer", "Basic", "Digest", "DPoP", "Negotiate", "NTLM", "OAuth", "Token", "ApiKey", "Api-Key", "Key", "JWT", "Bot", "SSWS",
}

// headerReader returns a reader of a header under all its spellings. CGI, and
// the servers that follow it, take an underscore for a dash.
func headerReader(name string) func(Request) []string {
	names := []string{name}
	for i := range len(name) {
		if name[i] != '-' && name[i] != '_' || len(names) >= 1<<maxRespelledDashes {
			continue
		}
		for _, known := range names {
			names = append(names, known[:i]+string('-'+'_'-name[i])+known[i+1:])
		}
	}
	for i := range names {
		names[i] = http.CanonicalHeaderKey(names[i])
	}
	return func(r Request) []string {
		values := r.Header(names[0])
		for _, other := range names[1:] {
			if more := r.Header(other); more != nil {
				values = slices.Concat(values, more)
			}
		}
		return values
	}
}

func headerValue(name string) func(*Caller) (string, error) {
	if strings.EqualFold(name, "Host") {
		return func(c *Caller) (string, error) { return strings.ToLower(c.Host()), nil }
	}
	read := headerReader(name)
	return func(c *Caller) (string, error) { return onlyValue(read(c.Request)) }
}

func respellHeader(name, value string) string {
	if strings.EqualFold(name, "Host") {
		return hostName(value)
	}
	return canonicalCredentials(value)
}

// hostName drops the port and the final dot, which servers ignore when they choose a site.
func hostName(host string) string {
	if _, port, err := net.SplitHostPort(host); err == nil {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return strings.TrimSuffix(host, ".")
}

// schemeOf returns the usual spelling of the scheme that starts a value, or "".
func schemeOf(value string) string {
	end := strings.IndexAny(value, " \t")
	if known := slices.IndexFunc(schemes, func(scheme string) bool { return len(scheme) == end && strings.EqualFold(scheme, value[:end]) }); known >= 0 {
		return schemes[known]
	}
	return ""
}

// MayBeCredential guesses from a header's name and values whether it holds a secret.
func MayBeCredential(name string, values []string) bool {
	return EntryMayBeSecret(name) || slices.ContainsFunc(values, func(value string) bool { return schemeOf(value) != "" })
}

// canonicalCredentials gives a value that starts with a known scheme its usual spelling.
func canonicalCredentials(value string) string {
	scheme := schemeOf(value)
	if scheme == "" {
		return value
	}
	credentials := strings.TrimSpace(value[len(scheme):])
	if scheme == "Basic" {
		// Base64 has several spellings of its last bytes.
		if decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credentials, "=")); err == nil {
			credentials = base64.StdEncoding.EncodeToString(decoded)
		}
	}
	return scheme + " " + credentials
}

// queryValue reads the query as most servers do. Only if that finds nothing does
// it look for what a few would, since a working client may send that by chance.
func queryValue(c *Caller, name string) (string, error) {
	var usual, rare parameter
	for pair := range strings.SplitSeq(c.Query(), "&") {
		// Some servers also split at semicolons. To the others, "a;1" and "a;2" are
		// different values that share a bucket, which lets neither escape.
		for rest, more, first := pair, true, true; more; first = false {
			var field string
			field, rest, more = strings.Cut(rest, ";")
			written, value, _ := strings.Cut(field, "=")
			// PHP trims a name's spaces, and takes a dot or a space for an underscore.
			written = strings.TrimLeft(payload.UnescapeQuery(written), " ")
			if len(written) < len(name) || len(written) > len(name+"[]") {
				continue
			}
			written, wanted := underscored(written), underscored(name)
			switch {
			case first && written == wanted:
				usual.add(value, more)
			case strings.EqualFold(written, wanted), strings.EqualFold(written, wanted+"[]"):
				rare.add(value, more)
			}
		}
	}
	if usual.value == "" && usual.err == nil {
		return rare.value, rare.err
	}
	return usual.value, usual.err
}

// parameter is the value that some fields of a query agree on.
type parameter struct {
	value string
	seen  bool
	err   error
}

func (p *parameter) add(written string, cutAtSemicolon bool) {
	value := strings.TrimSpace(payload.UnescapeQuery(written))
	if value == "" && cutAtSemicolon {
		value = ";"
	}
	if p.seen && value != p.value {
		p.err = payload.ErrSeveralValues
	}
	p.value, p.seen = value, true
}

func underscored(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, ".", "_"), " ", "_")
}

// cookieValue takes the first cookie of its name that is not blank. A browser
// may send several, so they cannot be refused.
func cookieValue(c *Caller, name string) (string, error) {
	for _, line := range c.Header("Cookie") {
		for pair := range strings.SplitSeq(line, ";") {
			written, value, _ := strings.Cut(pair, "=")
			if strings.TrimSpace(written) != name {
				continue
			}
			value = strings.TrimSpace(value)
			if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
				value = strings.TrimSpace(value[1 : len(value)-1])
			}
			if value != "" {
				return value, nil
			}
		}
	}
	return "", nil
}

// respellCookie decodes the escapes that no encoder writes, since many servers decode cookies.
func respellCookie(_, value string) string {
	return payload.UnescapeWhere(value, func(c byte) bool {
		return c == '-' || c == '_' || c == '.' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
	})
}

// onlyValue refuses values that differ, as the upstream might believe one while the other was charged.
func onlyValue(values []string) (string, error) {
	if slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return "", payload.ErrSeveralValues
	}
	return strings.TrimSpace(first(values)), nil
}

package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

const maxKeySources = 8

// Source is one source of a key, such as ip or header:X-Team.
type Source struct{ Kind, Name string }

func (s Source) String() string { return strings.TrimSuffix(s.Kind+":"+s.Name, ":") }

// ClientWritten reports whether a client can invent the source's value.
func (s Source) ClientWritten() bool {
	return s.Kind == "header" || s.Kind == "query" || s.Kind == "cookie"
}

// Key is alternatives, of which the first that a request has counts. Each is
// sources that combine.
type Key [][]Source

func (k Key) String() string {
	alternatives := make([]string, len(k))
	for i, sources := range k {
		names := make([]string, len(sources))
		for j, s := range sources {
			names[j] = s.String()
		}
		alternatives[i] = strings.Join(names, " + ")
	}
	return strings.Join(alternatives, ", else ")
}

// Has reports whether any of the key's sources is wanted.
func (k Key) Has(wanted func(Source) bool) bool {
	return slices.ContainsFunc(slices.Concat(k...), wanted)
}

var (
	plainSources = map[string]func() httplimit.Key{
		"ip": httplimit.ClientIP, "user": httplimit.User, "tenant": httplimit.Tenant, "api_key": httplimit.APIKey,
		"route": httplimit.Route, "global": httplimit.Global,
	}
	namedSources = map[string]func(string) httplimit.Key{
		"header": httplimit.Header, "query": httplimit.Query, "cookie": httplimit.Cookie,
		"param": httplimit.Param, "claim": httplimit.Claim,
	}
)

func (k Key) compile() httplimit.Key {
	alternatives := make([]httplimit.Key, len(k))
	for i, sources := range k {
		parts := make([]httplimit.Key, len(sources))
		for j, s := range sources {
			if s.Name == "" {
				parts[j] = plainSources[s.Kind]()
			} else {
				parts[j] = namedSources[s.Kind](s.Name)
			}
		}
		alternatives[i] = httplimit.AllOf(parts...)
	}
	return httplimit.FirstOf(alternatives...)
}

func (d *decoder) key(n node) (key Key, ok bool) {
	items := n.someItems()
	if len(items) > maxKeySources {
		n.failf("a key has at most %d alternatives", maxKeySources)
		return nil, false
	}
	ok = len(items) > 0
	for _, item := range items {
		if item.isMapping() {
			item.failf("write a source with no space after its colon, such as header:X-Team")
			return nil, false
		}
		written, known := text(item)
		if !known {
			return nil, false
		}
		if strings.Count(written, "+") >= maxKeySources {
			item.failf("a key combines at most %d sources", maxKeySources)
			return nil, false
		}
		var sources []Source
		for part := range strings.SplitSeq(written, "+") {
			kind, name, _ := strings.Cut(part, ":")
			s := Source{strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(name)}
			sources, ok = append(sources, s), d.checkSource(item, s) && ok
		}
		key = append(key, sources)
	}
	return key, ok
}

func (d *decoder) checkSource(n node, s Source) bool {
	apiKeys, jwt := d.config.Identity.APIKeys, d.config.Identity.JWT
	switch named := namedSources[s.Kind] != nil; {
	case !named && plainSources[s.Kind] == nil:
		kinds := slices.AppendSeq(slices.Collect(maps.Keys(plainSources)), maps.Keys(namedSources))
		n.failf("unknown key source %.40q%s", s.Kind, Suggest(s.Kind, kinds))
	case named && s.Name == "":
		n.failf("%s needs a name, as in %[1]s:NAME", s.Kind)
	case !named && s.Name != "":
		n.failf("%s takes no name", s.Kind)
	case (s.Kind == "header" || s.Kind == "cookie") && !web.IsToken(s.Name):
		n.failf("%.40q is not a %s name", s.Name, s.Kind)
	case (s.Kind == "user" || s.Kind == "claim") && jwt == nil:
		n.failf("the key source %s needs an identity.jwt block", s.Kind)
	case s.Kind == "api_key" && apiKeys == nil:
		n.failf("the key source api_key needs an identity.api_keys block")
	case s.Kind == "tenant" && apiKeys == nil && jwt == nil:
		n.failf("the key source tenant needs an identity.jwt or identity.api_keys block")
	default:
		if s.Kind == "claim" && !slices.Contains(jwt.KeyClaims, s.Name) {
			jwt.KeyClaims = append(jwt.KeyClaims, s.Name)
		}
		return true
	}
	return false
}

// cannotBe says why no request can have a canonical key, or returns "".
func (k Key) cannotBe(canonical string, ipv6Prefix int) string {
	parts := engine.SplitKey(canonical)
	fits := slices.ContainsFunc(k, func(sources []Source) bool {
		return slices.EqualFunc(sources, parts, func(s Source, part string) bool {
			return part == "global" && s.Kind == part || strings.HasPrefix(part, s.Kind+":") && len(part) > len(s.Kind)+1
		})
	})
	if !fits {
		return fmt.Sprintf("the rule's key is %s, so write it as %s:VALUE", k, k[0][0].Kind)
	}
	for _, part := range parts {
		if value, isAddress := strings.CutPrefix(part, "ip:"); isAddress {
			if addr, err := netip.ParseAddr(strings.Split(value, "/")[0]); err != nil || engine.AddressKey(addr, ipv6Prefix) != part {
				return fmt.Sprintf("an ip key is one IPv4 address or one IPv6 /%d; see exempt for networks", ipv6Prefix)
			}
		}
	}
	return ""
}

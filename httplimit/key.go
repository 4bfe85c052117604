package httplimit

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/web"
)

// Key finds, in a request, whose bucket it spends from. Operators see the result
// as "source:value", such as "ip:203.0.113.9" or "user:alice". A blank value is missing.
type Key struct {
	find func(*caller) foundKey
	// impersonal keys say nothing of the caller, so a preflight has them too.
	impersonal    bool
	needsIdentity bool
	// wanted names the key's sources, for the client that lacks them.
	wanted string
	err    error
}

// foundKey is a Key's value in one request. Its text is empty if it is missing.
type foundKey struct {
	text string
	// revealed is text with nothing hashed.
	revealed string
	scope    string
	// err refuses a request whose key is ambiguous.
	err error
}

func plainKey(source, value string) foundKey {
	if strings.TrimSpace(value) == "" {
		return foundKey{}
	}
	text := engine.KeyPart(source, value)
	return foundKey{text: text, revealed: text, scope: source}
}

// KeyFunc returns a key whose value comes from fn, and is stored as it is. The
// source, such as "account", is the default scope of a refusal.
func KeyFunc(source string, fn func(*http.Request) string) Key {
	if !web.IsToken(source) || fn == nil {
		return Key{err: errors.New("KeyFunc needs a one-word source and a function")}
	}
	return Key{wanted: source, find: func(c *caller) foundKey { return plainKey(source, fn(c.request)) }}
}

// ClientIP is the client's address, as [Config].Proxies finds it.
func ClientIP() Key {
	return Key{wanted: "a client address", find: func(c *caller) foundKey {
		if !c.address().IsValid() {
			return foundKey{}
		}
		text := engine.AddressKey(c.address(), c.config.Proxies.IPv6Prefix)
		return foundKey{text: text, revealed: text, scope: "ip"}
	}}
}

// Global is one bucket for everybody.
func Global() Key {
	return Key{impersonal: true, find: func(*caller) foundKey {
		return foundKey{text: "global", revealed: "global", scope: "global"}
	}}
}

// Route is the request's Pattern, which http.ServeMux sets. Wrap the handlers,
// not the mux, to use it.
func Route() Key {
	k := KeyFunc("route", func(r *http.Request) string { return r.Pattern })
	k.impersonal, k.wanted = true, "a route"
	return k
}

// Param is a wildcard of the request's pattern, in lower case.
func Param(name string) Key {
	k := KeyFunc("param", func(r *http.Request) string { return engine.FoldParam(r.PathValue(name)) })
	k.wanted = "the path parameter " + name
	return k
}

// User is the User of the request's [Identity].
func User() Key {
	return identityKey("user", "a verified user", func(id *Identity) string { return id.User })
}

// Tenant is the Tenant of the request's [Identity].
func Tenant() Key {
	return identityKey("tenant", "a verified tenant", func(id *Identity) string { return id.Tenant })
}

const apiKeySource = "api_key"

// APIKey is the APIKey of the request's [Identity].
func APIKey() Key {
	return identityKey(apiKeySource, "a valid API key", func(id *Identity) string { return id.APIKey })
}

// Claim is one of the Claims of the request's [Identity].
func Claim(name string) Key {
	return identityKey("claim", "the verified claim "+name, func(id *Identity) string { return id.Claims[name] })
}

func identityKey(source, wanted string, value func(*Identity) string) Key {
	return Key{needsIdentity: true, wanted: wanted, find: func(c *caller) foundKey { return plainKey(source, value(c.who())) }}
}

// Header is a request header. A client can send a new value each time, so pair
// such a rule with one by address. The value may be a secret, so it is hashed.
func Header(name string) Key {
	if !web.IsToken(name) {
		return Key{err: fmt.Errorf("%q is not a header name", name)}
	}
	canonical := http.CanonicalHeaderKey(name)
	return clientKey("header", "the header "+name, func(r *http.Request) []string {
		if canonical == "Host" {
			return []string{strings.ToLower(r.Host)}
		}
		return r.Header[canonical]
	})
}

// Query is a query parameter. What holds for [Header] holds for it.
func Query(name string) Key {
	return clientKey("query", "the query parameter "+name, func(r *http.Request) []string { return r.URL.Query()[name] })
}

// Cookie is the first cookie of that name. What holds for [Header] holds for it.
func Cookie(name string) Key {
	if !web.IsToken(name) {
		return Key{err: fmt.Errorf("%q is not a cookie name", name)}
	}
	return clientKey("cookie", "the cookie "+name, func(r *http.Request) []string {
		if cookie, err := r.Cookie(name); err == nil {
			return []string{cookie.Value}
		}
		return nil
	})
}

func clientKey(source, wanted string, values func(*http.Request) []string) Key {
	return Key{wanted: wanted, find: func(c *caller) foundKey {
		all := values(c.request)
		if len(all) == 0 {
			return foundKey{}
		}
		// The upstream might believe one value while the other was charged.
		if slices.ContainsFunc(all, func(value string) bool { return value != all[0] }) {
			return foundKey{err: fmt.Errorf("%s has more than one value", wanted)}
		}
		value := strings.TrimSpace(all[0])
		found := plainKey(source, value)
		if found.text != "" {
			found.text = engine.HashedKeyPart(source, value)
		}
		return found
	}}
}

// FirstOf is the first of the keys that the request has.
func FirstOf(keys ...Key) Key {
	keys = slices.Clone(keys)
	k := compose(keys, " or ")
	k.find = func(c *caller) foundKey {
		for i := range keys {
			if found := keys[i].find(c); found.text != "" || found.err != nil {
				return found
			}
		}
		return foundKey{}
	}
	return k
}

// AllOf is one bucket for each combination of the keys, all of which the request must have.
func AllOf(keys ...Key) Key {
	keys = slices.Clone(keys)
	k := compose(keys, " and ")
	personal := max(0, slices.IndexFunc(keys, func(k Key) bool { return !k.impersonal }))
	k.find = func(c *caller) (all foundKey) {
		for i := range keys {
			found := keys[i].find(c)
			if found.text == "" {
				return found
			}
			if i == personal {
				all.scope = found.scope
			}
			if i == 0 {
				all.text, all.revealed = found.text, found.revealed
			} else {
				all.text, all.revealed = all.text+engine.KeyJoiner+found.text, all.revealed+engine.KeyJoiner+found.revealed
			}
		}
		return all
	}
	return k
}

func compose(keys []Key, conjunction string) Key {
	composed := Key{impersonal: true}
	var wanted []string
	for _, k := range keys {
		if k.find == nil && k.err == nil {
			k.err = errors.New("a zero Key cannot be combined")
		}
		if !k.impersonal {
			composed.impersonal, wanted = false, append(wanted, k.wanted)
		}
		composed.needsIdentity, composed.err = composed.needsIdentity || k.needsIdentity, errors.Join(composed.err, k.err)
	}
	if composed.wanted = strings.Join(wanted, conjunction); len(keys) == 0 {
		composed.err = errors.New("FirstOf and AllOf need a key")
	} else if composed.impersonal {
		composed.wanted = "a route"
	}
	return composed
}

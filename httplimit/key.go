package httplimit

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/internal/request"
)

// Key finds, in a request, whose bucket it spends from. Operators see the result
// as "source:value", such as "ip:203.0.113.9" or "user:alice". A blank value is missing.
type Key struct {
	key request.Key
	// alternatives are the same key as a file would list it, with no nesting. Compiling those instead would
	// read the first part of AllOf(a, FirstOf(b, c)) twice for one request.
	alternatives request.Alternatives
}

func keyOf(s request.Source) Key { return Key{s.Key(), request.Alternatives{{s}}} }

func sourceKey(kind, name string) Key { return keyOf(request.Source{Kind: kind, Name: name}) }

// KeyFunc returns a key whose value comes from fn, and is stored as it is. The
// source, such as "account", is the default scope of a refusal.
func KeyFunc(source string, fn func(*http.Request) string) Key {
	if !request.IsToken(source) || fn == nil {
		return Key{key: request.Key{Err: errors.New("KeyFunc needs a one-word source and a function")}}
	}
	return keyOf(request.FuncSource(source, func(r request.Request) string { return fn(raw(r)) }))
}

// ClientIP is the client's address, as [Config].Proxies finds it.
func ClientIP() Key { return sourceKey("ip", "") }

// Global is one bucket for everybody.
func Global() Key { return sourceKey("global", "") }

// Route is the request's Pattern, which http.ServeMux sets. Wrap the handlers,
// not the mux, to use it.
func Route() Key { return sourceKey("route", "") }

// Param is a wildcard of the request's pattern, in lower case.
func Param(name string) Key { return sourceKey("param", name) }

// User is the User of the request's [Identity].
func User() Key { return sourceKey("user", "") }

// Tenant is the Tenant of the request's [Identity].
func Tenant() Key { return sourceKey("tenant", "") }

// APIKey is the APIKey of the request's [Identity].
func APIKey() Key { return sourceKey("api_key", "") }

// Claim is one of the Claims of the request's [Identity].
func Claim(name string) Key { return sourceKey("claim", name) }

// Header is a request header. A client can send a new value each time, so pair
// such a rule with one by address. The value may be a secret, so it is hashed.
func Header(name string) Key { return sourceKey("header", name) }

// Query is a query parameter. As with [Header], a client can invent the value, and it is hashed.
func Query(name string) Key { return sourceKey("query", name) }

// Cookie is the first cookie of that name. As with [Header], a client can invent the value, and it is
// hashed.
func Cookie(name string) Key { return sourceKey("cookie", name) }

// JSON is a string, number or boolean in a JSON body, found by an RFC 6901 pointer such as "/email". The
// value is trimmed, normalised and case-folded, and its key starts with "body:". An ambiguous request,
// such as one with two different values for the field, gets 400. As with [Header], a client can invent the
// value, and it is hashed.
func JSON(pointer string) Key { return sourceKey("json", pointer) }

// Form is a field of a URL-encoded or multipart form. It is treated as a [JSON] value is, and one value
// has the same key under both.
func Form(name string) Key { return sourceKey("form", name) }

// FirstOf is the first of the keys that the request has. With two keys of one kind, such as two of [Claim],
// the rule must set [Rule].SharesKeys.
func FirstOf(keys ...Key) Key {
	first := Key{key: request.FirstOf(unwrap(keys)...)}
	for _, k := range keys {
		first.alternatives = append(first.alternatives, k.alternatives...)
	}
	return first
}

// AllOf is one bucket for each combination of the keys, all of which the request must have.
func AllOf(keys ...Key) Key {
	all := Key{request.AllOf(unwrap(keys)...), request.Alternatives{nil}}
	for _, k := range keys {
		all.alternatives = all.alternatives.Times(k.alternatives)
	}
	return all
}

// compile takes a rule's SharesKeys. That has no default, since either would be wrong for some: one
// lets a client spend another's bucket, and the other drops the buckets that are stored.
func (k Key) compile(shares *bool) (request.Key, error) {
	switch apart, ambiguous := k.alternatives.SetApart(); {
	case k.key.IsZero():
		return ClientIP().key, nil
	case !ambiguous || k.key.Err != nil || shares != nil && *shares:
		return k.key, nil
	case shares == nil:
		return k.key, errors.New("its key has two sources of one kind. To give one value the same bucket under both, which keeps every " +
			"stored bucket, set SharesKeys: new(true). To give the later source buckets of its own, as a file does, set SharesKeys: new(false)")
	default:
		return apart.Key(), nil
	}
}

func unwrap(keys []Key) (inner []request.Key) {
	for _, k := range keys {
		inner = append(inner, k.key)
	}
	return inner
}

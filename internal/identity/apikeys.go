package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"iter"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/request"
)

type keyHash = [sha256.Size]byte

// APIKeys are the issued keys, by their SHA-256.
type APIKeys struct {
	Header  string
	Clients map[keyHash]Client
	// ByKey has the clients by keys such as api_key:alice. A client has one entry for each of its API keys.
	ByKey map[string][]Client
	// Lookup, if set, is asked about every other key.
	Lookup *Lookup
	// Without the environment, Incomplete says that some keys are not known, and Unlisted that some clients are not.
	Incomplete, Unlisted bool
}

// Client is the holder of an API key.
type Client struct {
	ID, Plan, Tenant string
	Account          calendar.Account
	// Limits are the client's own, by rule.
	Limits map[string]*core.Policy
}

// Key returns the client's key under a rule that is keyed by api_key.
func (c *Client) Key() string { return request.KeyPart("api_key", c.ID) }

// Customer returns the terms that the client's limits follow.
func (c *Client) Customer() engine.Customer {
	return engine.Customer{Plan: c.Plan, Account: c.Account, Limits: c.Limits}
}

// NewAPIKey returns a key with 128 bits of randomness, which is why a plain
// SHA-256 of it is safe to keep.
func NewAPIKey() string { return "sluice_" + rand.Text() }

// sent yields the API keys of a request. k may be nil.
func (k *APIKeys) sent(r request.Request) iter.Seq[string] {
	return func(yield func(string) bool) {
		if k == nil {
			return
		}
		for _, line := range firstAndLast(r.Header(http.CanonicalHeaderKey(k.Header))) {
			if key, _ := request.CutBearer(line); key != "" && !yield(key) {
				return
			}
		}
	}
}

// find returns the request's API key, and its client if that is listed.
func (k *APIKeys) find(r request.Request) (key string, client Client, issued bool) {
	for key = range k.sent(r) {
		if len(k.Clients) == 0 {
			continue
		}
		// Looking up a hash tells a timing attacker nothing about a key.
		if client, issued = k.Clients[sha256.Sum256([]byte(key))]; issued {
			break
		}
	}
	return key, client, issued
}

// UseLookups has the Identifier ask about the keys that are not listed, if it has a Lookup. It
// shares the answers of previous, which may be nil, if the URL is the same. So a reload loses none.
// The terms of the clients that it finds go to shared.
func (id *Identifier) UseLookups(previous *Identifier, shared *fleet.Clients, logger *slog.Logger) {
	switch {
	case id.apiKeys == nil || id.apiKeys.Lookup == nil:
	case previous != nil && previous.directory != nil && previous.apiKeys.Lookup.URL == id.apiKeys.Lookup.URL:
		id.directory = previous.directory
	default:
		id.directory = newDirectory(shared, logger)
		if id.onFailure != nil {
			id.directory.onFailure = id.onFailure
		}
	}
}

func (id *Identifier) lookUp(r request.Request) (client Client, issued, undecided bool) {
	lookup := id.apiKeys.Lookup
	caller := func() netip.Prefix {
		addr, _ := lookup.Proxies.Client(r)
		return request.ClientNetwork(addr, lookup.Proxies.IPv6Prefix)
	}
	for key := range id.apiKeys.sent(r) {
		found, err := id.directory.find(r.Context(), lookup, key, caller)
		if found != nil {
			return *found, true, false
		}
		undecided = undecided || err != nil
	}
	return Client{}, false, undecided
}

// HolderOf returns the client whose secret some text is, or nil. The error says that there may be such a client.
func (id *Identifier) HolderOf(ctx context.Context, secret string) (*Client, error) {
	// Such text is seldom a key. Its misses must not use up the share of the credentials that come with no address.
	return id.holderOf(ctx, secret, netip.IPv4Unspecified())
}

func (id *Identifier) holderOf(ctx context.Context, secret string, caller netip.Addr) (*Client, error) {
	if client, issued := id.apiKeys.Clients[sha256.Sum256([]byte(secret))]; issued {
		return &client, nil
	} else if id.directory == nil || request.IsHashed(secret) {
		return nil, nil
	}
	lookup := id.apiKeys.Lookup
	return id.directory.find(ctx, lookup, secret, func() netip.Prefix { return request.ClientNetwork(caller, lookup.Proxies.IPv6Prefix) })
}

// Recognise returns the key of the client that has some text as its id or as its secret, or "". A lookup counts
// towards the share of a caller, whose address may be unknown. The error says that there may be such a client.
func (id *Identifier) Recognise(ctx context.Context, text string, caller netip.Addr) (key string, _ error) {
	if id.apiKeys == nil {
		return "", nil
	}
	var unread error
	// A secret that is known need not be sought in the store.
	hash := sha256.Sum256([]byte(text))
	if _, listed := id.apiKeys.Clients[hash]; !listed && (id.directory == nil || !id.directory.knows(hash)) {
		var clients []Client
		if clients, unread = id.Clients(ctx, request.KeyPart("api_key", text)); clients != nil {
			return clients[0].Key(), nil
		}
	}
	holder, err := id.holderOf(ctx, text, caller)
	if holder != nil {
		return holder.Key(), nil
	}
	return "", cmp.Or(unread, err)
}

// Clients returns the client with a key such as api_key:alice, or nil if it is not known. A listed client
// comes once for each of its API keys. Any other comes from the store, so every replica gives the same
// answer. The error says that the store cannot be read, and that this replica never knew the client.
func (id *Identifier) Clients(ctx context.Context, key string) ([]Client, error) {
	if id.apiKeys == nil {
		return nil, nil
	}
	if listed := id.apiKeys.ByKey[key]; listed != nil || id.directory == nil {
		return listed, nil
	}
	return id.directory.clients(ctx, key)
}

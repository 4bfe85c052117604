package identity

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/request"
)

const (
	maxAnswerBytes = 64 << 10
	maxFieldBytes  = 256
)

// Lookup is the team's own service, which knows its API keys.
type Lookup struct {
	URL               string
	Headers           http.Header
	SendKey           bool
	CacheTTL, Timeout time.Duration
	// Proxies find the address that causes a lookup.
	Proxies request.Proxies
	// Doubts returns a warning for each part of an answer that the rules cannot use. Each is logged once.
	Doubts func(Client) []string
}

// A redirect could take the key, or the service's credentials, somewhere else.
var lookupClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxConnsPerHost: maxLookups, MaxIdleConnsPerHost: maxLookups, IdleConnTimeout: 30 * time.Second, ForceAttemptHTTP2: true},
}

// answer is the body of a 200. A date or a limit of the wrong type is only left out.
type answer struct {
	ID           name `json:"id"`
	Plan         name `json:"plan"`
	Tenant       name `json:"tenant"`
	Zone         any  `json:"zone"`
	BillingStart any  `json:"billing_start"`
	Limits       any  `json:"limits"`
}

// name may be written as a number, as many ids are.
type name string

func (n *name) UnmarshalJSON(data []byte) error {
	if data[0] >= '0' && data[0] <= '9' {
		*n = name(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(n))
}

// fetch looks up one key. It returns nil for a key that the service does not know, or has revoked.
// Its error holds no secret.
func (l *Lookup) fetch(key string) (*answer, error) {
	// The lookup may serve other requests than the one that began it.
	ctx, cancel := context.WithTimeout(context.Background(), l.Timeout)
	defer cancel()
	question := map[string]string{"key_sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(key)))}
	if l.SendKey {
		question["key"] = key
	}
	body, _ := json.Marshal(question) // strings always encode
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, l.URL, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	call.Header.Set("Content-Type", "application/json")
	// An empty entry is not sent. It lets net/http ask again if a connection that was idle has just closed.
	call.Header["Idempotency-Key"] = nil
	maps.Copy(call.Header, l.Headers)
	call.Host = cmp.Or(l.Headers.Get("Host"), call.Host)
	reply, err := lookupClient.Do(call)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return nil, quoting.Err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxAnswerBytes))
	switch {
	case reply.StatusCode == http.StatusNotFound, reply.StatusCode == http.StatusForbidden, reply.StatusCode == http.StatusGone:
		return nil, nil
	case reply.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("it answered %d", reply.StatusCode)
	case err != nil:
		return nil, err
	}
	return parseAnswer(text)
}

func parseAnswer(text []byte) (*answer, error) {
	var a answer
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &a)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return nil, fmt.Errorf("the %s in its answer cannot be a %s", wrong.Field, wrong.Value)
	} else if err != nil {
		return nil, errors.New("its answer is not a JSON object of at most 64 KiB")
	}
	unfit := func(field name) bool { return len(field) > maxFieldBytes || !request.IsHeaderValue(string(field)) }
	if strings.TrimSpace(string(a.ID)) == "" || slices.ContainsFunc([]name{a.ID, a.Plan, a.Tenant}, unfit) {
		return nil, errors.New("its answer needs an id. That, the plan and the tenant are each one line of at most 256 bytes")
	}
	return &a, nil
}

// client leaves out what it cannot use, so that a slip in one field does not lock a customer out.
// The terms are the same client, in the form that the store keeps.
func (a *answer) client(parse func([]string) (*core.Policy, error)) (c Client, terms fleet.Terms, doubts []string) {
	text := func(value any) string {
		if value == nil {
			return ""
		}
		return fmt.Sprint(value)
	}
	c = Client{ID: string(a.ID), Plan: string(a.Plan), Tenant: string(a.Tenant), Account: calendar.Account{Start: text(a.BillingStart), Zone: text(a.Zone)}}
	if err := c.Account.Check(); err != nil {
		c.Account, doubts = calendar.Account{}, append(doubts, "its billing dates are ignored: "+err.Error())
	}
	terms = fleet.Terms{ID: c.ID, Plan: c.Plan, Tenant: c.Tenant, BillingStart: c.Account.Start, Zone: c.Account.Zone}
	byRule, isObject := a.Limits.(map[string]any)
	if !isObject && a.Limits != nil {
		doubts = append(doubts, "its limits are ignored, as they are not an object")
	}
	for rule, written := range byRule {
		if written == nil {
			continue
		}
		var override *core.Policy
		limits, err := request.LimitsInJSON(written)
		if err == nil {
			override, err = parse(limits)
		}
		if err != nil {
			doubts = append(doubts, fmt.Sprintf("its limit for the rule %.64q is ignored: %v", rule, err))
			continue
		}
		if c.Limits == nil {
			c.Limits, terms.Limits = map[string]*core.Policy{}, map[string][]string{}
		}
		c.Limits[rule], terms.Limits[rule] = override, limits
	}
	return c, terms, doubts
}

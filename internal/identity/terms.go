package identity

import (
	"context"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
)

// clients returns the client with a key such as api_key:alice, if any replica has looked it up.
func (d *directory) clients(ctx context.Context, key string) ([]Client, error) {
	id, isAPIKey := strings.CutPrefix(key, "api_key:")
	// request.KeyPart quotes an id that could be taken for several parts of a key.
	if strings.HasPrefix(id, `"`) {
		id, _ = strconv.Unquote(id) // no client has a key with broken quotes
	}
	if !isAPIKey || id == "" || len(id) > maxFieldBytes {
		return nil, nil
	}
	terms, err := d.shared.Find(ctx, id)
	if terms == nil {
		return nil, err
	}
	return []Client{d.clientOn(terms)}, nil
}

// clientOn leaves out what this replica cannot use, as its own lookup would. A later release may have stored that.
func (d *directory) clientOn(terms *fleet.Terms) Client {
	c := Client{ID: terms.ID, Plan: terms.Plan, Tenant: terms.Tenant}
	if account := (calendar.Account{Start: terms.BillingStart, Zone: terms.Zone}); account.Check() == nil {
		c.Account = account
	}
	for rule, written := range terms.Limits {
		if override, err := d.parse(written); err == nil {
			if c.Limits == nil {
				c.Limits = map[string]*core.Policy{}
			}
			c.Limits[rule] = override
		}
	}
	return c
}

package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/identity"
)

const maxProviders = 32

// decodeJWT reads one identity provider, or a list of them.
func (d *decoder) decodeJWT(n node) {
	items := []node{n}
	if n.isList() {
		items = n.someItems()
	}
	if len(items) > maxProviders {
		n.failf("there can be at most %d providers", maxProviders)
		return
	}
	var taken, names []string
	hasUnnamed := false
	for _, item := range items {
		cfg, found, sharesUsers := d.decodeProvider(item)
		if len(items) > 1 && (found["issuer"].yaml == nil || isAny(found["issuer"])) {
			item.failf("needs an issuer, by which a token finds its provider")
		} else if found["jwks_url"].yaml != nil || found["jwks_file"].yaml != nil {
			checkParties(item, found)
		}
		if i := slices.IndexFunc(cfg.Issuers, func(issuer string) bool { return slices.Contains(taken, issuer) }); i >= 0 {
			item.failf("an earlier provider has the issuer %q too", cfg.Issuers[i])
		}
		switch named := found["name"].yaml != nil; {
		case sharesUsers:
		case !named && hasUnnamed:
			item.failf("needs a name, such as name: partner, which goes into its keys so that its user 42 is not another provider's. " +
				"If the providers have the same users, write shares_users: true, which keeps their buckets as they are")
		case !named:
			hasUnnamed = true
		case cfg.Name != "" && slices.Contains(names, cfg.Name):
			item.failf("an earlier provider has the name %q too; if they have the same users, write shares_users: true", cfg.Name)
		default:
			names = append(names, cfg.Name)
		}
		taken = append(taken, cfg.Issuers...)
		d.config.Identity.JWT = append(d.config.Identity.JWT, cfg)
	}
}

// checkParties is for a JWKS, whose keys sign the tokens of other applications and tenants too.
func checkParties(n node, found map[string]node) {
	if found["issuer"].yaml == nil {
		n.failf("needs an issuer: write the iss of your tokens, or issuer: any to accept whatever these keys sign")
	}
	if found["audience"].yaml == nil {
		n.failf("needs an audience: write the aud of your tokens, or audience: any to accept those made for other applications too")
	}
}

// isAny reads the word only as it is written, so that no variable can turn a check off.
func isAny(n node) bool { return strings.EqualFold(n.yaml.Value, "any") }

func parties(into *[]string) func(node) {
	return func(n node) {
		for _, item := range n.someItems() {
			if !isAny(item) {
				list(into, text)(item)
			} else if len(n.items()) > 1 {
				item.failf("any cannot be one of several")
			}
		}
	}
}

var providerName = parsed("up to 32 lower-case letters, digits, - and _", func(name string) (string, bool) {
	return name, len(name) <= 32 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
})

func (d *decoder) decodeProvider(n node) (_ *identity.JWT, _ map[string]node, sharesUsers bool) {
	cfg := &identity.JWT{UserClaim: "sub", TenantClaim: "tenant", PlanClaim: "plan"}
	found := n.decode(fields{
		"jwks_url": set(&cfg.JWKSURL, httpURL),
		"jwks_file": func(n node) {
			if f, ok := file(identity.MaxJWKSBytes)(n); ok {
				var err error
				if cfg.Keys, err = identity.ParseKeySet(f.data); n.check(err) && cfg.Keys.IsEmpty() {
					d.config.Doubts = append(d.config.Doubts, Error{n.at, n.path + ": the JWKS has no keys, so no token of this provider is an identity"})
				}
			}
		},
		"secret": func(n node) {
			if secret, ok := text(n); ok {
				cfg.Secret = []byte(secret)
			}
		},
		"name":         set(&cfg.Name, providerName),
		"shares_users": set(&sharesUsers, boolean),
		"issuer":       parties(&cfg.Issuers),
		"audience":     parties(&cfg.Audiences),
		"require_proof": func(n node) {
			required, ok := boolean(n)
			cfg.SkipsProof = ok && !required
		},
		"claims": func(n node) {
			n.decode(fields{
				"user": set(&cfg.UserClaim, text), "tenant": set(&cfg.TenantClaim, text), "plan": set(&cfg.PlanClaim, text),
				"billing_start": set(&cfg.BillingStartClaim, text), "zone": set(&cfg.ZoneClaim, text),
			})
		},
	})
	n.exactlyOne(found, "jwks_url", "jwks_file", "secret")
	return cfg, found, sharesUsers
}

// nameBillingClaims defaults the claim names to billing_start and zone, but only if some limit is from
// billing. Otherwise a token's zone claim may mean something else.
func (d *decoder) nameBillingClaims() {
	if !slices.ContainsFunc(d.config.Rules, (*Rule).ByBilling) {
		return
	}
	for _, jwt := range d.config.Identity.JWT {
		jwt.BillingStartClaim, jwt.ZoneClaim = cmp.Or(jwt.BillingStartClaim, "billing_start"), cmp.Or(jwt.ZoneClaim, "zone")
	}
}

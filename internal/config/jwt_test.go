package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
)

func parseWithJWT(jwt string) (*config.Config, error) {
	const rest = "\nrules: {r: {key: 'claim:org.id', limit: 1/month from billing}}\nroutes: {match: /, rules: r, upstream: 'http://a.test'}"
	return config.Parse("sluice.yaml", []byte("identity: {jwt: "+jwt+"}"+rest), config.Options{})
}

func TestEachJWTProviderGetsTheClaimsThatRulesUse(t *testing.T) {
	cfg, err := parseWithJWT("[{secret: s, issuer: [a, b]}, {secret: t, issuer: c, name: c}]")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, jwt := range cfg.Identity.JWT {
		got = append(got, fmt.Sprint(jwt.Issuers, jwt.KeyClaims, jwt.ZoneClaim))
	}
	if want := "[a b] [org.id]zone, [c] [org.id]zone"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATokenMustFindOneJWTProvider(t *testing.T) {
	for jwt, want := range map[string]string{
		"[{secret: s, issuer: a}, {secret: t}]":                 "needs an issuer",
		"[{secret: s, issuer: a}, {secret: t, issuer: [b, a]}]": `an earlier provider has the issuer "a"`,
		"{secret: s, issuer: []}":                               "needs a value",
		"[]":                                                    "needs a value",
	} {
		if _, err := parseWithJWT(jwt); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", jwt, err, want)
		}
	}
}

func TestAProviderMustSayWhoseTokensAndUsersItHas(t *testing.T) {
	const keys = "jwks_url: 'https://login.test/keys'"
	for jwt, want := range map[string]string{
		"{" + keys + ", audience: shelf}":                                      "issuer: any",
		"{" + keys + ", issuer: a}":                                            "audience: any",
		"{" + keys + ", issuer: a, audience: []}":                              "needs a value",
		"{" + keys + ", issuer: a, audience: [any, b]}":                        "cannot be one of several",
		"{" + keys + ", issuer: ANY, audience: any}":                           "<nil>",
		"[{secret: s, issuer: a}, {secret: t, issuer: any, name: b}]":          "needs an issuer",
		"[{secret: s, issuer: a}, {secret: t, issuer: b}]":                     "needs a name",
		"[{secret: s, issuer: a, name: x}, {secret: t, issuer: b, name: x}]":   `has the name "x" too`,
		"[{secret: s, issuer: a}, {secret: t, issuer: b, name: 'x:y'}]":        "letters, digits",
		"[{secret: s, issuer: a, shares_users: true}, {secret: t, issuer: b}]": "<nil>",
	} {
		if _, err := parseWithJWT(jwt); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", jwt, err, want)
		}
	}
}

package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const jwksReference = "${env:JWKS_URL}"

var (
	// guardNames are what applications and starters call the settings of their own checks.
	guardNames = []string{"security", "jwt", "oauth2", "keycloak", "okta", "satoken"}
	// guardSecret matches a single setting that reveals an authentication check, such as jwt-secret.
	guardSecret = regexp.MustCompile(`^jwt.*(secret|key)$`)
	// Under these, such a name is about something else.
	unguardedSections = []string{"spring", "server", "logging", "management", "springdoc", "eureka", "resilience4j", starterLimiter}
)

func (c *conversion) convertSecurity() {
	if security := c.root.take("spring.security"); security != nil {
		c.unsafef(security.at, "spring.security is not enforced: Sluice does not authenticate, so the upstreams must")
		c.convertJWT(security.get("oauth2.resourceserver.jwt"))
	}
	if limits := c.root.take("spring.cloud.sentinel"); limits != nil && c.boolean(limits.get("enabled"), true) {
		c.unsafef(limits.at, "the limits of spring.cloud.sentinel are not carried over; write rules for them")
	}
	for _, section := range c.root.children {
		if !slices.Contains(unguardedSections, relaxed(section.name)) {
			c.reportGuards(section, "")
		}
	}
}

func (c *conversion) reportGuards(p *property, prefix string) {
	key, name := fmt.Sprintf("%.120s", prefix+p.name), relaxed(p.name)
	if len(p.children) > 0 && slices.Contains(guardNames, name) || guardSecret.MatchString(name) {
		p.handled = true
		c.unsafef(p.at, "%s looks like security settings for Java code: Sluice does not authenticate, so the upstreams must", key)
		return
	}
	for _, child := range p.children {
		c.reportGuards(child, key+".")
	}
}

// convertJWT carries over the settings that identify users. It does not make Sluice refuse requests that
// lack a token.
func (c *conversion) convertJWT(jwt *property) {
	if jwt.isBlank() {
		return
	}
	keys := c.text(jwt.take("jwk-set-uri"))
	if keys == "" {
		keys = jwksReference
		c.warnf(jwt.at, "there is no jwk-set-uri; set JWKS_URL to the jwks_uri in the issuer's /.well-known/openid-configuration")
	} else if strings.Contains(keys, "@") {
		keys = c.secret(keys, "JWKS_URL", jwt.at, " to the whole URL")
	}
	var audiences []string
	for _, leaf := range jwt.take("audiences").leaves() {
		audiences = append(audiences, splitList(c.text(leaf))...)
	}
	issuer := cmp.Or(c.text(jwt.take("issuer-uri")), "any")
	if audiences == nil {
		audiences = []string{"any"}
		c.warnf(jwt.at, "Spring checks no audience here, so a token for another application is an identity too; replace audience: any with your own")
	}
	c.jwt = []field{
		{name: "jwks_url", value: keys, at: jwt.at},
		{name: "issuer", value: issuer, at: jwt.at},
		{name: "audience", value: audiences, at: jwt.at},
		{name: "claims", value: inline{{name: "user", value: c.text(jwt.take("principal-claim-name"))}}, at: jwt.at},
	}
	c.reportUnhandled(jwt, "spring.security.oauth2.resourceserver.jwt.")
}

// requireIdentity adds the identity block that a key needs, if the file gave none.
func (c *conversion) requireIdentity(key []string, at position) {
	for _, source := range sourcesOf(key) {
		kind, _, _ := strings.Cut(source, ":")
		switch {
		case c.jwt == nil && (kind == "user" || kind == "claim" || kind == "tenant"):
			c.jwt = []field{{name: "jwks_url", value: jwksReference}, {name: "issuer", value: "${env:JWT_ISSUER}"}, {name: "audience", value: "${env:JWT_AUDIENCE}"}}
			c.warnf(at, "the key %s comes from a JWT, and the file names no issuer; set JWKS_URL, JWT_ISSUER and JWT_AUDIENCE, or choose another source with --key", kind)
		case c.apiKeys == nil && kind == "api_key":
			c.apiKeys = []field{{name: "file", value: "${env:API_KEYS_FILE}"}}
			c.warnf(at, "the key api_key counts only issued keys; set API_KEYS_FILE to a list of clients, as sluice key new prints them")
		}
	}
}

// sourcesOf returns a key's sources in lower case, without spaces.
func sourcesOf(key []string) []string {
	return strings.Split(strings.ToLower(strings.ReplaceAll(strings.Join(key, "+"), " ", "")), "+")
}

package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
)

func TestAGuessableKeyOnAServerNeedsAKeySecret(t *testing.T) {
	const redis = "store: redis://cache:6379"
	for _, c := range []struct {
		store, key string
		refused    bool
	}{
		{redis, "header:Authorization", true},
		{redis, "header:proxy-authorization", true},
		{redis, "ip + json:/account", true},
		{redis, "form:password", true},
		{redis, "query:email", true},
		{redis, "header:X-Phone", true},
		{"usage: {url: 'postgres://db/usage'}", "json:/email", true},
		{"usage: {}", "json:/email", false},
		{redis, "header:X-API-Key", false},
		{redis, "json:/model", false},
		{redis, "param:email", false},
		{"store: {url: 'redis://cache:6379', key_secret: none}", "json:/email", false},
		{"store: {url: 'redis://cache:6379', key_secret: " + strings.Repeat("s", 32) + "}", "json:/email", false},
	} {
		file := fmt.Sprintf("%s\nrules: {r: {key: %q, limit: 9/month}}\nroutes: {match: '/{email}', rules: r, upstream: 'http://a.test'}", c.store, c.key)
		_, err := config.Parse("sluice.yaml", []byte(file), config.Options{})
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "store.key_secret") {
			t.Errorf("%s under %s gives %v", c.key, c.store, err)
		}
	}
}

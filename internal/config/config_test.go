package config_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/route"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const aRoute = "routes: [{match: /, upstream: 'http://127.0.0.1:9000'}]\n"

func withEnv(pairs ...string) config.Options {
	return config.Options{LookupEnv: func(name string) (string, bool) {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1], true
			}
		}
		return "", false
	}}
}

func parse(t *testing.T, text string, options config.Options) *config.Config {
	t.Helper()
	cfg, err := config.Parse("f.yaml", []byte(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func faults(text string, options config.Options) string {
	_, err := config.Parse("f.yaml", []byte(text), options)
	return fmt.Sprint(err)
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryFaultIsListedWithItsLine(t *testing.T) {
	got := faults(`lisen: :80
rules:
  zero:
    limit:
      period: 1m
      capacity: 0
  backwards:
    limit:
      capacity: 5
      period: -1m
  monthly: {limit: 100/mnth, key: user}
  typo: {limt: 5/s, on_store_error: alow}
routes:
  - match: /
    upstream: http://localhost:8080
    rules: [monthy]
  - {match: /login, upstream: "${env:UP}"}
`, withEnv())
	want := `f.yaml:1: unknown key "lisen"; did you mean "listen"?
f.yaml:6: rules.zero.limit.capacity: want a whole number from 1 to 10^15, not "0"
f.yaml:10: rules.backwards.limit.period: period must be from 1ms to 10 years, not -1m
f.yaml:11: rules.monthly.limit: limit "100/mnth": unknown period "mnth"; write s, min, hour, day, week, month, quarter, year or a duration such as 15m, and then at most greedy, interval or aligned, or in ZONE from START
f.yaml:11: rules.monthly.key: the key source user needs an identity.jwt block
f.yaml:12: rules.typo: unknown key "limt"; did you mean "limit"?
f.yaml:12: rules.typo.on_store_error: unknown value "alow"; did you mean "allow"?
f.yaml:15: routes[0].upstream: this is the gateway's own address, 127.0.0.1:8080, so requests would loop
f.yaml:16: routes[0].rules[0]: no rule is named "monthy"; did you mean "monthly"?
f.yaml:17: routes[1].upstream: the environment variable UP is not set
f.yaml:17: routes[1]: no request can reach this route, as "/" on line 14 matches first; move this one above it`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestFaults(t *testing.T) {
	rule := func(fields string) string { return aRoute + "rules: {r: {" + fields + "}}" }
	route := func(fields string) string {
		return "rules: {r: {limit: 1/s, key: 'param:id'}}\nroutes: {match: /, upstream: 'http://a.test', " + fields + "}"
	}
	for text, want := range map[string]string{
		"":                                    `f.yaml:1: "routes" is required`,
		"- a":                                 "want keys with values",
		"routes:\n\t- a":                      "f.yaml:2: not valid YAML",
		aRoute + "---\nname: b":               "f.yaml:3: a second YAML document",
		aRoute + "name: a\nNAME: b":           `f.yaml:3: "NAME" is already set on line 2`,
		aRoute + "name:":                      "name: needs a value",
		aRoute + "listen: 8080":               "a host and port",
		aRoute + "idle_timeout: 30":           "with its unit",
		aRoute + "name: ${env:}":              "write a variable as",
		aRoute + "trusted_proxies: 10/8":      "a network such as",
		aRoute + "tls: {cert: a, key: b}":     "cannot read a: no such file",
		aRoute + "grants: {secret: short}":    "32 bytes or more",
		aRoute + "store: {url: 'mysql://a'}":  "want memory, file:PATH, or a URL",
		aRoute + "store: {locking: row}":      "applies only to PostgreSQL",
		aRoute + "rules: {a~b: {limit: 1/s}}": "no ~",

		aRoute + "body_memory: 128":                        "a size from 8MiB",
		aRoute + "body_memory: 1MiB":                       "a size from 8MiB",
		aRoute + "body_memory: 99999999999999GiB":          "a size from 8MiB",
		aRoute + "cors: {origins: 'https://a.test/app'}":   "with no path or wildcard",
		aRoute + "cors: {origins: 'https://*.a.test'}":     "with no path or wildcard",
		aRoute + "cors: {origins: a.test}":                 "an origin such as",
		aRoute + "cors: {origins: '*', credentials: true}": "list the origins",
		route("health_check: {path: healthz}"):             "a path such as /healthz",
		route("health_check: {interval: 1s}"):              `"path" is required`,

		aRoute + "store: {url: 'redis://a', topology: sentinel}":                       "master_name",
		aRoute + "store: {url: 'redis://a/3', topology: cluster}":                      "only database 0",
		aRoute + "identity: {jwt: {issuer: a}}":                                        "exactly one of jwks_url, jwks_file, secret",
		aRoute + "identity: {api_keys: {clients: [{id: a}]}}":                          "exactly one of key, key_sha256",
		aRoute + "identity: {api_keys: {clients: [{id: a, key: k}, {id: b, key: k}]}}": `"b" has the same key as "a"`,

		rule("key: ip"):                                         `"limit" is required`,
		rule("limit: 100/2 months"):                             "as in 30d",
		rule("limit: []"):                                       "needs a value",
		rule("limit: [unlimited, 1/s]"):                         "unlimited cannot be listed",
		rule("limit: [1/s, 2/s]"):                               "two limits have the name",
		rule("limit: {capacity: 1, period: 1s, tokens: 0}"):     "limit.tokens: want a whole number",
		rule("limit: {capacity: 1, period: 1s, prorate: true}"): "limit.prorate: prorate needs an aligned refill",
		rule("limit: 1/s, key: hedaer:X"):                       `did you mean "header"?`,
		rule("limit: 1/s, key: header"):                         "needs a name",
		rule("limit: 1/s, key: [header: X]"):                    "no space after its colon",
		rule("limit: 1/s, key: ip +"):                           "unknown key source",
		rule("limit: 1/s, key: api_key"):                        "needs an identity.api_keys block",
		rule("limit: 1/s, cost: 0"):                             "from 1 to 10^15",
		rule("limit: 1/s, cost: {json_array: rows}"):            "JSON pointer",
		rule("limit: 1/s, max_wait: 2m"):                        "from 0s to 1m",
		rule("limit: 1/s, refund_on: 6xx"):                      "a status or a class",
		rule("limit: 1/s, status: 200"):                         "from 400 to 599",
		rule("limit: 1/s, plans: {pro: 2/s}"):                   "needs an identity block",
		rule("limit: 1/s, overrides: {alice: 2/s}"):             "write it as ip:VALUE",
		rule("limit: 1/s, overrides: {'ip:10.0.0.0/33': 2/s}"):  "or a network such as",

		aRoute + "name:\u00a0a":                     "no-break spaces",
		"routes: {match: /bu\u0308cher}":            `"/bu\u0308cher" has a decomposed accent`,
		route("strip_prefix: /bu\u0308cher"):        "has a decomposed accent",
		route("rules: r"):                           `has no such wildcard`,
		route("rules: [r, r]"):                      "listed twice",
		route("rewrite: {from: '(', to: /}"):        "missing closing )",
		route("request_headers: {X-A: \"a\\nb\"}"):  "one line",
		route("response_headers: {connection: a}"):  "not a header that a route can set",
		"routes: {match: /, upstream: 'a.test:80'}": "want a URL such as",
	} {
		if got := faults(text, withEnv()); !strings.Contains(got, want) {
			t.Errorf("%s\ngives: %s\n want: %s", text, got, want)
		}
	}
}

func TestNoFaultShowsASecret(t *testing.T) {
	const secret = "Hunter2-Secret"
	for _, text := range []string{
		"store: 'redis://:SECRET@a:port'", "store: 'redis://u:12/SECRET@a'", "store: 'redis://u:12?SECRET@a'", "store: 'redis://u:1#SECRET@a'",
		"store: 'redis://u:x@y/SECRET@a'", "store: 'redis://u:x@y?SECRET@a'", "store: 'postgres://u:SECRET%zz@a'", "store: 'postgres://u:SECRET@a?sslmode=no'",
		"store: 'postgres://a?password=SECRET&connect_timeout=x'", "store: 'host=a password=SECRET'", "store: 'redis://:SECRET@a?no=1'",
		"grants: {secret: SECRET}", "grants: SECRET", "identity: {jwt: {jwks_url: 'ftp://a?SECRET'}}",
		"identity: {api_keys: {clients: [{id: a, key_sha256: SECRET}]}}", "identity: {api_keys: {clients: [SECRET]}}",
		"rules: {r: {limit: 1/s, overrides: {'header:SECRET': 0/s}}}",
		"identity: {api_keys: {clients: [{id: a, key:SECRET}]}}", "identity: {api_keys: {clients: {SECRET: a}}}", "grants: {secret:SECRET}",
		"listen: ${env:S}", "rules: {r: {limit: '5/${env:S}'}}",
	} {
		got := faults(aRoute+strings.ReplaceAll(text, "SECRET", secret), withEnv("S", secret))
		if !strings.HasPrefix(got, "f.yaml:2: ") || strings.Contains(strings.ToLower(got), strings.ToLower(secret)) {
			t.Errorf("%s gives: %s", text, got)
		}
	}
}

func TestNoFaultShowsTheStartOfALongSecret(t *testing.T) {
	for _, secret := range []string{strings.Repeat("hunter2", 9), "hunter2" + strings.Repeat("é", 50)} {
		for _, text := range []string{"listen: ${env:S}", "listen: host-${env:S}", "rules: {r: {limit: '5/${env:S}'}}"} {
			if got := faults(aRoute+text, withEnv("S", secret)); strings.Contains(got, "hunter2") || !strings.Contains(got, "${env:S}") {
				t.Errorf("%s gives: %s", text, got)
			}
		}
	}
}

func TestVariablesExpandInsideValuesAfterParsing(t *testing.T) {
	text := aRoute + "name: ${env:A}-${env:EMPTY:-b}-${env:UNSET:-}-$${env:A}\nrules: {r: {limit: '${env:N}/s'}}"
	cfg := parse(t, text, withEnv("A", "x: {y} ${env:N}", "EMPTY", "", "N", "7"))
	if got := cfg.Name + " " + cfg.Rules[0].Policy.String(); got != "x: {y} ${env:N}-b--${env:A} 7 per 1s" {
		t.Errorf("got %q", got)
	}
	lenient := withEnv()
	lenient.NoEnv = true
	parse(t, text+"\ngrants: {secret: '${env:G}'}\nstore: {url: '${env:U}', table: t}", lenient)
	if got := faults(text+"\nlisten: nowhere", lenient); !strings.Contains(got, "listen") {
		t.Errorf("without the environment, other faults give: %s", got)
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const clean = `store: {keep: 2d}
rules:
  base: &base
    limit: {capacity: 1_000, period: 1 hour, refill: aligned, first_refill: 2026-01-01T00:30:00+01:00}
    on_store_error: deny
  derived: {<<: *base, key: ip + route, on_store_error: allow}
routes: {match: get /a, upstream: "http://a.test", rules: derived}
`
	describe := func(text string) string {
		cfg := parse(t, text, withEnv())
		r := cfg.Routes[0].Uses[0].Rule
		return fmt.Sprint(r.Key, r.Policy, r.Policy.Limits()[0].FirstRefill.Format(time.RFC3339), r.OnStoreError, r.Keep)
	}
	want := "ip + route 1000 per 1h aligned2025-12-31T23:30:00Zallow 48h0m0s"
	for name, text := range map[string]string{
		"clean": clean, "CRLF and a BOM": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), "capitals": strings.ToUpper(clean),
		"blank lines and markers": "\n---\n" + strings.ReplaceAll(clean, "\n", "  \n\n") + "---\n",
	} {
		if got := describe(text); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestRunawayAliasesAndNestingAreRefused(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for text, want := range map[string]string{
		bomb.String(): "aliases repeat more than 200,000 values", "a: &a [*a]": "more than 32 levels",
		"a: " + strings.Repeat("[", 50) + strings.Repeat("]", 50): "more than 32 levels",
	} {
		if got := faults(text, withEnv()); !strings.Contains(got, want) {
			t.Errorf("%.40s gives: %s", text, got)
		}
	}
}

func TestAFileOfClients(t *testing.T) {
	testserver.Long(t)
	dir := t.TempDir()
	main := write(t, filepath.Join(dir, "sluice.yaml"), aRoute+"identity: {api_keys: {file: clients.yaml}}")
	var clients strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&clients, "- {id: c%d, key_sha256: %X}\n", i, sha256.Sum256(fmt.Append(nil, i)))
	}
	path := write(t, filepath.Join(dir, "clients.yaml"), clients.String())
	cfg, err := config.Load(main, withEnv())
	if err != nil {
		t.Fatal(err)
	}
	if got := cfg.Identity.APIKeys.Clients[sha256.Sum256([]byte("99999"))].ID; got != "c99999" || fmt.Sprint(cfg.Files) != fmt.Sprint([]string{main, path}) {
		t.Errorf("got the client %q from the files %v", got, cfg.Files)
	}
	for text, want := range map[string]string{
		strings.Repeat("- a\n", 100_001):         "clients.yaml:1: there can be at most 100,000 clients",
		"clients:\n  - {id: a, key: k, plna: b}": `clients.yaml:2: clients[0]: unknown key "plna"; did you mean "plan"?`,
	} {
		write(t, path, text)
		if _, err := config.Load(main, withEnv()); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %.200v, want %s", err, want)
		}
	}
}

func TestFlags(t *testing.T) {
	cfg := parse(t, aRoute+"listen: ':80'\nstore: {url: 'redis://a', prefix: p}", config.Options{Listen: ":81", Store: "redis://b"})
	if got := fmt.Sprint(cfg.Listen, cfg.Store.URL, cfg.Store.Prefix); got != ":81redis://bp" {
		t.Errorf("flags over a file give %q", got)
	}
	_, err := config.FromFlags(config.Flags{Upstreams: []string{"a"}, Limits: []string{"0/s"}, Keys: []string{"ipp"}}, config.Options{Store: "x", Listen: "y"})
	var flags []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		flags = append(flags, strings.Fields(line)[0])
	}
	if got := strings.Join(flags, " "); got != "--key: --limit: --listen: --store: --upstream:" {
		t.Errorf("bad flags give:\n%v", err)
	}
}

func TestLease(t *testing.T) {
	rules := parse(t, aRoute+"rules: {hot: {limit: [9/s, 99/min], lease: 100ms}, plain: {limit: 1/s}}", withEnv()).Rules
	if rules[0].Lease != 100*time.Millisecond || rules[1].Lease != 0 {
		t.Errorf("the leases are %s and %s", rules[0].Lease, rules[1].Lease)
	}
	for _, limits := range []string{
		"limit: [9/s, 99/day aligned]", "limit: 9/s, plans: {anonymous: 1/s interval}", "limit: 9/s, overrides: {'ip:192.0.2.1': 1/s interval}",
	} {
		if got := faults(aRoute+"rules: {r: {lease: 1s, "+limits+"}}", withEnv()); !strings.Contains(got, "rules.r.lease: needs greedy limits") {
			t.Errorf("%s gives: %s", limits, got)
		}
	}
}

func TestTheRootPathAlone(t *testing.T) {
	const root, rest = "- match: /{$}\n", "- match: /\n"
	pattern := parse(t, "decisions:\nroutes:\n"+root+rest, withEnv()).Routes[0].Patterns[0]
	for raw, want := range map[string]bool{"/": true, "//": true, "/a/..": true, "/a": false, "/{$}": false} {
		if got := pattern.Match(&route.Request{Path: must(route.ParsePath(raw))}, nil); got != want {
			t.Errorf("%s matches %s: %t", pattern, raw, got)
		}
	}
	if got := faults("decisions:\nroutes:\n"+rest+root, withEnv()); !strings.Contains(got, "no request can reach this route") {
		t.Errorf("below a catch-all it gives: %s", got)
	}
}

func TestSizesAndOriginsAsPeopleTypeThem(t *testing.T) {
	for written, want := range map[string]int64{"64MiB": 64 << 20, "64 mib": 64 << 20, "1GB": 1e9} {
		if got := parse(t, aRoute+"body_memory: "+written, withEnv()).BodyMemory; got != want {
			t.Errorf("%s is %d bytes, want %d", written, got, want)
		}
	}
	cfg := parse(t, aRoute+"cors: {origins: ['HTTPS://A.test:443/', 'http://a.test:443', 'capacitor://localhost']}", withEnv())
	if got, want := strings.Join(cfg.Routes[0].CORS.Origins, " "), "https://a.test http://a.test:443 capacitor://localhost"; got != want {
		t.Errorf("the route's origins are %s, want %s", got, want)
	}
}

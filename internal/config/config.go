// Package config reads the gateway's YAML file, strictly: it lists every fault
// with its file, line and cause, and returns nothing from a file that has one.
package config

import (
	"crypto/tls"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/middleware"
	"github.com/sluice/sluice/internal/prices"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/response"
)

// DefaultListen is the public listener's default address.
const DefaultListen = "127.0.0.1:8080"

// Config is a valid configuration, with its defaults filled in.
type Config struct {
	// Files are the configuration's own file, if it has one, and those that it names.
	Files []string
	// Digest is for SameSettings.
	Digest string
	// Doubts are warnings about values that are valid, but may not mean what their writer intended.
	Doubts []Error

	Name string
	// Listen is empty if the public listener stays closed, as no route has an upstream.
	Listen        string
	Certificate   *tls.Certificate
	IdleTimeout   time.Duration
	ShutdownDelay time.Duration
	DrainTimeout  time.Duration
	Proxies       request.Proxies
	MaxWaiting    int64
	// MaxConnections is 0 to follow the descriptor limit, and MaxConnectionsPerClient is 0 for no bound.
	MaxConnections, MaxConnectionsPerClient int
	// MaxBody is the default of every route.
	MaxBody, BodyMemory int64
	// UsagePath, if set, is where callers can read their own usage.
	UsagePath      string
	PreflightLimit sluice.Policy
	// CORS and UpstreamIdleTimeout are the defaults of every route.
	CORS                response.CORS
	UpstreamIdleTimeout time.Duration
	// FastPath serves plain HTTP/1.1 without net/http's server.
	FastPath bool
	// InProcess is as in the Options.
	InProcess bool

	Admin     Admin
	Decisions Decisions
	Envoy     Envoy
	Log       Log
	Tracing   Tracing

	Store stores.Config
	// DefaultFile is the path of the ServedStore, if the file names none.
	DefaultFile string
	// AllowEviction is the store's. Unlike the rest of that block, a reload can change it.
	AllowEviction bool

	Usage Usage
	// HasWebhook is set even if its secret is left unread.
	HasWebhook bool

	Identity identity.Config
	// LimitsAt has the place of each listed client's own limits, by its id.
	LimitsAt map[string]Position
	Grants   *engine.Signer
	// Rules are the file's own, and then one for each of Envoy's rate_limit nodes.
	Rules  []*Rule
	Routes []*Route
}

// Options adjust how a configuration is read.
type Options struct {
	// Listen, Admin and Store are flags, which override the file's listen, admin.listen and store.url.
	Listen, Admin, Store string
	// NoEnv skips the values whose variables are unset, for checking a file where
	// its secrets are absent. The result may then be incomplete.
	NoEnv bool
	// InProcess is for a service that applies the rules itself. It ignores what the file
	// says of listeners, logs and upstreams, so their files and variables need not exist.
	InProcess bool
	// LookupEnv defaults to os.LookupEnv.
	LookupEnv func(string) (string, bool)
	// BeforeRead, if set, is told of each file, even if the configuration proves bad.
	BeforeRead func(path string)

	// noPEM leaves certificates and their keys unread.
	noPEM bool
}

// decoder is the state of one reading.
type decoder struct {
	options Options
	config  *Config
	errors  Errors
	// flags names the flag behind each value that is not from a file.
	flags map[*yaml.Node]string
	// keep is the store's, which is the default of every rule.
	keep time.Duration
	// listeners are those beside the public one.
	listeners []listener
	// hasDecisions says that the file is for a decision service too.
	hasDecisions bool
	// hasEnvoy says that it is for Envoy's rate-limit service too.
	hasEnvoy bool
	// choseKeySecret says that the file has one, or declines to.
	choseKeySecret bool
	// afterRules are the steps that need the rules, whatever the file's order.
	afterRules []func()
	overrides  map[string]*core.Policy
	// prices is nil without a prices block.
	prices *prices.List
	// settings has each value that has been read, by its path. gatewayKeys are those that InProcess ignores.
	settings    map[string]string
	gatewayKeys map[string]bool
}

func newDecoder(options Options) *decoder {
	if options.LookupEnv == nil {
		options.LookupEnv = os.LookupEnv
	}
	return &decoder{options: options, flags: map[*yaml.Node]string{}, overrides: map[string]*core.Policy{}, config: &Config{
		LimitsAt: map[string]Position{}, Name: "sluice", Listen: DefaultListen, FastPath: true, IdleTimeout: 120 * time.Second, DrainTimeout: 30 * time.Second,
		Proxies: request.DefaultProxies(), MaxWaiting: engine.DefaultMaxWaiting,
		MaxBody: request.DefaultMaxBody, BodyMemory: request.DefaultBodyMemory,
		PreflightLimit: middleware.DefaultPreflightLimit, UpstreamIdleTimeout: defaultUpstreamIdleTimeout,
	}, settings: map[string]string{}, gatewayKeys: map[string]bool{"admin": true, "envoy": true}}
}

func (d *decoder) fail(at Position, cause string) { d.errors = append(d.errors, Error{at, cause}) }

// gatewayOnly ignores some fields if the file is read InProcess.
func (d *decoder) gatewayOnly(known fields, names ...string) fields {
	for _, name := range names {
		if d.gatewayKeys[name] = true; d.options.InProcess {
			known[name] = nil
		}
	}
	return known
}

// gatewayKeys are the top-level keys that only a gateway acts on, beside admin.
var gatewayKeys = []string{
	"listen", "tls", "idle_timeout", "shutdown_delay", "drain_timeout", "max_connections", "max_connections_per_client",
	"upstream_idle_timeout", "fast_path", "log", "decisions", "tracing",
}

// Load reads a file. Its error is an Errors.
func Load(path string, options Options) (*Config, error) {
	data, err := options.readFile(path, maxFileBytes)
	if err != nil {
		return nil, Errors{{Position{File: path}, err.Error()}}
	}
	cfg, err := Parse(path, data, options)
	if err == nil {
		cfg.Files = append([]string{path}, cfg.Files...)
	}
	return cfg, err
}

// Parse reads a file's contents. Its error is an Errors.
func Parse(path string, data []byte, options Options) (*Config, error) {
	d := newDecoder(options)
	root, ok := d.document(path, data)
	if !ok {
		return nil, d.errors
	}
	return d.decode(root)
}

func (d *decoder) topFields() fields {
	cfg := d.config
	return fields{
		"name":                       set(&cfg.Name, oneLine),
		"listen":                     set(&cfg.Listen, hostPort),
		"tls":                        func(n node) { cfg.Certificate = keyPair(n, fields{}) },
		"idle_timeout":               set(&cfg.IdleTimeout, duration(time.Millisecond, durations.Day)),
		"fast_path":                  set(&cfg.FastPath, boolean),
		"shutdown_delay":             set(&cfg.ShutdownDelay, duration(0, durations.Day)),
		"drain_timeout":              set(&cfg.DrainTimeout, duration(0, durations.Day)),
		"trusted_proxies":            list(&cfg.Proxies.Trusted, network),
		"client_ip_header":           set(&cfg.Proxies.Header, headerName),
		"ipv6_prefix":                set(&cfg.Proxies.IPv6Prefix, integer(1, 128)),
		"max_waiting":                set(&cfg.MaxWaiting, integer[int64](1, 1_000_000)),
		"max_connections":            set(&cfg.MaxConnections, integer(1, 10_000_000)),
		"max_connections_per_client": set(&cfg.MaxConnectionsPerClient, integer(0, 10_000_000)),
		"body_memory":                set(&cfg.BodyMemory, bodyMemory),
		"preflight_limit":            set(&cfg.PreflightLimit, preflightLimit),
		"upstream_idle_timeout":      set(&cfg.UpstreamIdleTimeout, upstreamIdleTimeout),
		"cors":                       set(&cfg.CORS, cors),
		"usage_path":                 set(&cfg.UsagePath, usagePath),
		"identity":                   d.decodeIdentity,
		"prices":                     d.decodePrices,
		"grants":                     d.decodeGrants,
		"log":                        d.decodeLog,
		"decisions":                  d.decodeDecisions,
		"tracing":                    d.decodeTracing,
		// These depend on the above and on each other, whatever the file's order.
		"admin": nil, "store": nil, "max_body": nil, "rules": nil, "default_rules": nil, "routes": nil, "envoy": nil, "usage": nil,
	}
}

func (d *decoder) decode(root node) (*Config, error) {
	cfg := d.config
	found := root.decode(d.gatewayOnly(d.topFields(), gatewayKeys...), requiredKeys(root)...)
	_, d.hasDecisions = found["decisions"]
	_, d.hasEnvoy = found["envoy"]
	cfg.InProcess = d.options.InProcess
	if maxBody, ok := found["max_body"]; ok {
		set(&cfg.MaxBody, d.maxBody)(maxBody)
	}
	cfg.Proxies.Header = http.CanonicalHeaderKey(cfg.Proxies.Header)
	optional := func(name string) node {
		if n, ok := found[name]; ok {
			return n
		}
		return root.child(&yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag}, name)
	}

	if d.options.Listen != "" {
		set(&cfg.Listen, hostPort)(root.child(d.flag("--listen", d.options.Listen), ""))
	}
	d.decodeAdmin(optional("admin"), found["admin"].yaml != nil && !d.options.InProcess)
	d.decodeStore(optional("store"))
	d.decodeRules(optional("rules"))
	d.nameBillingClaims()
	for _, step := range d.afterRules {
		step()
	}
	if usage, set := found["usage_path"]; set && cfg.Identity.APIKeys == nil && cfg.Identity.JWT == nil {
		usage.failf("needs an identity block, to know whose usage to show")
	}
	var windows []*Rule
	if d.hasEnvoy && !d.options.InProcess {
		windows = d.decodeEnvoy(found["envoy"])
	}
	defaults := d.decodeUses(optional("default_rules"))
	if routes, ok := found["routes"]; ok {
		d.decodeRoutes(routes, defaults)
	}
	// They come last, so that no route can name one.
	cfg.Rules = append(cfg.Rules, windows...)
	d.settleListeners()
	d.checkStoredNames()
	d.markQuotas()
	cfg.DefaultFile = d.defaultFile(root.at.File)
	if usage, ok := found["usage"]; ok {
		d.decodeUsage(usage)
	}
	d.checkKeySecret()
	d.checkThresholds()
	if len(d.errors) > 0 {
		return nil, d.errors.sorted()
	}
	cfg.Digest = d.digest()
	return cfg, nil
}

// Rule returns the rule of a name, or nil.
func (c *Config) Rule(name string) *Rule {
	if i := slices.IndexFunc(c.Rules, func(r *Rule) bool { return r.Name == name }); i >= 0 {
		return c.Rules[i]
	}
	return nil
}

// RoutesByRule returns the names of the routes that have each rule.
func (c *Config) RoutesByRule() map[*Rule][]string {
	routes := map[*Rule][]string{}
	for _, route := range c.Routes {
		for _, use := range route.Uses {
			routes[use.Rule] = append(routes[use.Rule], route.Name)
		}
	}
	for _, use := range c.Envoy.Uses {
		routes[use.Rule] = append(routes[use.Rule], EnvoyRoute)
	}
	return routes
}

// StoredRule returns the rule whose records have a name, or nil.
func (c *Config) StoredRule(name string) *Rule {
	if i := slices.IndexFunc(c.Rules, func(r *Rule) bool { return r.StoredName() == name }); i >= 0 {
		return c.Rules[i]
	}
	return nil
}

var usagePath = parsed("a plain path such as /usage", func(written string) (string, bool) {
	return written, written[0] == '/' && path.Clean(written) == written && !strings.ContainsAny(written, "?#%*{} ")
})

func preflightLimit(n node) (sluice.Policy, bool) {
	p, ok := policy(n)
	if core.Policy(p).InFlight() || core.Policy(p).IsMoney() {
		n.failf("must be a rate, and not an in-flight limit or dollars")
	}
	return p, ok
}

// requiredKeys lets a decision service do without routes, since its JSON API needs only rules.
// Envoy's service needs neither.
func requiredKeys(root node) []string {
	if root.has("envoy") {
		return nil
	}
	if root.has("decisions") && !root.has("routes") {
		return []string{"rules"}
	}
	return []string{"routes"}
}

func (d *decoder) decodeGrants(n node) {
	n.decode(fields{"secret": func(n node) {
		if secret, ok := text(n); ok {
			var err error
			d.config.Grants, err = engine.NewSigner([]byte(secret))
			n.check(err)
		}
	}}, "secret")
}

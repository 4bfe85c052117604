package importer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/sluice/sluice/internal/command/importer"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// oneRoute is a file whose route has more keys, from line 4 on.
func oneRoute(lines ...string) string {
	return "spring.cloud.gateway.routes:\n- id: r\n  uri: http://backend\n  " + strings.Join(lines, "\n  ") + "\n"
}

func limiter(args string) string {
	return oneRoute("filters: [{name: RequestRateLimiter, args: {" + args + "}}]")
}

func withURI(uri string) string { return strings.Replace(oneRoute(), "http://backend", uri, 1) }

// failure returns the error of an import, without the file's directory.
func failure(t *testing.T, name, file, flags string) string {
	t.Helper()
	path := save(t, name, file)
	result, err := importer.Spring(path, options(flags))
	if err == nil {
		t.Fatalf("imported:\n%.2000s", result.Config)
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("the error has a secret: %v", err)
	}
	return strings.ReplaceAll(err.Error(), filepath.Dir(path)+"/", "")
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.2000s", part, text)
		}
	}
}

func TestWhatLetsMoreThroughNeedsForce(t *testing.T) {
	const another = "- {id: rest, uri: 'http://rest'}\n"
	for why, file := range map[string]string{
		":1: spring.security is not enforced: Sluice does not authenticate": "spring.security.user.password: hunter2\n" + oneRoute(),
		":2: spring.security is not enforced":                               "\nspring.security.oauth2.resourceserver.jwt.issuer-uri: https://login.example\n" + oneRoute(),
		":1: app.jwt looks like security settings":                          "app.jwt.secret: hunter2\n" + oneRoute(),
		":1: shop.auth.jwt looks like security settings":                    "shop.auth.jwt.secret: hunter2\n" + oneRoute(),
		":1: app.jwtSecret looks like security settings":                    "app.jwtSecret: hunter2\n" + oneRoute(),
		":4: route r: the filter CheckRole is Java code":                    oneRoute("filters: StripPrefix=1, CheckRole=admin"),
		":1: server.ssl is not carried over":                                "server.ssl.key-store-password: hunter2\n" + oneRoute(),
		":1: the limits of bucket4j.methods":                                "bucket4j.methods: [{name: default}]\n" + oneRoute(),
		":1: this document is for a cloud platform":                         "spring.config.activate.on-cloud-platform: kubernetes\n---\n" + oneRoute(),
		":4: route r: Sluice has no predicate RemoteAddr":                   oneRoute("predicates: [RemoteAddr=10.0.0.0/8]"),
		":4: route r: Sluice has no predicate OfficeHours":                  oneRoute("predicates: [{name: OfficeHours}]"),
		":4: route r: a request had to match both Path":                     oneRoute("predicates: [Path=/a/**, Path=/a/b]"),
		"/*.html becomes /* and matches more":                               oneRoute("predicates: [Path=/*.html]"),
		"/a/**/b becomes /a/** and matches more":                            oneRoute("predicates: [Path=/a/**/b]"),
		"no pattern for the host api.**":                                    oneRoute("predicates: [Host=api.**]"),
		"Path has a Java expression":                                        oneRoute(`predicates: ["Path=#{@paths}"]`),
		":4: route r: predicate is not a key of a route":                    oneRoute("predicate: [Path=/a]"),
		":4: route r: the filter Authentication is Java code":               oneRoute("filters: [Authentication=hunter2]"),
		":1: the filter CheckToken is Java code":                            "spring.cloud.gateway.default-filters: [CheckToken]\n" + oneRoute(),
		"without it bodies of any size pass":                                oneRoute("filters: [RequestSize=1MB]"),
		"no lookaround":                                                     oneRoute(`filters: ["RewritePath=/(?!admin)(.*), /$1"]`),
		"a path with no query":                                              oneRoute(`filters: ["RewritePath=/(.*), /find?q=$1"]`),
		"{sub} is not a variable of each":                                   oneRoute(`filters: ["SetPath=/{sub}"]`),
		"its variables are gone":                                            oneRoute(`predicates: ["Path=/{a}/**"]`, `filters: [StripPrefix=1, "PrefixPath=/{a}"]`),
		"the limiter byPlan is Java code":                                   limiter(`rate-limiter: "#{@byPlan}", redis-rate-limiter.replenishRate: 1`),
		"the numbers of this RequestRateLimiter are in Java code":           oneRoute("filters: [RequestRateLimiter]"),
		`:3: route r: left out, as Spring itself answered`:                  withURI("forward:/local") + another,
		":3: route r: left out, as its uri is the gateway itself":           withURI("http://localhost:${server.port}") + another + "server.port: 9000",
	} {
		t.Run(why, func(t *testing.T) {
			contains(t, failure(t, "application.yml", file, ""), why, "add --force")
			result := imported(t, save(t, "application.yml", file), "--force")
			contains(t, warningsOf(result), "UNSAFE: ")
			contains(t, strings.ReplaceAll(warningsOf(result), "UNSAFE: ", ""), why)
			contains(t, result.Config, "UNSAFE:")
		})
	}
}

func TestErrors(t *testing.T) {
	const bucket = "bucket4j-rate-limiter.capacity: 1, bucket4j-rate-limiter.refillPeriod: 1s, "
	for want, file := range map[string]string{
		"application.yml: there are no routes":          "server.port: 80\n",
		"this is a Web MVC gateway":                     "spring.cloud.gateway.server.webmvc.routes: [{id: a}]\n",
		":1: want YAML keys":                            "spring.redis.password=hunter2\n",
		":1: not valid YAML: unknown anchor referenced": "password: *hunter2\n",
		"target/classes":                                "name: @project.name@\n",
		`:4: "uri" is already set on line 3`:            oneRoute("uri: http://other"),
		":1: routes must be a list":                     "spring.cloud.gateway.routes: {id: a}\n",
		":1: route a: uri is required":                  "spring.cloud.gateway.routes: [{id: a}]\n",
		":3: route r: uri must be a URL":                withURI("ftp://me:hunter2@backend"),
		":3: route r: service discovery cannot be read; add --upstream orders=http://HOST:PORT": withURI("lb://orders"),
		":4: route r: the bean byIp is Java code; add --key byIp=SOURCE":                        limiter(bucket + `key-resolver: "#{@byIp}"`),
		":4: route r: key-resolver must name a bean":                                            limiter(bucket + "key-resolver: byIp"),
		"status-code must be a status from 400 to 599":                                          limiter(bucket + "status-code: OK"),
		"deny-empty-key must be true or false":                                                  limiter(bucket + "deny-empty-key: maybe"),
		"refillStyle must be GREEDY":                                                            limiter(bucket + "bucket4j-rate-limiter.refillStyle: often"),
		"there are numbers for both limiters":                                                   limiter(bucket + "redis-rate-limiter.replenishRate: 1"),
		"bucket4j-rate-limiter.refillPeriod is required":                                        limiter("bucket4j-rate-limiter.capacity: 1"),
		"replenishRate must be a whole number from 1":                                           limiter("redis-rate-limiter.replenishRate: 0"),
		":4: Sluice would refuse the result: rules.r.limit":                                     limiter("bucket4j-rate-limiter: {capacity: 1, refillPeriod: 9999d}"),
		":4: route r: each of filters must be Name=value":                                       oneRoute("filters: [AddRequestHeader Authorization hunter2]"),
		"AddRequestHeader needs a header's name":                                                oneRoute(`filters: ["AddRequestHeader=Authorization: hunter2"]`),
		":4: route r: parts belongs under args":                                                 oneRoute("filters: [{name: StripPrefix, parts: 2}]"),
		"StripPrefix's parts must be a whole number":                                            oneRoute("filters: [StripPrefix=/api]"),
		"RewritePath needs its replacement":                                                     oneRoute("filters: [RewritePath=/api]"),
		"the value of X-A must be one line":                                                     oneRoute(`filters: ["AddRequestHeader=X-A, a\r\nX-B: b"]`),
		":4: route r: this value is needed now, and PREFIX has no default":                      oneRoute(`predicates: ["Path=${PREFIX}/**"]`),
		":1: want a profile, or an expression":                                                  "spring.config.activate.on-profile: (a | b\n---\n" + oneRoute(),
		":1: the environment chooses the active profiles; name them with --profile":             "spring.profiles.active: ${STAGE}\n" + oneRoute(),
		":1: no route can be carried over":                                                      oneRoute("enabled: false"),
	} {
		t.Run(want, func(t *testing.T) { contains(t, failure(t, "application.yml", file, "--force"), want) })
	}
}

func TestAllErrorsComeAtOnce(t *testing.T) {
	got := failure(t, "application.properties", `server.port=eighty
spring.cloud.gateway.routes[0].uri=lb://orders
spring.cloud.gateway.routes[0].filters[0]=Audit
spring.cloud.gateway.routes[0].predicates[999999999999999999999]=Path=/a
`, "")
	want := `application.properties:1: port must be a port from 0 to 65535
application.properties:2: route route-1: service discovery cannot be read; add --upstream orders=http://HOST:PORT
application.properties:3: route route-1: the filter Audit is Java code; without it, whatever it refused gets through
application.properties:4: route route-1: predicates[0] is missing; Spring numbers a list from 0, with no gaps
application.properties: the result would let more through than Spring did; to accept that, add --force
application.properties: fill in the words in capitals, and run: sluice import spring application.properties --upstream orders=http://HOST:PORT --force`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestQuotesInPropertiesAreNamedAsTheCause(t *testing.T) {
	path, flags := fixture("properties")
	for _, value := range []string{"false", "#{@ipKeyResolver}", "20"} {
		file := strings.Replace(string(must(os.ReadFile(path))), "="+value+"\n", `="`+value+"\"\n", 1)
		contains(t, failure(t, "application.properties", file, flags), "its quotes are part of the value")
	}
}

func TestFlagsAreChecked(t *testing.T) {
	file := limiter(`key-resolver: "#{@byIp}", redis-rate-limiter.replenishRate: 1`)
	contains(t, failure(t, "application.yml", file, "--key ip"), "--key: want BEAN=SOURCE")
	contains(t, failure(t, "application.yml", file, "--key byIp=ipp"), "--key: Sluice would refuse", `did you mean "ip"?`)
	contains(t, failure(t, "application.yml", withURI("lb://a"), "--upstream a=http://me:hunter2@a"), "--upstream: Sluice would refuse")

	result := imported(t, save(t, "application.yml", file), "--key byIp=api_key --key other=ip --profile prdo")
	contains(t, warningsOf(result), "--key: no route uses other", "--profile: no document or file is for the profile prdo", "set API_KEYS_FILE")
}

func TestSettings(t *testing.T) {
	const numbers = "redis-rate-limiter: {replenishRate: 1, burstCapacity: 1}"
	current := strings.Replace(limiter(numbers), "gateway.routes", "gateway.server.webflux.routes", 1)
	for _, test := range []struct{ file, config, warning string }{
		{"spring.redis: {ssl: true, username: a b, password: '${PW:}'}\n" + oneRoute(), "url: rediss://a%20b:${env:PW:-}@localhost:6379\n", ""},
		{"spring.redis.url: redis://hunter2@cache\n" + oneRoute(), "url: redis://:${env:REDIS_PASSWORD}@cache\n", "set REDIS_PASSWORD"},
		{"spring.redis.url: ${CACHE:redis://:hunter2@cache}\n" + oneRoute(), `url: "${env:CACHE}"`, "set CACHE to the whole URL"},
		{"spring.redis.cluster.nodes: [a:1, b:2]\n" + oneRoute(), "url: redis://a:1\n  topology: cluster\n  addrs: b:2\n", ""},
		{"spring.redis.timeout: 2s\n" + oneRoute(), "url: redis://localhost:6379\n", "Sluice waits 250ms"},
		{limiter(numbers), "url: redis://localhost:6379\n", "no Redis address"},
		{"server: {address: '::1', ssl.enabled: false, compression.enabled: true}\n" + oneRoute(), `listen: "[::1]:8080"`, "server.compression is not carried over"},
		{withURI("wss://me:hunter2@chat/x?k=hunter2"), "upstream: https://chat\n", "only the uri's scheme"},
		{withURI("http://me:hunter2@${HOST}:81?k=hunter2"), "upstream: http://${env:HOST}:81\n", "only the uri's scheme"},
		{oneRoute("predicates: Path=/a/**,Method=GET"), "match: GET /a/**\n", ""},
		{oneRoute("predicates: [{name: Path, args: {matchTrailingSlash: false, patterns: /a}}]"), "match: /a\n", "matchTrailingSlash is not carried over"},
		{"resilience4j.retry.instances.keycloak.max-attempts: 3\n" + oneRoute(), "left out: resilience4j.", ""},
		{withURI("${CHAT:http://chat/x}"), `upstream: "${env:CHAT:-http://chat}"`, "if CHAT is set"},
		{"spring.webflux.base-path: /base/\n" + oneRoute("predicates: [Path=/a]"), "match: /base/a\n", "the base path"},
		{oneRoute(`predicates: ["Path=/, a, /b/, false"]`), "/{$}", "the path a is left out"},
		{oneRoute("metadata.response-timeout: -1"), "timeout: 1d\n", "a timeout cannot be off"},
		{oneRoute(`filters: ["AddResponseHeader=X-A, a, b"]`), "X-A: a\n", "a comma ends a value"},
		{oneRoute(`filters: ["AddResponseHeader=X-A, a, false"]`), "X-A: a\n", "replaces any that is there"},
		{oneRoute(`filters: ["SetRequestHostHeader=inner"]`), "Host: inner\n", ""},
		{oneRoute(`filters: ['RewritePath=/a/(?<b>.*), /\${b}']`), `to: "/${b}"`, ""},
		{oneRoute(`filters: ["AddRequestHeader=Cookie, a=hunter2", "AddRequestHeader=Cookie, b=hunter2"]`), `["${env:HEADER_COOKIE}", "${env:HEADER_COOKIE_2}"]`, "set HEADER_COOKIE_2"},
		{"base: &base {uri: 'http://merged', id: base}\nspring.cloud.gateway.routes: [{<<: *base, id: own}]", "name: own\n    match: /**\n    upstream: http://merged\n", ""},
		{oneRoute("predicates: [Path=/a]") + "- {id: R, uri: 'http://b'}", "name: R-2\n", ""},
		{limiter(numbers + ", throw-on-limit: true"), "rules: [r]", "RequestRateLimiter's throw-on-limit is not carried over"},
		{limiter("redis-rate-limiter.replenishRate: 1"), "{capacity: 1, period: 1s}", "with no burstCapacity"},
		{current + "spring.cloud.gateway.server.webflux.filter.request-rate-limiter.deny-empty-key: false", "on_missing_key: skip\n", ""},
		{current + "spring.cloud.gateway.server.webflux.redis-rate-limiter.include-headers: false", "headers: []\n", ""},
		{current + "spring.cloud.gateway.default-filters: [PreserveHostHeader]", "preserve_host: true\n", "though Gateway 5 reads it only under"},
		{current + withURI("http://older"), "upstream: http://backend\n", "spring.cloud.gateway.routes is ignored"},
		{current + "spring.cloud.gateway.server.webflux.x-forwarded.enabled: false", "", "spring.cloud.gateway.server.webflux.x-forwarded is not carried over"},
	} {
		result := imported(t, save(t, "application.yml", test.file), "")
		contains(t, result.Config, test.config)
		contains(t, warningsOf(result), test.warning)
		if strings.Contains(result.Config+warningsOf(result), secret) {
			t.Errorf("a secret is in:\n%s", result.Config)
		}
	}
}

func TestProfiles(t *testing.T) {
	path, _ := fixture("profiles")
	contains(t, imported(t, path, "").Config, "X-Stage: dev", "name: local-b")

	for expression, applies := range map[string]bool{
		"a": true, "c": false, "!c": true, "a & b": true, "a & !b": false, "c | b": true, "c, a": true, "!(c | a)": false, "default": false,
	} {
		file := oneRoute() + "---\nserver.port: 1\nspring.config.activate.on-profile: '" + expression + "'"
		if got := strings.Contains(imported(t, save(t, "application.yml", file), "--profile a --profile b").Config, `listen: ":1"`); got != applies {
			t.Errorf("%s applies = %v", expression, got)
		}
	}
}

func TestTextCannotBreakOut(t *testing.T) {
	for _, text := range []string{"a\nlisten: :1", "a\rlisten: :1", "\x1b[2J", "a\u2028listen: :1", "a\u0085b", "\u202Eb", `"}, x: [`, `it's \ #`, "a: b", "null", "*a", "- a", "a #b"} {
		file := fmt.Sprintf("spring.cloud.gateway:\n  ? %q\n  : x\n  routes: [{id: %[1]q, uri: 'http://backend', filters: [Retry]}]", text)
		result := imported(t, save(t, text+".yml", file), "")
		if all := result.Config + warningsOf(result); strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q: a control character is in %q", text, all)
		}
		cfg := must(config.Parse("sluice.yaml", []byte(result.Config), config.Options{}))
		printable := !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
		if cfg.Listen != ":8080" || len(cfg.Routes) != 1 || printable && cfg.Routes[0].Name != text {
			t.Errorf("%q changed the result:\n%s", text, result.Config)
		}
	}
}

func TestInputIsBounded(t *testing.T) {
	testserver.Long(t)
	doubling := func(first, format string) (file string) {
		lines := []string{"a0: " + first}
		for i := range 30 {
			lines = append(lines, fmt.Sprintf(format, i+1, i))
		}
		return strings.Join(lines, "\n") + "\n"
	}
	many := func(name, value string) string {
		return fmt.Sprintf("%q", name+"="+strings.Join(slices.Repeat([]string{value}, 30), ","))
	}
	for _, test := range []struct{ want, name, file string }{
		{"the file is over 2 MiB", "a.yml", strings.Repeat("#", 2<<20+1)},
		{"keys nest too deeply", "a.yml", "a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100)},
		{"keys nest too deeply", "a.properties", strings.Repeat("a.", 100) + "=1"},
		{"aliases repeat", "a.yml", doubling("&a0 x", "a%d: &a%[1]d [*a%d, *a%[2]d]")},
		{"<< must merge keys", "a.yml", "a: &a {<<: *a}"},
		{"in a circle", "a.yml", "a: ${b}\nb: ${a}\n" + withURI("${a}")},
		{"the value is over 8 KiB", "a.yml", doubling("x", "a%d: ${a%d}${a%[2]d}") + withURI("${a30}")},
		{"expands to too much", "a.yml", doubling("''", "a%d: ${a%d}${a%[2]d}") + withURI("${a30}")},
		{"more than 10000 patterns", "a.yml", oneRoute("predicates: [" + many("Path", "/a") + ", " + many("Host", "h") + ", " + many("Method", "GET") + "]")},
		{"routes can have at most 2000 items", "a.yml", oneRoute() + strings.Repeat("- uri: http://a\n", 2000)},
		{"at most 100 documents", "a.yml", strings.Repeat("---\n", 101)},
		{"at most 100 documents", "a.properties", strings.Repeat("#---\n", 100)},
		{"there are too many", "a.properties", strings.Repeat(strings.Repeat("a.", 40)+"=\n", 5001)},
		{"at most 100 profiles", "a.yml", doubling("x", "spring.profiles.group.p%[2]d: p%[1]d, a%[1]d, b%[1]d, c%[1]d") + "spring.profiles.active: p0"},
		{"at most 64 items", "a.yml", oneRoute("filters: " + strings.Repeat("Retry, ", 65))},
		{"at most 64 items", "a.yml", oneRoute("filters: [" + strings.Repeat("Retry, ", 65) + "]")},
	} {
		t.Run(test.want, func(t *testing.T) {
			t.Parallel()
			contains(t, failure(t, test.name, test.file, ""), test.want)
		})
	}
}

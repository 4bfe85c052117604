package compat

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const aSecret = "a-secret-of-thirty-two-bytes-or-more"

// rewrite stops the gateway, and replaces some text in the file.
func (s *site) rewrite(text, with string) {
	s.t.Helper()
	if s.Stop(syscall.SIGTERM); !strings.Contains(s.file, text) {
		s.t.Fatalf("the file lacks %q", text)
	}
	s.file = strings.Replace(s.file, text, with, 1)
}

// run runs a command of this version, in which FILE stands for the file. It returns the status and the output.
func (s *site) run(args ...string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "sluice.yaml")
	write(s.t, path, s.file)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "FILE", path)
	}
	p := testserver.Start(s.t, testserver.Sluice(args...))
	return fmt.Sprint("exit ", p.ExitCode(s.t), ": ", p.Output())
}

func (s *site) prints(output string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			s.t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}

func (s *site) doesNotStart(advice ...string) {
	s.t.Helper()
	s.Stop(syscall.SIGTERM)
	s.prints(s.run("serve", "--config", "FILE", "--listen", testserver.FreeAddr(s.t)), append(advice, "exit 1: ")...)
}

func TestHashedKeysMoveUnderAKeySecret(t *testing.T) {
	tell(t, sinceQuotas, `
rules:
  api: {key: "header:Authorization", limit: [10/3650d, 20/year], ban: 1h}
  both: {key: "route + header:Authorization", limit: 20/year}
  plain: {key: api_key, limit: 20/year}
routes: [{match: /both, upstream: $UPSTREAM, rules: [both, plain]}, {match: /, upstream: $UPSTREAM, rules: api}]`, func(s *site) {
		const first, second, third = "Authorization: Basic YTph", "Authorization: Basic Yjpi", "Authorization: Basic Yzpj"
		s.Expect("200·9 200·8", "/", first)
		s.Expect("200·19", "/both", first, ann)
		s.Expect("200·9 200·8 200·7 200·6 200·5 200·4 200·3 200·2 200·1 200·0 429·0", "/", third)
		s.Admin(http.MethodPut, "/v1/overrides", object{"rule": "api", "key": "header:Basic Yjpi", "limit": "blocked"}, nil)
		allIsThere := func(left string) {
			s.t.Helper()
			s.shows(left, "api", "header:Basic%20YTph")
			s.shows("19 of 20", "both", "route:/both%20%2B%20header:Basic%20YTph")
			s.shows("19 of 20", "plain", "api_key:ann")
			s.Expect("403", "/", second)
			s.leftOfAnHour("the ban", s.bucket("api", "header:Basic%20Yzpj").BannedForMS)
		}

		s.doesNotStart("store.key_secret", "sluice store seal", "key_secret: none")
		s.rewrite("timeout: 1m", "timeout: 1m, key_secret: none")
		s.upgrade()
		allIsThere("8 of 10, 18 of 20")
		running := s.file
		s.file = strings.Replace(running, "key_secret: none", "key_secret: "+aSecret, 1)
		s.prints(s.run("store", "seal", "FILE"), "exit 1: ", "1 replicas are using it")
		s.file = running

		s.rewrite("key_secret: none", "key_secret: "+aSecret)
		s.doesNotStart("run sluice store seal")
		s.prints(s.run("store", "seal", "FILE"), "exit 0: ", "Records moved: 6. Overrides: 1.")
		s.prints(s.run("store", "seal", "FILE"), "exit 0: ", "Records moved: 0. Overrides: 1.")
		s.restart()
		allIsThere("8 of 10, 18 of 20")
		s.Expect("200·7", "/", first)

		s.rewrite(aSecret, "another-"+aSecret)
		s.doesNotStart("another key_secret")
		s.prints(s.run("store", "seal", "FILE"), "exit 1: ", "another key_secret")
		s.rewrite("another-"+aSecret, "none")
		s.doesNotStart("written under a key_secret")
		backup := "file:" + filepath.Join(s.t.TempDir(), "backup.db")
		s.prints(s.run("store", "copy", "FILE", backup+"2"), "exit 1: ", "written under a key_secret")
		if _, err := os.Stat(strings.TrimPrefix(backup, "file:") + "2"); err == nil {
			s.t.Error("the copy that was refused has left a file")
		}

		s.rewrite("key_secret: none", "key_secret: "+aSecret)
		s.prints(s.run("store", "copy", "FILE", backup), "exit 0: ", "Overrides: 1.")
		s.file = s.file[:strings.LastIndex(s.file, "store:")] + fmt.Sprintf("store: {url: %q, key_secret: %s}", backup, aSecret)
		s.restart()
		allIsThere("7 of 10, 17 of 20")
	})
}

func bearer(claims jwt.MapClaims) string {
	claims["exp"] = time.Now().Add(time.Hour).Unix()
	return "Authorization: Bearer " + must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(aSecret)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestProvidersAndSourcesThatSharedBucketsCanKeepThem(t *testing.T) {
	tell(t, sinceQuotas, `
identity:
  jwt:
    - {secret: `+aSecret+`, issuer: own}
    - {secret: `+aSecret+`, issuer: partner}
    - {jwks_url: "$UPSTREAM/keys", issuer: third}
rules:
  users: {key: user, limit: 20/year}
  owners: {key: ["claim:org", "claim:sub"], limit: 20/year}
routes: [{match: /users, upstream: $UPSTREAM, rules: users}, {match: /, upstream: $UPSTREAM, rules: owners}]`, func(s *site) {
		user := bearer(jwt.MapClaims{"iss": "partner", "sub": "42"})
		s.Expect("200·19 200·18", "/users", user)
		s.Expect("200·19", "/", user)

		s.doesNotStart("name: partner", "shares_users: true", "audience: any")
		s.rewrite("issuer: partner", "issuer: partner, shares_users: true")
		s.rewrite("issuer: third", "issuer: third, name: third, audience: any")
		s.doesNotStart(`"owners"`, "shares_keys: true", "shares_keys: false")
		s.rewrite(`"claim:sub"],`, `"claim:sub"], shares_keys: true,`)
		s.upgrade()
		s.Expect("200·17", "/users", user)
		s.Expect("200·18", "/", user)
	})
}

func TestTheIDsThatEnvoySendsCanKeepTheirBuckets(t *testing.T) {
	tell(t, sinceQuotas, `
identity: {api_keys: {clients: [{id: other, key: another-key}]}}
envoy: {listen: '$ENVOY', domains: [{domain: edge, descriptors: [{key: api_key, rule: api}]}]}
rules: {api: {limit: 20/year}}`, func(s *site) {
		expectLeft := func(want int) {
			s.t.Helper()
			var answer struct {
				Statuses []struct{ LimitRemaining int }
			}
			s.post(s.envoy+"/json", `{"domain": "edge", "descriptors": [{"entries": [{"key": "api_key", "value": "acme"}]}]}`, &answer)
			if got := answer.Statuses[0].LimitRemaining; got != want {
				s.t.Errorf("%d are left, want %d", got, want)
			}
		}
		expectLeft(19)
		s.doesNotStart("hash_api_key: false", "hash_api_key: true")
		s.rewrite("rule: api", "rule: api, hash_api_key: false")
		s.upgrade()
		expectLeft(18)
	})
}

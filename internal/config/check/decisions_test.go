package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/check"
)

func reportOn(t *testing.T, text string) check.Report {
	t.Helper()
	cfg, err := config.Parse("f.yaml", []byte(text), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return check.New(cfg)
}

// expectWarning wants none if want is empty.
func expectWarning(t *testing.T, text, want string) {
	t.Helper()
	warnings := reportOn(t, text).Warnings
	if got := fmt.Sprint(warnings); len(warnings) != min(1, len(want)) || !strings.Contains(got, want) {
		t.Errorf("%s\ngives %s, want %q", text, got, want)
	}
}

func TestWarningsOfWhatForwardAuthCannotDo(t *testing.T) {
	for _, c := range []struct{ rule, route, want string }{
		{"", "rules: r", ""},
		{"", "rules: []", ""},
		{"refund_on: 2xx", "rules: r", `f.yaml:3: route "/" has no upstream, and forward-auth does not see the upstream's answer, so refund_on of the rule "r"`},
		{"settle_header: X-Cost", "rules: r", "settle_header of the rule"},
		{"cost: {json_array: ''}", "rules: r", "refuses each request with 400"},
		{"", "rules: {rule: r, cost: {json_array: /rows}}", "refuses each request with 400"},
		{"cost: {json_array: /rows}, mode: shadow", "rules: r", "is never counted"},
		{"cost: {json_array: /rows}", "rules: {rule: r, cost: {header: X-Rows}}", ""},
		{"max_wait: 29s", "rules: r", ""},
		{"max_wait: 30s", "rules: r", "Traefik gives up"},
		{"", "strip_prefix: /a, timeout: 1s, response_headers: {A: b}", "it ignores strip_prefix, timeout"},
		{"refund_on: 2xx, cost: {json_array: ''}", "rules: r, timeout: 1s, upstream: 'http://a.test'", ""},
	} {
		expectWarning(t, fmt.Sprintf("decisions: {listen: ':1', token: t}\nrules: {r: {limit: 1/s, %s}}\nroutes: {match: /, %s}", c.rule, c.route), c.want)
	}
}

func TestAStripPrefixThatCanNeverApply(t *testing.T) {
	for _, c := range []struct {
		match, prefix string
		applies       bool
	}{
		{"/api/", "/api", true},
		{"GET a.test/API/books", "/%61pi/", true},
		{"/", "/api/v1", true},
		{"/api/**", "/api/v1", true},
		{"/{tenant}/books", "/acme", true},
		{"/acme/books", "/*/books/**", true},
		{"/books/, /api/", "/api", true},
		{"/books", "/", true},
		{"/books/", "/api", false},
		{"/apis/", "/api", false},
		{"/api", "/api/v1", false},
		{"/api/*", "/api/v1/books", false},
		{"/{tenant}/books/", "/acme/authors", false},
		{"/v1/api/", "/api", false},
	} {
		want := fmt.Sprintf("none of its paths starts with %q", c.prefix)
		if c.applies {
			want = ""
		}
		match := strings.ReplaceAll(c.match, ", ", "', '")
		expectWarning(t, fmt.Sprintf("routes: {match: ['%s'], strip_prefix: '%s', upstream: 'http://a.test'}", match, c.prefix), want)
	}
}

func TestADecisionServiceInPlainWords(t *testing.T) {
	var out strings.Builder
	reportOn(t, "decisions: {}\nrules: {a: {limit: unlimited}, b: {limit: 9/s, cost: 2}}\nroutes: {match: /, rules: a}").Write(&out)
	want := `No route has an upstream, so the public listener stays closed. Decisions on 127.0.0.1:8081. Store: memory.

/
  a, for each ip: unlimited

Only through the JSON API
  b, for each key: up to 9 at once, and 9 more spread over each 1s
`
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}

func TestAWarningOfSlotsThatACheckCouldMeet(t *testing.T) {
	const route = "rules: {r: {limit: 2 in flight}}\nroutes: {match: /, rules: r, upstream: 'http://a.test'}\n"
	expectWarning(t, route, "")
	expectWarning(t, route+"decisions: {token: t}", `has the in-flight rule "r", and forward-auth does not see a request end`)
}

package rehearse_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/command/rehearse"
)

const examples = "../../../examples"

func run(t testing.TB, paths ...string) (output string, passed bool) {
	var out strings.Builder
	err := rehearse.Run(t.Context(), paths, &out)
	return fmt.Sprint(&out, err), err == nil
}

func write(t testing.TB, name, text string) {
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}

func TestEachExampleHasTestsThatReachAllItsRules(t *testing.T) {
	files, _ := filepath.Glob(examples + "/*/sluice.yaml")
	for _, file := range files {
		if output, passed := run(t, filepath.Dir(file)); !passed || strings.Contains(output, "no test reached") {
			t.Errorf("%s:\n%s", file, output)
		}
	}
	if len(files) < 8 {
		t.Errorf("only %s were found", files)
	}
}

func TestABrokenRuleFailsWithItsCause(t *testing.T) {
	for _, c := range []struct{ example, from, to, want string }{
		{"login", "limit: 5/15m", "limit: 6/15m", "sluice_test.yaml:6: FAILED: only failed logins count|status: expected 429, got 200|6 per 15m, from the rule's own limit (sluice.yaml:14)"},
		{"login", "5/15m\n    refund_on: [2xx]", "5/15m", "(time 6 of 10)|outcome: expected allowed, got refused|guesses"},
		{"login", "5 in any 10m", "5/10m", "the rule that refuses: expected codes, got none"},
		{"plans", " with overage 500000", "", "expected allowed, got refused|from the plan pro (sluice.yaml:23)"},
		{"backend", "plan: batch}, leave", "plan: pro}, leave", "status: expected 429, got 200"},
		{"llm", "output: 20", "output: 2", "cost under budget: expected $0.025, got $0.007"},
		{"third-party", "tokens: 8", "tokens: 4", "waited: expected 125ms, got 250ms"},
		{"backup", "1000/month", "999/month", "Rule quota (sluice.yaml:7) has 999 left"},
		{"envoy", "1000/h", "2000/h", "remaining under tokens: expected -200, got 800"},
	} {
		t.Run(c.example, func(t *testing.T) {
			folder := t.TempDir()
			if err := os.CopyFS(folder, os.DirFS(filepath.Join(examples, c.example))); err != nil {
				t.Fatal(err)
			}
			t.Chdir(folder)
			text, _ := os.ReadFile("sluice.yaml")
			write(t, "sluice.yaml", strings.Replace(string(text), c.from, c.to, 1))
			output, passed := run(t)
			if says(t, output, strings.Split(c.want, "|")...); passed {
				t.Error("the tests pass")
			}
		})
	}
}

func inFolder(t testing.TB) {
	t.Chdir(t.TempDir())
	write(t, "sluice.yaml", `
store: {url: "${env:NO_SUCH_STORE}"}
identity: {jwt: {jwks_url: "https://127.0.0.1:1/keys", issuer: a, audience: b}}
rules: {api: {key: [user, ip], limit: 2/min}, unused: {limit: 1/s}}
routes: [{match: /other, upstream: "http://127.0.0.1:1", rules: [unused]}, {match: /, upstream: "http://127.0.0.1:1", rules: [api]}]`)
}

func TestAMistakeIsAnErrorWithItsLineAndNeverPasses(t *testing.T) {
	inFolder(t)
	for step, want := range map[string]string{
		"{request: GET /, expects: allowed}":              "expect",
		"{request: GET /, expect: {staus: 200}}":          "status",
		"{request: GET /, expect: alowd}":                 "allowed",
		"{request: GET /, expect: {}}":                    "needs something to compare",
		"{request: GET /, expect: }":                      "expect",
		"{request: GET /, expect: {status: }}":            "status",
		"{request: GET /, expect: {cost: {apy: 1}}}":      "no charge under apy",
		"{request: GET /, as: {usr: a}, expect: allowed}": "user",
		"{request: GET /, upstream: {state: 500}}":        "status",
		"{request: GET /, times: 0, expect: refused}":     "times",
		"{wait: 1s, expect: refused}":                     "does not go with wait",
		"{wait: 5}":                                       "wait",
		"{request: GET books, expect: allowed}":           "starts with /",
		"{take: {rule: apy, key: k}, expect: allowed}":    "no rule is named",
	} {
		write(t, "a_test.yaml", "tests:\n  - name: a\n    steps:\n      - "+step+"\n      - {request: GET /, expect: allowed}\n")
		output, passed := run(t)
		if says(t, output, "a_test.yaml:4", want); passed {
			t.Errorf("%s passes", step)
		}
	}
	for _, text := range []string{"", "tests: []", "tests: [{name: a, steps: [{request: GET /}]}]"} {
		write(t, "a_test.yaml", text)
		if _, passed := run(t); passed {
			t.Errorf("%q passes", text)
		}
	}
	if _, passed := run(t, t.TempDir()); passed {
		t.Error("a folder with no test passes")
	}
}

func TestAFileAsPeopleSaveItGivesTheSameResult(t *testing.T) {
	inFolder(t)
	const steps = `    steps:
      - {request: GET /, as: {user: ann}, times: 2, expect: allowed}

      - {request: GET /, as: {user: ann}, expect: {status: 429, key: "user:ann", retry_after: 30s}}
`
	const clean = "tests:\n  - name: a\n" + steps + "  - name: each test has an empty store\n" + steps
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n"), strings.NewReplacer("expect", "Expect", "allowed", "ALLOWED", "GET", "get").Replace(clean)} {
		write(t, "a_test.yaml", text)
		output, _ := run(t)
		says(t, output, "2 of 2 tests passed", "sluice.yaml:4: no test reached the rule unused", "no test reached the route /other")
	}
}

func TestARouteOfForwardAuthSeesNoBodyAndNoResponse(t *testing.T) {
	t.Chdir(t.TempDir())
	const rules = `
rules: {api: {limit: 2/min, refund_on: [5xx]}, login: {key: "json:/email", limit: 2/min}}
routes: [{match: /api, rules: api}, {match: /login, rules: login}, {match: /own, upstream: "http://127.0.0.1:1"}]`
	write(t, "a_test.yaml", `tests:
  - {name: refunds, steps: {request: /api, upstream: {status: 500}, times: 3, expect: allowed}}
  - {name: bodies, steps: {request: POST /login, body: {email: ann}, expect: allowed}}
  - {name: slips, steps: {request: /apy, expect: refused}}`)
	for decisions, want := range map[string]string{"{}": "0 of 3 tests passed", "{forward_auth: false}": "2 of 3 tests passed"} {
		write(t, "sluice.yaml", "decisions: "+decisions+rules)
		output, _ := run(t)
		says(t, output, want, "expected refused, got 404, since no route matches")
	}
}

func BenchmarkAThousandSteps(b *testing.B) {
	inFolder(b)
	write(b, "a_test.yaml", "tests:\n"+strings.Repeat("  - name: a\n    steps:\n"+strings.Repeat("      - {request: GET /, expect: {route: /}}\n", 10), 100))
	for b.Loop() {
		if output, passed := run(b); !passed {
			b.Fatal(output)
		}
	}
}

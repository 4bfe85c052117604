package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// numbered repeats a format n times, with each number in it.
func numbered(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i+1)
	}
	return out.String()
}

func withRule(fields string) string { return aRoute + "rules: {r: {limit: 1/s, " + fields + "}}" }

func TestTheBoundsOfCounts(t *testing.T) {
	testserver.Long(t)
	for _, c := range []struct {
		want string
		most int
		file func(n int) string
	}{
		{"at most 10,000 rules", 10_000, func(n int) string { return aRoute + "rules:\n" + numbered(n, "  r%d: {limit: 1/s}\n") }},
		{"at most 10,000 patterns", 10_000, func(n int) string {
			return "routes:\n- {upstream: 'http://a.test', match: /a}\n- {upstream: 'http://a.test', match: [" + numbered(n-1, "/%d,") + "]}"
		}},
		{"at most 32 rules", 32, func(n int) string {
			return aRoute + "default_rules: [" + numbered(n, "r%d,") + "]\nrules:\n" + numbered(n, "  r%d: {limit: 1/s}\n")
		}},
		{"at most 32 rules, default ones included", 32, func(n int) string {
			return "routes: {match: /, upstream: 'http://a.test', rules: own}\ndefault_rules: [" + numbered(n-1, "r%d,") + "]\n" +
				"rules:\n  own: {limit: 1/s}\n" + numbered(n, "  r%d: {limit: 1/s}\n")
		}},
		{"1 to 64 bytes", 64, func(n int) string { return aRoute + "rules: {é" + strings.Repeat("r", n-2) + ": {limit: 1/s}}" }},
		{"1 to 64 bytes", 64, func(n int) string { return withRule("plans: {"+strings.Repeat("p", n)+": 2/s}") + "\ndecisions:" }},
		{"1 to 8 limits", 8, func(n int) string { return aRoute + "rules: {r: {limit: [" + numbered(n, "1/%ds,") + "]}}" }},
		{"at most 8 alternatives", 8, func(n int) string { return withRule("key: [" + numbered(n, "'query:q%d',") + "]") }},
		{"at most 8 sources", 8, func(n int) string { return withRule("key: '" + numbered(n-1, "query:q%d + ") + "ip'") }},
		{"at most 16 steps", 16, func(n int) string { return withRule("cost: {json_array: " + numbered(n, "/%d") + "}") }},
		{"more than 32 levels", 32, func(n int) string {
			// Only merges nest deeply in a file that is otherwise good.
			return aRoute + "log: " + strings.Repeat("{<<: ", n-2) + "{level: warn}" + strings.Repeat("}", n-2)
		}},
		{"more than 200,000 values", 200_000, func(n int) string {
			// An alias of the list repeats it and its 999 items.
			return "routes: {match: /, upstream: 'http://a.test', request_headers: {A: &list [&one a" + strings.Repeat(", a", 998) + "], " +
				numbered(n/1000, "B%d: *list, ") + numbered(n%1000, "C%d: *one, ") + "}}"
		}},
	} {
		if _, err := config.Parse("f.yaml", []byte(c.file(c.most)), withEnv()); err != nil {
			t.Errorf("%s: at the bound: %.200v", c.want, err)
		}
		if got := faults(c.file(c.most+1), withEnv()); !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("got %.200s, want only %q", got, c.want)
		}
	}
}

func TestTooManyRoutesAreRefusedBeforeAnyAreCompared(t *testing.T) {
	got := faults("decisions:\nroutes:\n"+strings.Repeat("- match: /\n", 10_001), withEnv())
	if want := "f.yaml:10003: routes[10000]: there can be at most 10,000 patterns in all"; got != want {
		t.Errorf("got %.200s, want %s", got, want)
	}
}

func TestTheBoundsOfValues(t *testing.T) {
	long := func(fields string) string { return aRoute + "rules: {r: {limit: {" + fields + "}}}" }
	for _, c := range []struct{ file, at, past, want string }{
		{withRule("max_wait: %s"), "1m", "60001ms", "from 0s to 1m"},
		{withRule("lease: %s"), "1m", "60001ms", "from 1ms to 1m"},
		{withRule("lease: %s"), "1ms", "999us", "from 1ms to 1m"},
		{withRule("cost: %s"), "1_000_000_000_000_000", "1_000_000_000_000_001", "from 1 to 10^15"},
		{withRule("status: %s"), "400", "399", "from 400 to 599"},
		{withRule("status: %s"), "599", "600", "from 400 to 599"},
		{withRule("refund_on: %s"), "599", "600", "a status or a class"},
		{long("capacity: 1, period: %s"), "3653d", "3653d1ms", "from 1ms to 10 years"},
		{long("capacity: 5, period: 1s, initial: %s"), "5", "6", "from 0 to the capacity"},
		{long("capacity: 1, period: 1s, refill: aligned, first_refill: %s"), "1900-01-01", "1899-12-31T23:59:59Z", "years 1900 to 2199"},
		{long("capacity: 1, period: 1s, refill: aligned, first_refill: %s"), "2199-12-31T23:59:59Z", "2200-01-01", "years 1900 to 2199"},
		{long("capacity: 1, period: 1s, refill: aligned, first_refill: %s"), "1970-01-01", "0001-01-01", "first_refill: want a time"},
		{aRoute + "ipv6_prefix: %s", "128", "129", "from 1 to 128"},
		{aRoute + "idle_timeout: %s", "1d", "1d1ms", "from 1ms to 1d"},
		{aRoute + "grants: {secret: %s}", strings.Repeat("s", 32), strings.Repeat("s", 31), "32 bytes or more"},
	} {
		parse(t, fmt.Sprintf(c.file, c.at), withEnv())
		if got := faults(fmt.Sprintf(c.file, c.past), withEnv()); !strings.Contains(got, c.want) {
			t.Errorf("%s gives %s, want %q", c.past, got, c.want)
		}
	}
}

func TestTheBoundsOfFiles(t *testing.T) {
	testserver.Long(t)
	padded := func(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }
	for _, c := range []struct {
		want string
		most int
		load func(size int) (*config.Config, error)
	}{
		{"f.yaml: the file is over 16 MiB", 16 << 20, func(size int) (*config.Config, error) {
			return config.Load(write(t, filepath.Join(t.TempDir(), "f.yaml"), padded(aRoute, size)), withEnv())
		}},
		{"other: the file is over 16 MiB", 16 << 20, func(size int) (*config.Config, error) { return loadBeside(t, clientsFile, padded(cleanClients, size)) }},
		{"other: the file is over 1 MiB", 1 << 20, func(size int) (*config.Config, error) { return loadBeside(t, jwksFile, padded(cleanJWKS, size)) }},
	} {
		if _, err := c.load(c.most); err != nil {
			t.Errorf("at the bound: %v", err)
		}
		if _, err := c.load(c.most + 1); !strings.HasSuffix(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	_, err := loadBeside(t, "{api_keys: {clients: {id: a, key: k}, file: other}}", strings.Repeat("- a\n", 100_000))
	if !strings.HasSuffix(fmt.Sprint(err), "at most 100,000 clients") {
		t.Errorf("a full file beside a listed client gives %.200v", err)
	}
}

// Package durability tests that real gateways on default settings never hand out a quota again.
package durability

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.RunWithSluice(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func expectIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// service is an upstream that counts what it gets.
type service struct {
	url    string
	served atomic.Int64
}

func newService(t *testing.T) *service {
	s := &service{}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.served.Add(1) }))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// under returns a file in which the first segment of a path is the key of the rule quota.
func (s *service) under(limit string) string {
	return fmt.Sprintf("rules: {quota: {key: 'param:key', limit: %s}}\nroutes: [{match: '/{key}', upstream: %q, rules: quota}]\n", limit, s.url)
}

func serve(t *testing.T, config string) *testserver.Gateway {
	t.Helper()
	return testserver.Serve(t, testserver.Sluice(), config)
}

func stateOf(g *testserver.Gateway) string { return strings.TrimSuffix(g.File(), ".yaml") + ".db" }

// passed sends some requests to each gateway in turn, and counts those that are admitted.
func passed(count int, path string, gateways ...*testserver.Gateway) (admitted int) {
	for i := range count {
		if gateways[i%len(gateways)].Get(path).Status == http.StatusOK {
			admitted++
		}
	}
	return admitted
}

// each calls do for the numbers below count, on a few goroutines.
func each(count int, do func(i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range 16 {
		running.Go(func() {
			for i := next.Add(1) - 1; i < int64(count); i = next.Add(1) - 1 {
				do(int(i))
			}
		})
	}
	running.Wait()
}

func block(g *testserver.Gateway, key string) {
	g.Admin(http.MethodPut, "/v1/overrides", map[string]any{"rule": "quota", "key": key, "limit": "blocked"}, nil)
}

func used(g *testserver.Gateway, key string) int64 {
	var bucket struct{ Limits []struct{ Used int64 } }
	g.Admin(http.MethodGet, "/v1/buckets?rule=quota&key="+key, nil, &bucket)
	return bucket.Limits[len(bucket.Limits)-1].Used
}

func write(t *testing.T, path, text string) string {
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func fileWith(t *testing.T, config string) string {
	return write(t, filepath.Join(t.TempDir(), "sluice.yaml"), config)
}

// refusal runs a gateway that must not start, and returns what it says.
func refusal(t *testing.T, file string) string {
	t.Helper()
	p := testserver.Start(t, testserver.Sluice("serve", "--config", file, "--listen", testserver.FreeAddr(t)))
	expect(t, "the exit code", p.ExitCode(t), 1)
	return p.Output()
}

func awaitLog(t *testing.T, g *testserver.Gateway, text string) {
	t.Helper()
	testserver.Eventually(t, "the log says "+text, func() bool { return strings.Contains(g.Output(), text) })
}

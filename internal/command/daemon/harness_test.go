package daemon_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/command/daemon"
	"github.com/sluice/sluice/internal/config"
)

const (
	adminToken = "the-admin-token"
	listeners  = "listen: 127.0.0.1:0\nadmin: {listen: 127.0.0.1:0, token: " + adminToken + "}\n"
	// oneRule takes a limit. $UPSTREAM is the test's service.
	oneRule = "rules: {api: {key: ip, limit: %s}}\nroutes: [{name: all, match: /, upstream: $UPSTREAM, rules: api}]\n"
	myKey   = "ip:127.0.0.1"
)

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

func expectNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// site is a gateway as its clients and its operator see it.
type site struct {
	t                    *testing.T
	url, adminURL, token string
	client               *http.Client
	// dir holds sluice.yaml.
	dir, upstream string
}

// newSite starts a service that answers /status/N with N, and anything else with 200.
func newSite(t *testing.T) *site {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/status/")); err == nil {
			w.WriteHeader(status)
		}
		_, _ = io.WriteString(w, "from the upstream")
	}))
	t.Cleanup(upstream.Close)
	s := &site{t: t, token: adminToken, dir: t.TempDir(), upstream: upstream.URL}
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	t.Cleanup(s.client.CloseIdleConnections)
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// write replaces a file in one step.
func (s *site) write(name, text string) {
	s.t.Helper()
	check(s.t, os.WriteFile(s.path("next"), []byte(strings.ReplaceAll(text, "$UPSTREAM", s.upstream)), 0o600))
	check(s.t, os.Rename(s.path("next"), s.path(name)))
}

func (s *site) options(stdout, stderr io.Writer) daemon.Options {
	return daemon.Options{Stdout: stdout, Stderr: stderr, ShowsToken: true, Load: func(beforeRead func(string)) (*config.Config, error) {
		return config.Load(s.path("sluice.yaml"), config.Options{BeforeRead: beforeRead})
	}}
}

// running is a site whose gateway is in this process.
type running struct {
	*site
	*daemon.Daemon
	stdout, log output
}

func start(t *testing.T, file string) *running {
	t.Helper()
	s := newSite(t)
	s.write("sluice.yaml", file)
	return s.run()
}

func (s *site) run() *running {
	s.t.Helper()
	r := &running{site: s}
	var err error
	r.Daemon, err = daemon.New(s.options(&r.stdout, &r.log))
	check(s.t, err)
	s.url, s.adminURL = r.URL, r.AdminURL
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	s.t.Cleanup(func() {
		s.client.CloseIdleConnections()
		cancel()
		check(s.t, <-ended)
	})
	return r
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send takes headers as names and values in turn. A request that fails has the status 0.
func (s *site) send(method, url, body string, headers ...string) answer {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, response.Header, string(text)}
}

func (s *site) get(path string, headers ...string) answer {
	return s.send(http.MethodGet, s.url+path, "", headers...)
}

// statuses asks for a path n times, and returns such as "200 200 429".
func (s *site) statuses(n int, path string, headers ...string) string {
	var statuses []string
	for range n {
		statuses = append(statuses, strconv.Itoa(s.get(path, headers...).status))
	}
	return strings.Join(statuses, " ")
}

func (s *site) ask(path string) answer {
	return s.send(http.MethodGet, s.adminURL+path, "", "Authorization", "Bearer "+s.token)
}

func (s *site) post(path, body string) answer {
	return s.send(http.MethodPost, s.adminURL+path, body, "Authorization", "Bearer "+s.token)
}

func (s *site) reload(file string) answer {
	s.t.Helper()
	s.write("sluice.yaml", file)
	return s.post("/v1/reload", "")
}

func decode[T any](t *testing.T, a answer) (value T) {
	t.Helper()
	if a.status != http.StatusOK {
		t.Fatalf("the answer is %d: %s", a.status, a.body)
	}
	check(t, json.Unmarshal([]byte(a.body), &value))
	return value
}

func expectProblem(t *testing.T, a answer, status int, causes ...string) {
	t.Helper()
	var problem struct {
		Status int
		Detail string
	}
	if json.Unmarshal([]byte(a.body), &problem) != nil || a.status != status || problem.Status != status ||
		a.header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("got %d %.300s, want a problem with the status %d", a.status, a.body, status)
	}
	expectIn(t, problem.Detail, causes...)
}

// series returns Sluice's own samples, by their name and labels as they are written.
func (s *site) series() map[string]float64 {
	s.t.Helper()
	scrape := s.send(http.MethodGet, s.adminURL+"/metrics", "")
	if scrape.status != http.StatusOK {
		s.t.Fatalf("/metrics answered %d: %s", scrape.status, scrape.body)
	}
	samples := map[string]float64{}
	for line := range strings.Lines(scrape.body) {
		if space := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "sluice_") {
			samples[line[:space]] = must(strconv.ParseFloat(strings.TrimSpace(line[space:]), 64))
		}
	}
	return samples
}

func (s *site) expectSeries(want map[string]float64) {
	s.t.Helper()
	samples := s.series()
	for name, value := range want {
		if got, found := samples[name]; !found || got != value {
			s.t.Errorf("%s = %v (present: %v), want %v", name, got, found, value)
		}
	}
}

package decide_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api/decide"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/observe/counters"
	"github.com/sluice/sluice/internal/testkit/fakeclock"
)

const open = "decisions: {}\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// lines is text that one goroutine writes and another reads.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// service is a decision service. On the memory store its clock is fake.
type service struct {
	t       *testing.T
	server  *httptest.Server
	gateway *app.App
	clock   *fakeclock.Clock
	access  lines
}

func start(t *testing.T, file string) *service {
	t.Helper()
	s := newService(t, file)
	s.server = serve(t, decide.New(s.gateway))
	return s
}

// newService has no listener, so it can be called only by record.
func newService(t *testing.T, file string) *service {
	t.Helper()
	cfg, err := config.Parse("sluice.yaml", []byte(file), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s := &service{t: t, clock: fakeclock.New()}
	options := app.Options{Logger: slog.New(slog.DiscardHandler), AccessLog: &s.access}
	if cfg.Store.URL == "" {
		options.Store = must(stores.Open(cfg.Store, options.Logger))
		options.Store.Store = must(sluice.NewMemoryStore(sluice.StoreConfig{Clock: s.clock.Now}))
	}
	s.gateway = must(app.New(cfg, options))
	t.Cleanup(func() { s.gateway.Close(context.Background()) })
	return s
}

func (s *service) record(method, path, body string) reply {
	recorder := httptest.NewRecorder()
	decide.New(s.gateway).ServeHTTP(recorder, httptest.NewRequest(method, path, strings.NewReader(body)))
	return reply{recorder.Code, recorder.Header(), recorder.Body.String()}
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send takes headers as "Name: value".
func send(t *testing.T, method, url, body string, headers ...string) reply {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return reply{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// statuses returns such as "200 200 429".
func statuses(n int, ask func() reply) string {
	var all []string
	for range n {
		all = append(all, strconv.Itoa(ask().status))
	}
	return strings.Join(all, " ")
}

func (s *service) post(verb, body string, headers ...string) reply {
	s.t.Helper()
	return send(s.t, http.MethodPost, s.server.URL+"/v1/"+verb, body, headers...)
}

// call sends claims, and returns the answer.
func (s *service) call(verb string, claims ...string) (answer decide.Answer) {
	s.t.Helper()
	r := s.post(verb, `{"claims": [`+strings.Join(claims, ",")+`]}`)
	if err := json.Unmarshal([]byte(r.body), &answer); err != nil || r.status != http.StatusOK {
		s.t.Fatalf("%s answered %d: %s", verb, r.status, r.body)
	}
	return answer
}

func claim(rule, key string, cost int) string {
	return string(must(json.Marshal(map[string]any{"rule": rule, "key": key, "cost": cost})))
}

func (s *service) remaining(rule, key string) int64 {
	s.t.Helper()
	c := s.gateway.Current().ByName[rule].Rule.Rule.Resolve(engine.Subject{Key: key}, 1)
	if err := c.Inspect(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return c.Result.Remaining()
}

// describe returns the headers by which a proxy describes "METHOD URI".
func describe(request string, more ...string) []string {
	method, uri, _ := strings.Cut(request, " ")
	return append([]string{"X-Forwarded-Method: " + method, "X-Forwarded-Uri: " + uri}, more...)
}

func (s *service) check(request string, headers ...string) reply {
	s.t.Helper()
	return send(s.t, http.MethodGet, s.server.URL+"/v1/check", "", describe(request, headers...)...)
}

func (s *service) routeStats(name string) counters.RouteStats {
	s.t.Helper()
	for _, route := range s.gateway.Monitor().Stats().Routes {
		if route.Name == name {
			return route
		}
	}
	s.t.Fatalf("the stats have no route %s", name)
	return counters.RouteStats{}
}

func expectProblem(t *testing.T, r reply, status int, cause string) {
	t.Helper()
	var problem struct{ Detail string }
	if json.Unmarshal([]byte(r.body), &problem) != nil || r.status != status ||
		r.header.Get("Content-Type") != "application/problem+json" || !strings.Contains(problem.Detail, cause) {
		t.Errorf("got %d %.300s, want a problem with the status %d and the cause %q", r.status, r.body, status, cause)
	}
}

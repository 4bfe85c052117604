// Package clients runs one file of cases on each client, under FastAPI, Express and Spring Boot.
package clients

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.RunWithSluice(m) }

const (
	token   = "the-decisions-token"
	timeout = 250 * time.Millisecond
)

// services are commands, each in the folder that its name begins with.
var services = map[string]string{
	"python":          "python3 app.py PORTS",
	"python-blocking": "python3 app.py PORTS blocking",
	"node":            "node app.js PORTS",
	"java":            "java -cp classes:lib/* interop.App PORTS",
}

type step struct {
	Request, Call, Sluice, Body, Want             string
	Headers                                       map[string]string
	Claims                                        []map[string]any
	Gateway, Chunked, Together, Leave, Eventually bool
	Times                                         int
	Timeouts                                      *int
	Has, Lacks                                    []string
	Is                                            map[string]any
}

type caseFile struct {
	Rules string
	Cases []struct {
		Name  string
		Steps []step
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readCases(tb testing.TB) (file caseFile) {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(`{"sub":"ann","plan":"pro","exp":4000000000}`))
	mac := hmac.New(sha256.New, []byte("a-secret-of-thirty-two-bytes-or-more"))
	mac.Write([]byte(signed))
	fill := strings.NewReplacer("$KEY", "acme-key", "$TOKEN", signed+"."+encode(mac.Sum(nil)), "$PAD", strings.Repeat("x", 300_000))
	decoder := yaml.NewDecoder(strings.NewReader(fill.Replace(string(must(os.ReadFile("cases.yaml"))))))
	if decoder.KnownFields(true); decoder.Decode(&file) != nil || len(file.Cases) == 0 {
		tb.Fatal("cases.yaml cannot be read")
	}
	return file
}

// pair is a service and its Sluice.
type pair struct {
	sluice    *testserver.Gateway
	url       string
	client    *http.Client
	decisions string
	// full stands in for a Sluice that is past its max_connections, and closes each new one.
	full net.Listener
}

func homeOf(tb testing.TB, name string) string {
	folder, _, _ := strings.Cut(name, "-")
	home := filepath.Join(testserver.Repository(), ".tools/interop/clients", folder)
	if _, err := os.Stat(home); err != nil && os.Getenv("SLUICE_REQUIRE_SERVERS") == "" {
		tb.Skip("the clients are not installed; make interop installs them")
	}
	return home
}

func start(tb testing.TB, name, rules string) *pair {
	home := homeOf(tb, name)
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	tb.Cleanup(upstream.Close)
	addr, decisions := testserver.FreeAddr(tb), testserver.FreeAddr(tb)
	rules = strings.ReplaceAll(rules, "UPSTREAM", `"`+upstream.URL+`"`) + fmt.Sprintf("decisions: {listen: %q, token: %s, forward_auth: false}", decisions, token)
	p := &pair{sluice: testserver.Serve(tb, testserver.Sluice(), rules), url: "http://" + addr, client: &http.Client{Transport: &http.Transport{}, Timeout: time.Minute}, decisions: decisions}
	words := strings.Fields(strings.Replace(services[name], "PORTS", strings.ReplaceAll(addr+" "+decisions, "127.0.0.1:", "")+" "+token, 1))
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = home, append(os.Environ(), "PYTHONPATH=packages")
	testserver.Start(tb, cmd).AwaitListening(tb, addr)
	return p
}

func (p *pair) send(ctx context.Context, s *step) testserver.Answer {
	method, target, _ := strings.Cut(s.Request, " ")
	base, body := p.url, s.Body
	if s.Call != "" {
		method, target, body = http.MethodPost, "/call/"+s.Call, string(must(json.Marshal(map[string]any{"claims": s.Claims})))
	} else if s.Gateway {
		base = p.sluice.URL
	}
	r := must(http.NewRequestWithContext(ctx, method, base+target, strings.NewReader(body)))
	if r.Header.Set("Content-Type", "application/json"); s.Chunked {
		r.ContentLength = -1
	}
	for name, value := range s.Headers {
		r.Header.Set(name, value)
	}
	response, err := p.client.Do(r)
	if err != nil {
		return testserver.Answer{Body: err.Error()}
	}
	defer response.Body.Close()
	return testserver.Answer{Status: response.StatusCode, Header: response.Header, Body: string(must(io.ReadAll(response.Body)))}
}

// try returns what is wrong with a step's answers.
func (p *pair) try(ctx context.Context, s *step) (fault string) {
	want := slices.Repeat(strings.Fields(s.Want), max(1, s.Times))
	answers, got := make([]testserver.Answer, max(1, len(want))), []string{}
	var running sync.WaitGroup
	for i := range answers {
		if running.Go(func() { answers[i] = p.send(ctx, s) }); !s.Together {
			running.Wait()
		}
	}
	running.Wait()
	for _, answer := range answers {
		got = append(got, answer.String())
	}
	if s.Together {
		slices.Sort(got)
	}
	var text strings.Builder
	last := answers[len(answers)-1]
	_ = last.Header.Write(&text) // a builder takes all
	text.WriteString(last.Body)
	var decision map[string]any
	holds := (s.Want == "" || slices.Equal(got, want)) && (s.Is == nil || json.Unmarshal([]byte(last.Body), &decision) == nil)
	for name, value := range s.Is {
		actual, found := decision[name]
		holds = holds && found && fmt.Sprint(actual) == fmt.Sprint(value)
	}
	isThere := func(part string) bool { return strings.Contains(text.String(), part) }
	if holds && !slices.ContainsFunc(s.Lacks, isThere) && !slices.ContainsFunc(s.Has, func(part string) bool { return !isThere(part) }) {
		return ""
	}
	return fmt.Sprintf("got %s, and last:\n%.900s", got, &text)
}

func (p *pair) run(t *testing.T, s *step) (fault string) {
	began := time.Now()
	switch {
	case s.Sluice == "freeze":
		p.sluice.Signal(syscall.SIGSTOP)
	case s.Sluice == "thaw":
		p.sluice.Signal(syscall.SIGCONT)
	case s.Sluice == "full":
		p.full = must(net.Listen("tcp", p.decisions))
		go func() {
			for conn, err := p.full.Accept(); err == nil; conn, err = p.full.Accept() {
				conn.Close()
			}
		}()
	case s.Sluice == "stop" && p.full != nil:
		p.full.Close()
		p.full = nil
	case s.Sluice == "stop":
		p.sluice.Stop(syscall.SIGTERM)
	case s.Sluice == "restart":
		p.sluice.Restart(syscall.SIGTERM)
	case s.Leave:
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		p.send(ctx, s)
	case s.Eventually:
		testserver.Eventually(t, "the step holds", func() bool { fault = p.try(t.Context(), s); return fault == "" || time.Since(began) > 10*time.Second })
	default:
		fault = p.try(t.Context(), s)
	}
	if waited := int(time.Since(began) / timeout); s.Timeouts != nil && waited > *s.Timeouts {
		return fmt.Sprintf("it has waited out %d timeouts", waited)
	}
	return fault
}

func TestEachClientPassesTheCases(t *testing.T) {
	file := readCases(t)
	for name := range services {
		t.Run(name, func(t *testing.T) {
			p := start(t, name, file.Rules)
			for _, c := range file.Cases {
				for i, s := range c.Steps {
					if fault := p.run(t, &s); fault != "" {
						t.Errorf("%s, step %d: %s", c.Name, i+1, fault)
					}
				}
			}
		})
	}
}

// BenchmarkAddedTime gives the median time that a client adds to a request of its service, and what a bare call
// of the same endpoint adds, by the language's own HTTP library. The kinds of request take turns.
func BenchmarkAddedTime(b *testing.B) {
	const (
		claims    = `{"claims": [{"rule": "plenty", "key": "k"}]}`
		described = `{"method": "GET", "target": "/app/plenty", "peer": "127.0.0.1", "length": 0,` +
			` "headers": [["Host", "127.0.0.1"], ["User-Agent", "Go-http-client/1.1"], ["Content-Type", "application/json"], ["Accept-Encoding", "gzip"]]}`
	)
	kinds := []step{
		{Request: "POST /timed/none/take", Body: claims}, {Request: "POST /timed/bare/take", Body: claims}, {Request: "POST /timed/client/take", Body: claims},
		{Request: "POST /timed/bare/admit", Body: described}, {Request: "GET /unlimited/plenty"}, {Request: "GET /strict/plenty"},
	}
	for name := range services {
		b.Run(name, func(b *testing.B) {
			p, times := start(b, name, readCases(b).Rules), make([][]time.Duration, len(kinds))
			for b.Loop() {
				for i := range kinds {
					began := time.Now()
					if answer := p.send(b.Context(), &kinds[i]); answer.Status != http.StatusOK {
						b.Fatal(kinds[i].Request, answer.Status, answer.Body)
					}
					times[i] = append(times[i], time.Since(began))
				}
			}
			// The first half warms the service up.
			median := func(i int) float64 { return slices.Sorted(slices.Values(times[i][b.N/2:]))[b.N/4].Seconds() * 1e6 }
			b.ReportMetric(median(2)-median(0), "µs/take")
			b.ReportMetric(median(1)-median(0), "µs/bare-take")
			b.ReportMetric(median(5)-median(4), "µs/middleware")
			b.ReportMetric(median(3)-median(0), "µs/bare-admit")
		})
	}
}

// Package compat holds the working tree against the releases. It must go on from whatever each of them
// stored, and accept the files and examples of the latest.
package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.RunWithSluice(m) }

// stores start a server, and return its URL.
var stores = map[string]func(*testing.T) string{
	"Redis":      func(t *testing.T) string { return testserver.Redis(t).URL },
	"PostgreSQL": func(t *testing.T) string { return testserver.Postgres(t).URL },
}

// The releases that a story can begin with.
var (
	everyRelease = testserver.Releases
	// sinceQuotas also have bans, pauses, Envoy's windows and overrides at run time.
	sinceQuotas = testserver.Releases[1:]
)

// The clients of a story, unless its file has an identity block.
const (
	ann, bob, cat, dan = "X-API-Key: key-of-ann", "X-API-Key: key-of-bob", "X-API-Key: key-of-cat", "X-API-Key: key-of-dan"

	clients = `
identity:
  api_keys:
    clients:
      - {id: ann, key: key-of-ann}
      - {id: bob, key: key-of-bob, plan: Pro, tenant: acme}
      - {id: cat, key: key-of-cat, plan: Pro}
      - {id: dan, key: key-of-dan, plan: Pro}
`
)

// site is a store, a file, and the one gateway that runs on them.
type site struct {
	*testserver.Gateway
	t             *testing.T
	release, file string
	// decisions and envoy are the addresses of those listeners.
	decisions, envoy string
}

// tell runs a story on each store, and each time begins with the gateway of one of the releases. The
// files' periods are so long that no token comes back during a story.
func tell(t *testing.T, releases []string, file string, story func(*site)) {
	t.Parallel()
	if !strings.Contains(file, "identity:") {
		file += clients
	}
	for _, release := range releases {
		for name, open := range stores {
			t.Run(release+" on "+name, func(t *testing.T) {
				cmd := testserver.ReleasedSluice(t, release)
				upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("X-Cost", r.FormValue("cost"))
				}))
				t.Cleanup(upstream.Close)
				s := &site{t: t, release: release, decisions: testserver.FreeAddr(t), envoy: testserver.FreeAddr(t)}
				s.file = strings.NewReplacer("$UPSTREAM", upstream.URL, "$DECISIONS", s.decisions, "$ENVOY", s.envoy).Replace(file) +
					fmt.Sprintf("\nstore: {url: %q, timeout: 1m}\n", open(t))
				s.start(cmd)
				story(s)
			})
		}
	}
}

// start stops any gateway that runs, and then starts another on the same file.
func (s *site) start(cmd *exec.Cmd) {
	s.t.Helper()
	if s.Gateway != nil {
		s.Signal(syscall.SIGTERM)
		if code := s.ExitCode(s.t); code != 0 {
			s.t.Fatalf("the gateway ended with status %d on SIGTERM", code)
		}
	}
	s.Gateway = testserver.Serve(s.t, cmd, s.file)
	s.AwaitStore()
}

// upgrade takes the changelog's step that keeps a store's hashed keys as they are.
func (s *site) upgrade() {
	s.t.Helper()
	if strings.Contains(s.file, "header:Authorization") && !strings.Contains(s.file, "key_secret") {
		s.file = strings.Replace(s.file, "timeout: 1m", "timeout: 1m, key_secret: none", 1)
	}
	s.restart()
}

func (s *site) restart() { s.t.Helper(); s.start(testserver.Sluice()) }

func (s *site) rollBack() {
	s.t.Helper()
	s.file = strings.Replace(s.file, ", key_secret: none", "", 1)
	s.start(testserver.ReleasedSluice(s.t, s.release))
}

// edit replaces some text in the file, and reloads it.
func (s *site) edit(text, with string) {
	s.t.Helper()
	if !strings.Contains(s.file, text) {
		s.t.Fatalf("the file lacks %q", text)
	}
	s.file = strings.ReplaceAll(s.file, text, with)
	s.Reload(s.file)
}

type object = map[string]any

func (s *site) credit(rule, key string, tokens int) {
	s.t.Helper()
	s.Admin(http.MethodPost, "/v1/buckets/credit", object{"rule": rule, "key": key, "tokens": tokens}, nil)
}

// bucket is the admin API's view of a key.
type bucket struct {
	Exists      bool
	BannedForMS int64 `json:"banned_for_ms"`
	PausedForMS int64 `json:"paused_for_ms"`
	Limits      []struct {
		Capacity, Remaining, Used, Credit int64
		ResetsAt                          time.Time `json:"resets_at"`
	}
}

func (s *site) bucket(rule, key string) (b bucket) {
	s.t.Helper()
	s.Admin(http.MethodGet, "/v1/buckets?rule="+rule+"&key="+key, nil, &b)
	return b
}

// shows checks the admin API's balance of each limit, as in "3 of 10, 43 of 50".
func (s *site) shows(want, rule, key string) bucket {
	s.t.Helper()
	b := s.bucket(rule, key)
	var each []string
	for _, l := range b.Limits {
		each = append(each, fmt.Sprint(l.Remaining, " of ", l.Capacity))
	}
	if got := strings.Join(each, ", "); got != want {
		s.t.Errorf("%s has %s under %s, want %s", key, got, rule, want)
	}
	return b
}

// post sends JSON to one of the gateway's other listeners, and decodes the answer.
func (s *site) post(url, body string, into any) {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+url, "application/json", strings.NewReader(body))
	check(s.t, err)
	defer response.Body.Close()
	check(s.t, json.NewDecoder(response.Body).Decode(into))
}

// decide makes a call of the JSON API, which must be allowed.
func (s *site) decide(verb, body string) {
	s.t.Helper()
	var answer object
	s.post(s.decisions+"/v1/"+verb, body, &answer)
	if answer["allowed"] != true {
		s.t.Fatalf("%s of %s got %v", verb, body, answer)
	}
}

// leftOfAnHour checks a countdown that began at an hour earlier in the story.
func (s *site) leftOfAnHour(what string, milliseconds int64) {
	s.t.Helper()
	if left := time.Duration(milliseconds) * time.Millisecond; left > time.Hour || left < 30*time.Minute {
		s.t.Errorf("%s has %s left of its hour", what, left)
	}
}

// Package faults runs real gateways, on their default settings, against clients
// that misbehave and stores that fail. A test that needs a quiet machine, as
// for the store's short default timeout, is Long: `make test-long` runs this package alone.
package faults

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

var full = flag.Bool("full", false, "run the heaviest loads too, and for their whole time")

func TestMain(m *testing.M) { testserver.RunWithSluice(m) }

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

// serve runs a gateway on a file, in which UPSTREAM stands for a server with that
// handler. A nil handler answers 200.
func serve(t *testing.T, file string, upstream http.HandlerFunc) *testserver.Gateway {
	t.Helper()
	return testserver.Serve(t, testserver.Sluice(), withUpstream(t, file, upstream))
}

func withUpstream(t *testing.T, file string, upstream http.HandlerFunc) string {
	if upstream == nil {
		upstream = func(http.ResponseWriter, *http.Request) {}
	}
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	return strings.ReplaceAll(file, "UPSTREAM", fmt.Sprintf("%q", server.URL)) + pathSetting(t)
}

// onEachStore runs a test with the URL of a new Redis, and then of a new PostgreSQL.
func onEachStore(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("Redis", func(t *testing.T) { test(t, testserver.Redis(t).URL) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, testserver.Postgres(t).URL) })
}

// tally counts answers by their status. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[int]int
}

func (t *tally) add(status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[int]int{}
	}
	t.counts[status]++
}

func (t *tally) of(status int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[status]
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return fmt.Sprint(t.counts)
}

// only fails the test unless there were answers, and all had one status.
func (t *tally) only(tb testing.TB, who string, status int) {
	tb.Helper()
	if want := fmt.Sprint(map[int]int{status: t.of(status)}); t.String() != want {
		tb.Errorf("%s got %v, want only %d", who, t, status)
	}
}

// get returns a request as it goes on the wire.
func get(path string, headers ...string) string {
	return strings.Join(append([]string{"GET " + path + " HTTP/1.1", "Host: test"}, headers...), "\r\n") + "\r\n\r\n"
}

// dial opens a connection, which the test closes when it ends.
func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// readStatus reads a whole response. The status is 0 if there is none.
func readStatus(from *bufio.Reader) int {
	response, err := http.ReadResponse(from, nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return 0
	}
	return response.StatusCode
}

// flood has each of some connections repeat its request as fast as it is
// answered. It returns when they have all begun, and stop returns their answers.
func flood(t *testing.T, addr string, connections int, request func(connection int) string) (stop func() *tally) {
	t.Helper()
	var answers tally
	var running sync.WaitGroup
	conns := make([]net.Conn, connections)
	for i := range conns {
		conns[i] = dial(t, addr)
	}
	ctx, cancel := context.WithCancel(t.Context())
	for i, conn := range conns {
		running.Go(func() {
			text, from := request(i), bufio.NewReaderSize(conn, 1024)
			for status := -1; status != 0 && ctx.Err() == nil; {
				_, _ = io.WriteString(conn, text) // the read fails too
				status = readStatus(from)
				answers.add(status)
			}
		})
	}
	return func() *tally {
		cancel()
		running.Wait()
		return &answers
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

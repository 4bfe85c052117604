package faults

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const forged = "HTTP/1.1 200 OK\r\nX-Id: forged\r\nContent-Length: 6\r\n\r\nforged"

// acts are what a wayward upstream can do with a request. Each has the text to send, in which ID stands for the
// request's id of 8 bytes, and BODY for the same unless the request is a HEAD.
var acts = map[string]struct {
	text string
	// early answers before the body is read. then is "close", "half-close" or "reset", or "" to keep the connection.
	early bool
	then  string
	// sound says that the client should get the answer.
	sound bool
}{
	"plain":           {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nContent-Length: 8\r\n\r\nBODY", sound: true},
	"chunks":          {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nTransfer-Encoding: chunked\r\n\r\n8\r\nID\r\n0\r\n\r\n", sound: true},
	"until-closed":    {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\n\r\nBODY", then: "half-close", sound: true},
	"hints":           {text: "HTTP/1.1 103 Early Hints\r\nX-Id: ID\r\n\r\nHTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 204 No Content\r\nX-Id: ID\r\n\r\n", sound: true},
	"extra-after-204": {text: "HTTP/1.1 204 No Content\r\nX-Id: ID\r\n\r\n" + forged, sound: true},
	"extra-after-200": {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nContent-Length: 8\r\n\r\nID" + forged, sound: true},
	// This answer ends just where the gateway's buffer does.
	"extra-after-4096": {text: "HTTP/1.1 204 No Content\r\nX-Id: ID\r\nPad: " + strings.Repeat("x", 4096-50) + "\r\n\r\n" + forged, sound: true},
	"then-half-close":  {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nContent-Length: 8\r\n\r\nBODY", then: "half-close", sound: true},
	"early-success":    {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nContent-Length: 8\r\n\r\nBODY", early: true},
	"early-refusal":    {text: "HTTP/1.1 413 Content Too Large\r\nX-Id: ID\r\nContent-Length: 0\r\n\r\n", early: true},
	"early-and-close":  {text: "HTTP/1.1 401 Unauthorized\r\nX-Id: ID\r\nContent-Length: 0\r\n\r\n", early: true, then: "close"},
	"length-too-long":  {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nContent-Length: 80\r\n\r\nBODY", then: "close"},
	"two-lengths":      {text: "HTTP/1.1 200 OK\r\nX-Id: ID\r\nContent-Length: 0\r\nContent-Length: 8\r\n\r\nBODY"},
	"unasked-upgrade":  {text: "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n" + forged},
	"no-status":        {text: "HTTP/1.1 000 None\r\nX-Id: ID\r\nContent-Length: 0\r\n\r\n"},
	"half-a-head":      {text: "HTTP/1.1 200 OK\r\nX-", then: "close"},
	"drop":             {then: "close"},
	"reset":            {then: "reset"},
}

// wayward is an upstream that does with each request the act that its path names.
type wayward struct {
	t *testing.T

	mu   sync.Mutex
	runs map[string]int
}

// startWayward returns the upstream, and a gateway before it.
func startWayward(t *testing.T, secure bool, rules string) (*wayward, *testserver.Gateway) {
	w, cmd, scheme := &wayward{t: t, runs: map[string]int{}}, testserver.Sluice(), "http"
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { socket.Close() })
	if secure {
		c := testserver.NewCertificate(t)
		socket = tls.NewListener(socket, &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(c.CertFile, c.KeyFile))}})
		cmd.Env, scheme = append(cmd.Environ(), "SSL_CERT_FILE="+c.CertFile), "https"
	}
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go w.serve(conn)
		}
	}()
	return w, testserver.Serve(t, cmd, fmt.Sprintf("rules: {r: {%s}}\nroutes: {match: /, rules: r, upstream: '%s://%s'}%s", rules, scheme, socket.Addr(), pathSetting(t)))
}

func (w *wayward) runsOf(id string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.runs[id]
}

func (w *wayward) serve(conn net.Conn) {
	defer conn.Close()
	for from := bufio.NewReader(conn); ; {
		r, err := http.ReadRequest(from)
		if err != nil {
			return
		}
		id, act := r.Header.Get("X-Id"), acts[r.URL.Path[1:]]
		w.mu.Lock()
		w.runs[id]++
		w.mu.Unlock()
		if !act.early && !w.read(conn, r) {
			return
		}
		body := map[bool]string{false: id}[r.Method == http.MethodHead]
		fmt.Fprint(conn, strings.NewReplacer("ID", id, "BODY", body).Replace(act.text))
		switch act.then {
		case "close":
			return
		case "reset":
			if tcp, ok := conn.(*net.TCPConn); ok {
				_ = tcp.SetLinger(0) // a plain close will do too
			}
			return
		case "half-close":
			_ = conn.(interface{ CloseWrite() error }).CloseWrite() // the gateway may have closed first
			_, _ = io.Copy(io.Discard, conn)
			return
		}
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			return
		}
	}
}

// read checks that a body is its own request's, and whole.
func (w *wayward) read(conn net.Conn, r *http.Request) bool {
	if r.Header["Expect"] != nil {
		fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	body, err := io.ReadAll(r.Body)
	if id := r.Header.Get("X-Id"); err == nil && (strings.ReplaceAll(string(body), id, "") != "" || fmt.Sprint(len(body)) != r.Header.Get("X-Length")) {
		w.t.Errorf("request %s came with a body of %d bytes, %.40q", id, len(body), body)
	}
	return err == nil
}

// order is one request that a client is to make.
type order struct {
	id, method, act, body string
	chunked               bool
	header                http.Header
}

func newOrder(id int, random *rand.Rand, names []string) order {
	o := order{id: fmt.Sprintf("%08d", id), act: names[random.IntN(len(names))], header: http.Header{}}
	o.method = []string{"GET", "GET", "HEAD", "POST", "POST", "PUT", "DELETE"}[random.IntN(7)]
	if o.method[0] == 'P' || random.IntN(20) == 0 {
		o.body, o.chunked = strings.Repeat(o.id, []int{0, 1, 100, 1500, 20_000}[random.IntN(5)]), random.IntN(3) == 0
	}
	switch random.IntN(8) {
	case 0:
		o.header.Set("Cookie", strings.Repeat("c", 9000))
	case 1:
		o.header.Set("Idempotency-Key", o.id)
	case 2:
		if o.body != "" {
			o.header.Set("Expect", "100-continue")
		}
	}
	o.header.Set("X-Id", o.id)
	o.header.Set("X-Length", fmt.Sprint(len(o.body)))
	return o
}

// asker sends an order, and never sends it again. The status is 0 if no whole answer comes.
type asker func(o order) testserver.Answer

func overHTTP1(t *testing.T, addr, version string) asker {
	var conn net.Conn
	var from *bufio.Reader
	return func(o order) testserver.Answer {
		if conn == nil {
			conn = dial(t, addr)
			from = bufio.NewReader(conn)
		}
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		var text strings.Builder
		fmt.Fprintf(&text, "%s /%s HTTP/%s\r\nHost: test\r\n", o.method, o.act, version)
		check(t, o.header.Write(&text))
		if o.chunked && version == "1.1" {
			text.WriteString("Transfer-Encoding: chunked\r\n\r\n")
			fmt.Fprint(httputil.NewChunkedWriter(&text), o.body)
			text.WriteString("0\r\n\r\n")
		} else {
			fmt.Fprintf(&text, "Content-Length: %d\r\n\r\n%s", len(o.body), o.body)
		}
		_, _ = io.WriteString(conn, text.String())                              // the read fails too
		answer, err := http.ReadResponse(from, &http.Request{Method: o.method}) //nolint:bodyclose // whole closes it
		for err == nil && answer.StatusCode < http.StatusOK {
			if id := answer.Header.Get("X-Id"); version == "1.0" || id != "" && id != o.id {
				t.Errorf("request %s over HTTP/%s got a %d for %q", o.id, version, answer.StatusCode, id)
			}
			answer, err = http.ReadResponse(from, &http.Request{Method: o.method}) //nolint:bodyclose // whole closes it
		}
		got := whole(answer, err)
		if got.Status == 0 || answer.Close {
			conn.Close()
			conn = nil
		}
		return got
	}
}

func overHTTP2(t *testing.T, url string) asker {
	client := clientFrom(t, "127.0.0.1", true)
	return func(o order) testserver.Answer {
		r := must(http.NewRequest(o.method, url+"/"+o.act, strings.NewReader(o.body)))
		if r.Header, r.GetBody = o.header, nil; o.chunked {
			r.ContentLength, r.Body = -1, io.NopCloser(strings.NewReader(o.body))
		}
		return whole(client.Do(r))
	}
}

func whole(answer *http.Response, err error) testserver.Answer {
	if err != nil {
		return testserver.Answer{}
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err != nil {
		return testserver.Answer{}
	}
	return testserver.Answer{Status: answer.StatusCode, Header: answer.Header, Body: string(body)}
}

// answerFrom sends a request on a new connection, and returns the first answer.
func answerFrom(t *testing.T, source, addr, text string) testserver.Answer {
	t.Helper()
	return whole(http.ReadResponse(bufio.NewReader(open(t, source, addr, text)), nil))
}

// crowd has some clients of each protocol make their orders, and checks every answer.
func (w *wayward) crowd(g *testserver.Gateway, clients, each int, next func(id int, random *rand.Rand) order) {
	t := w.t
	var running sync.WaitGroup
	var sound tally
	orders := make([]order, clients*each)
	for client := range clients {
		ask := []asker{overHTTP1(t, g.Addr, "1.1"), overHTTP2(t, g.URL), overHTTP1(t, g.Addr, "1.1"), overHTTP1(t, g.Addr, "1.0")}[client%4]
		running.Go(func() {
			random := rand.New(rand.NewPCG(25, uint64(client)))
			for id := client * each; id < (client+1)*each; id++ {
				o := next(id, random)
				orders[id] = o
				answer := ask(o)
				body, failed := answer.Body, answer.Status == 0 || answer.Status == http.StatusBadGateway
				if !failed && (answer.Header.Get("X-Id") != o.id || body != "" && body != o.id) {
					t.Errorf("%s /%s, request %s, got %d for %q with %.40q", o.method, o.act, o.id, answer.Status, answer.Header.Get("X-Id"), body)
				}
				if acts[o.act].sound {
					sound.add(map[bool]int{false: http.StatusOK}[failed])
				}
			}
		})
	}
	running.Wait()
	for _, o := range orders {
		most := 1
		if o.body == "" && (o.method == http.MethodGet || o.method == http.MethodHead) {
			most = 2
		}
		if runs := w.runsOf(o.id); runs > most {
			t.Errorf("%s /%s, request %s, ran %d times", o.method, o.act, o.id, runs)
		}
	}
	// A sound request can fail by crossing the close that an earlier one has caused.
	if sound.of(0)*10 > sound.of(http.StatusOK) {
		t.Errorf("the sound requests got %v", &sound)
	}
	expect(t, "the gateway has panicked", strings.Contains(g.Output(), "panic"), false)
}

func TestEachClientGetsItsOwnAnswerOrAnError(t *testing.T) {
	needLinux(t)
	names, each := slices.Sorted(maps.Keys(acts)), 60
	if *full {
		each = 2000
	}
	for name, c := range map[string]struct {
		secure bool
		rule   string
	}{"plain": {false, "limit: unlimited"}, "TLS": {true, "limit: unlimited"}, "in flight": {false, "limit: 1000 in flight"}} {
		t.Run(name, func(t *testing.T) {
			w, g := startWayward(t, c.secure, c.rule)
			w.crowd(g, 24, each, func(id int, random *rand.Rand) order { return newOrder(id, random, names) })
		})
	}
}

func TestBytesAfterA204AnswerNobody(t *testing.T) {
	w, g := startWayward(t, false, "limit: unlimited")
	each := 50
	if *full {
		each = 1050
	}
	w.crowd(g, 120, each, func(id int, random *rand.Rand) order {
		o := newOrder(id, random, []string{"extra-after-204", "plain"})
		if o.chunked = o.body != ""; !o.chunked {
			o.header.Set("Cookie", strings.Repeat("c", 9000))
		}
		return o
	})
}

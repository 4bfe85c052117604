//go:build unix

package upstream_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/internal/upstream"
)

const (
	// patience ends the wait for something that will never happen.
	patience = 30 * time.Second

	okay   = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	chunks = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// line is a pool, with an upstream whose every move the test makes.
type line struct {
	*testing.T
	pool                 *upstream.Pool
	socket               *net.TCPListener
	timeout, idleTimeout time.Duration
	// tls is the upstream's, if it has any.
	tls *tls.Config
	// accepted has the connections that are ready for HTTP/1.1.
	accepted chan net.Conn
}

func newLine(t *testing.T) *line { return lineOn(t, upstream.NewPool(9), nil) }

func lineOn(t *testing.T, pool *upstream.Pool, settings *tls.Config) *line {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(pool.Close)
	t.Cleanup(func() { socket.Close() })
	l := &line{T: t, pool: pool, socket: socket, timeout: patience, idleTimeout: time.Hour, tls: settings, accepted: make(chan net.Conn, 99)}
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			if settings == nil {
				l.accepted <- conn
			} else if secured := l.shakeHands(conn); secured != nil {
				l.accepted <- secured
			}
		}
	}()
	return l
}

// shakeHands returns nil for a connection that only asks for HTTP/2.
func (l *line) shakeHands(conn net.Conn) net.Conn {
	settings, offersHTTP2 := l.tls.Clone(), false
	settings.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offersHTTP2 = slices.Contains(hello.SupportedProtos, "h2")
		return nil, nil
	}
	secured := tls.Server(&corked{Conn: conn}, settings)
	if secured.Handshake() != nil || offersHTTP2 {
		return nil
	}
	return secured
}

// corked keeps what is written while it holds, so that several TLS records arrive together.
type corked struct {
	net.Conn
	holds bool
	held  []byte
}

func (c *corked) Write(p []byte) (int, error) {
	if c.held = append(c.held, p...); c.holds {
		return len(p), nil
	}
	_, err := c.Conn.Write(c.held)
	c.held = nil
	return len(p), err
}

func withAndWithoutTLS(t *testing.T, test func(t *testing.T, newLine func() *line)) {
	t.Run("plain", func(t *testing.T) { test(t, func() *line { return newLine(t) }) })
	t.Run("TLS", func(t *testing.T) {
		certificate := testserver.NewCertificate(t)
		pair, err := tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile)
		check(t, err)
		test(t, func() *line {
			pool := upstream.NewPool(9)
			pool.TLS = &tls.Config{RootCAs: certificate.Pool}
			return lineOn(t, pool, &tls.Config{Certificates: []tls.Certificate{pair}})
		})
	})
}

func (l *line) server() *upstream.Server {
	address := &url.URL{Scheme: "http", Host: l.socket.Addr().String()}
	if l.tls != nil {
		address.Scheme = "https"
	}
	return l.pool.Server(address, l.timeout, l.idleTimeout)
}

// send returns where the response's body, or the error, will be.
func (l *line) send(ctx context.Context, method, body string) <-chan any {
	out, err := http.NewRequestWithContext(ctx, method, "/", strings.NewReader(body))
	check(l, err)
	out.Header.Set("Idempotency-Key", "1")
	return l.call(out)
}

func (l *line) call(out *http.Request) <-chan any {
	result, server := make(chan any, 1), l.server()
	go func() {
		var text []byte
		answer, err := server.RoundTrip(out, &upstream.Call{})
		if err == nil {
			text, err = io.ReadAll(answer.Body)
			answer.Body.Close()
		}
		if err != nil {
			result <- err
		} else {
			result <- string(text)
		}
	}()
	return result
}

func (l *line) next() (conn net.Conn) {
	l.Helper()
	select {
	case conn = <-l.accepted:
		check(l, conn.SetDeadline(time.Now().Add(patience)))
	case <-time.After(patience):
		l.Fatal("no connection came")
	}
	return conn
}

// accept returns the next connection, once it has brought a request.
func (l *line) accept() net.Conn {
	l.Helper()
	conn := l.next()
	l.receive(conn)
	return conn
}

func (l *line) receive(conn net.Conn) {
	l.Helper()
	r, err := http.ReadRequest(bufio.NewReader(conn))
	check(l, err)
	_, err = io.ReadAll(r.Body)
	check(l, err)
}

func (l *line) answer(conn net.Conn, text string, result <-chan any) {
	l.Helper()
	fmt.Fprint(conn, text)
	if got := <-result; got != "ok" {
		l.Fatalf("got %v, want ok", got)
	}
}

// idle returns the upstream's end of a connection that has carried one request.
func (l *line) idle() net.Conn {
	l.Helper()
	result := l.send(l.Context(), http.MethodGet, "")
	conn := l.accept()
	l.answer(conn, okay, result)
	return conn
}

func (l *line) awaitClosed(conn net.Conn) {
	l.Helper()
	if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		l.Fatal("the connection is still in use")
	}
}

func TestWhatAnUpstreamSendsUnaskedAnswersNobody(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		const forged = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"
		l := newLine()
		result := l.send(t.Context(), http.MethodGet, "")
		conn := l.accept()
		l.answer(conn, okay+forged, result)
		l.awaitClosed(conn)

		conn = l.idle()
		fmt.Fprint(conn, forged)
		result = l.send(t.Context(), http.MethodPost, "body")
		l.answer(l.accept(), okay, result)
		l.awaitClosed(conn)

		// TLS keeps a second record to itself, where neither the parser nor the kernel shows it.
		l = newLine()
		result = l.send(t.Context(), http.MethodGet, "")
		if secured, ok := l.accept().(*tls.Conn); ok {
			cork := secured.NetConn().(*corked)
			cork.holds = true
			fmt.Fprint(secured, okay)
			cork.holds = false
			l.answer(secured, forged, result)
			l.awaitClosed(secured)
		}
	})
}

func TestAPostPassesOverAConnectionThatWasClosedWhileIdle(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		l := newLine()
		l.idle().Close()
		result := l.send(t.Context(), http.MethodPost, "body")
		l.answer(l.accept(), okay, result)
	})
}

func TestOnlyASafeRequestIsSentAgain(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		for _, c := range []struct {
			method, body, answered string
			again                  bool
		}{{"GET", "", "", true}, {"GET", "", "HTTP/1.1 2", false}, {"GET", "body", "", false}, {"POST", "", "", false}} {
			l := newLine()
			conn := l.idle()
			result := l.send(t.Context(), c.method, c.body)
			l.receive(conn)
			fmt.Fprint(conn, c.answered)
			conn.Close()
			if c.again {
				// A new connection's failure is the upstream's, so this is the last try.
				l.accept().Close()
			}
			if err, failed := (<-result).(error); !failed || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%+v: got %v, want a closed connection", c, err)
			}
		}
	})
}

func TestCancellingClosesTheConnection(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		for _, answered := range []string{"", "HTTP/1.1 200 OK\r\n", chunks + "\r\n2\r\nok\r\n"} {
			l := newLine()
			ctx, cancel := context.WithCancel(t.Context())
			result := l.send(ctx, http.MethodGet, "")
			conn := l.accept()
			fmt.Fprint(conn, answered)
			cancel()
			l.awaitClosed(conn)
			if _, failed := (<-result).(error); !failed {
				t.Errorf("after %q there is no error", answered)
			}
		}
	})
}

func TestTheTimeoutIsOnlyForTheHead(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		l := newLine()
		l.timeout = time.Second
		slow := l.send(t.Context(), http.MethodGet, "")
		slowConn := l.accept()
		fmt.Fprint(slowConn, strings.TrimSuffix(okay, "k"))

		silent := l.send(t.Context(), http.MethodGet, "")
		fmt.Fprint(l.accept(), "HTTP/1.1 200 OK\r\nContent-Le")
		if err, _ := (<-silent).(error); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v, want a timeout", err)
		}
		l.answer(slowConn, "k", slow)
		// A connection that has been watched is as good as any.
		again := l.send(t.Context(), http.MethodGet, "")
		l.receive(slowConn)
		l.answer(slowConn, okay, again)
	})
}

func TestAnEndlessHeadIsRefused(t *testing.T) {
	l := newLine(t)
	result := l.send(t.Context(), http.MethodGet, "")
	go fmt.Fprint(l.accept(), "HTTP/1.1 200 OK\r\nX: ", strings.Repeat("x", 11<<20))
	if got := fmt.Sprint(<-result); !strings.Contains(got, "over 10 MiB") {
		t.Errorf("got %.100s", got)
	}
}

func TestIdleConnectionsAreBounded(t *testing.T) {
	l := lineOn(t, upstream.NewPool(1), nil)
	oldest := l.idle()
	other := lineOn(t, l.pool, nil)
	newest := other.idle()
	l.awaitClosed(oldest)
	l.pool.Close()
	l.awaitClosed(newest)

	l = lineOn(t, upstream.NewPool(1), nil)
	one, oneConn := l.send(t.Context(), http.MethodGet, ""), l.accept()
	two, twoConn := l.send(t.Context(), http.MethodGet, ""), l.accept()
	l.answer(oneConn, okay, one)
	l.answer(twoConn, okay, two)
	l.awaitClosed(oneConn)

	l = newLine(t)
	l.idleTimeout = time.Millisecond
	for range 2 {
		l.awaitClosed(l.idle())
	}
}

func TestARequestIsSentAgainOnlyOnceAndOnANewConnection(t *testing.T) {
	l := newLine(t)
	var idle []net.Conn
	var results []<-chan any
	for range 5 {
		results, idle = append(results, l.send(t.Context(), http.MethodGet, "")), append(idle, l.accept())
	}
	for i, conn := range idle {
		l.answer(conn, okay, results[i])
	}
	result := l.send(t.Context(), http.MethodGet, "")
	l.receive(idle[4])
	idle[4].Close()
	l.answer(l.accept(), okay, result)
}

func TestABodyThatIsOnlyOfferedWaitsToBeAskedFor(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		l := newLine()
		offer := func(body io.Reader) (net.Conn, *http.Request, <-chan any) {
			out, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "/", body)
			check(t, err)
			out.Header.Set("Expect", "100-continue")
			out.ContentLength = -1
			result, conn := l.call(out), l.next()
			r, err := http.ReadRequest(bufio.NewReader(conn))
			check(t, err)
			return conn, r, result
		}
		conn, _, result := offer(iotest.ErrReader(errors.New("the body was read")))
		l.answer(conn, strings.Replace(okay, "200", "413", 1), result)
		l.awaitClosed(conn)

		long := strings.Repeat("x", 100_000)
		conn, r, result := offer(iotest.DataErrReader(strings.NewReader(long)))
		fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
		if got, err := io.ReadAll(r.Body); string(got) != long {
			t.Errorf("the upstream got %d bytes, and %v", len(got), err)
		}
		l.answer(conn, okay, result)
	})
}

func TestAnUploadThatIsNotReadTimesOut(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, newLine func() *line) {
		l := newLine()
		l.timeout = time.Second
		out, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "/", rand.Reader)
		check(t, err)
		out.ContentLength = -1
		if err, _ := (<-l.call(out)).(error); !upstream.IsTimeout(err) {
			t.Errorf("got %v, want a timeout", err)
		}
	})
}

package fastpath

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"time"
)

// Listener returns a listener for server.Serve that serves connections itself.
// For TLS, socket comes from tls.NewListener.
//
// The server must have a Handler, ConnContext, ConnState, ErrorLog,
// ReadHeaderTimeout and IdleTimeout. ConnState hears only of StateActive and
// StateIdle. The caller closes the connections that are open when the server stops.
//
// takeHTTP2, unless it is nil, is offered each HTTP/2 connection before the server gets it.
func Listener(socket net.Listener, server *http.Server, takeHTTP2 func(net.Conn) (taken bool)) net.Listener {
	return listener{socket, server, takeHTTP2}
}

type listener struct {
	net.Listener
	server    *http.Server
	takeHTTP2 func(net.Conn) bool
}

// Accept returns only a lasting error. The server would never shorten its own pause
// after a passing one, since it gets no connection from here.
func (l listener) Accept() (net.Conn, error) {
	const shortestPause, longestPause = 5 * time.Millisecond, time.Second
	for pause := shortestPause; ; {
		socket, err := l.Listener.Accept()
		if err == nil {
			pause = shortestPause
			go l.serve(socket)
			continue
		}
		if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Temporary() { //nolint:staticcheck // net/http asks the same
			return nil, err
		}
		l.server.ErrorLog.Printf("http: Accept error: %v; retrying in %v", err, pause)
		time.Sleep(pause)
		pause = min(2*pause, longestPause)
	}
}

func (l listener) serve(socket net.Conn) {
	ctx := context.WithValue(l.server.ConnContext(context.Background(), socket), http.LocalAddrContextKey, socket.LocalAddr())
	c := &conn{server: l.server, socket: socket, remoteAddr: socket.RemoteAddr().String()}
	c.ctx, c.cancel = context.WithCancel(ctx)
	defer c.cancel()
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		socket.Close()
		if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			l.server.ErrorLog.Printf("http: panic serving %s: %v\n%s", c.remoteAddr, cause, debug.Stack())
		}
	}()
	if secured, ok := socket.(*tls.Conn); ok && !c.shakeHands(secured) {
		// The server finds the handshake over, and speaks HTTP/2 or reports the failure.
		l.passOn(socket, c.tls != nil)
		return
	}
	if unusual := c.serve(); unusual {
		l.passOn(c.rewound(), c.tls == nil && c.in.beginsHTTP2())
	} else {
		socket.Close()
	}
}

func (l listener) passOn(socket net.Conn, isHTTP2 bool) {
	if !isHTTP2 || l.takeHTTP2 == nil || !l.takeHTTP2(socket) {
		HandOver(l.server.Serve, socket)
	}
}

// shakeHands reports whether the client has agreed on HTTP/1.
func (c *conn) shakeHands(secured *tls.Conn) bool {
	_ = secured.SetDeadline(time.Now().Add(c.server.ReadHeaderTimeout)) // the handshake reports a closed connection
	if secured.HandshakeContext(c.ctx) != nil {
		return false
	}
	_ = secured.SetDeadline(time.Time{})
	c.tls = new(secured.ConnectionState())
	return c.tls.NegotiatedProtocol == "" || c.tls.NegotiatedProtocol == "http/1.1"
}

// Package server runs an application's listeners, and drains them at the end.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/descriptors"
	"github.com/sluice/sluice/internal/fastpath"
	"github.com/sluice/sluice/internal/observe/counters"
)

const (
	// MaxHeaderBytes bounds a request's line and headers.
	MaxHeaderBytes = 64 << 10

	headerTimeout = 10 * time.Second
	closeTimeout  = 5 * time.Second

	// net/http would otherwise keep a buffer of 1 MiB for each HTTP/2 client that asks.
	maxFrameBytes = 16 << 10
)

var tlsProtocols = []string{"h2", "http/1.1"}

// Listener is a socket and what answers on it.
type Listener struct {
	// Name is for the log. The public listener has none.
	Name    string
	Socket  net.Listener
	Handler http.Handler
	// TLS serves with the configuration's certificate, or else with what Certificates returns.
	TLS bool
	// Certificates, if set, returns the listener's own, and the authorities that each client needs one from, if any.
	Certificates func() (*tls.Certificate, *x509.CertPool)
	// Admin keeps the listener open until the others have drained, and gives it
	// connections of its own, so that probes are answered when the others are full.
	Admin bool
	// FastPath serves plain HTTP/1.1 without net/http's server, unless the configuration forbids that.
	FastPath bool
	// GRPC, if set, makes the server for the connections on the fast path that speak only HTTP/2.
	// Under net/http, a gRPC call costs several times as much as its decision.
	GRPC func(...grpc.ServerOption) *grpc.Server
}

// Listen opens a TCP socket for a Listener.
func Listen(address string) (net.Listener, error) {
	var config net.ListenConfig
	// Go would choose Multipath TCP, whose sockets ignoreNewConnections cannot filter.
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", address)
}

// Run answers until ctx ends or a listener fails. When ctx ends it keeps serving
// for the shutdown delay, drains for at most the drain timeout, and closes the application.
func Run(ctx context.Context, a *app.App, listeners ...Listener) error {
	store := a.StoreName()
	a.CheckStore(ctx)
	clients, operators := newTables(a)
	var closing atomic.Bool
	var servers, clientServers []*http.Server
	var callServers []callServer
	var toDrain []net.Listener
	failed := make(chan error, len(listeners))
	for _, l := range listeners {
		server := newServer(a)
		server.Handler = guard{l.Handler, server.IdleTimeout, &closing}
		servers = append(servers, server)
		open := operators
		if !l.Admin {
			open, toDrain, clientServers = clients, append(toDrain, l.Socket), append(clientServers, server)
		}
		l.Socket = guardedListener{l.Socket, open, server.IdleTimeout}
		l.FastPath = l.FastPath && a.Current().Config.FastPath
		a.Logger.Info(strings.TrimSpace(l.Name+" listening"), "address", l.Socket.Addr().String(), "tls", l.TLS, "store", store)
		var takeHTTP2 func(net.Conn) bool
		if l.FastPath && l.GRPC != nil {
			calls := newCallServer(l.GRPC, server.IdleTimeout, &closing)
			defer calls.Stop()
			callServers = append(callServers, calls)
			takeHTTP2 = calls.take
		}
		go func() { failed <- l.serve(server, takeHTTP2) }()
	}

	var err error
	select {
	case err = <-failed:
	case err = <-a.Unfit():
	case <-ctx.Done():
		closing.Store(true)
		drain(a, toDrain, clientServers, callServers, clients)
	}
	for _, server := range servers {
		server.Close()
	}
	endRequests(a, clients, operators)

	last, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if closeErr := a.Close(last); closeErr != nil {
		a.Logger.Error("the store did not close cleanly", "error", closeErr)
	}
	return err
}

func newTables(a *app.App) (clients, operators *table) {
	forOperators, forClients, besideLookups := descriptors.ForOperators(), descriptors.ForClients(false), descriptors.ForClients(true)
	clients = newTable(&a.Monitor().Connections, func() bounds {
		cfg, fitting := a.Current().Config, forClients
		if keys := cfg.Identity.APIKeys; keys != nil && keys.Lookup != nil {
			fitting = besideLookups
		}
		return bounds{total: cmp.Or(cfg.MaxConnections, fitting), perClient: cfg.MaxConnectionsPerClient, proxies: &cfg.Proxies}
	})
	operators = newTable(new(counters.Connections), func() bounds {
		return bounds{total: forOperators, proxies: &a.Current().Config.Proxies}
	})
	return clients, operators
}

func newServer(a *app.App) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes}, ConnContext: withConn, ConnState: followState,
		ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: MaxHeaderBytes, IdleTimeout: a.Current().Config.IdleTimeout,
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return a.Current().Config.Certificate, nil
		}},
		ErrorLog: slog.NewLogLogger(serverLog{a.Logger.Handler()}, slog.LevelError),
	}
}

func (l Listener) serve(server *http.Server, takeHTTP2 func(net.Conn) bool) error {
	if l.Certificates != nil {
		server.TLSConfig = &tls.Config{GetConfigForClient: l.ownTLS}
	}
	socket := l.Socket
	if l.TLS {
		server.TLSConfig.NextProtos = tlsProtocols
		socket = tls.NewListener(socket, server.TLSConfig.Clone())
	}
	if l.FastPath {
		socket = fastpath.Listener(socket, server, takeHTTP2)
	}
	return server.Serve(socket)
}

func (l Listener) ownTLS(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	ourConn(hello.Conn).offersHTTP1.Store(slices.Contains(hello.SupportedProtos, "http/1.1"))
	own, authorities := l.Certificates()
	config := &tls.Config{Certificates: []tls.Certificate{*own}, ClientCAs: authorities, NextProtos: tlsProtocols}
	if authorities != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

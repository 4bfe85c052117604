package gateway

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	headerTimeout = 10 * time.Second
	closeTimeout  = 5 * time.Second
)

// Door is a listener and what answers on it.
type Door struct {
	// Name is for the log. The public door has none.
	Name     string
	Listener net.Listener
	Handler  http.Handler
	// TLS serves with the configuration's certificate.
	TLS bool
	// OutlastsDrain keeps the door open until the others have drained.
	OutlastsDrain bool
}

// PublicDoor returns the door of the proxy.
func (g *Gateway) PublicDoor(listener net.Listener) Door {
	return Door{Listener: listener, Handler: g, TLS: g.current.Load().Config.Certificate != nil}
}

// ServeDoors answers until ctx ends or a listener fails. When ctx ends it keeps serving
// for the shutdown delay, drains for at most the drain timeout, and closes the gateway.
func (g *Gateway) ServeDoors(ctx context.Context, doors ...Door) error {
	store := g.current.Load().Config.Store.Redacted()
	if err := g.store.Ping(ctx); err != nil && ctx.Err() == nil {
		g.logger.Error("cannot use the store; until it answers, each rule's on_store_error decides", "store", store, "error", err)
	}
	// Cancelling requests is the only way to end upgraded connections.
	requests, cancelRequests := context.WithCancel(context.Background())
	defer cancelRequests()
	var active sync.WaitGroup
	var servers, toDrain []*http.Server
	failed := make(chan error, len(doors))
	for _, door := range doors {
		server := g.newServer(door.Handler)
		server.BaseContext = func(net.Listener) context.Context { return requests }
		if servers = append(servers, server); !door.OutlastsDrain {
			server.Handler, toDrain = counted(door.Handler, &active), append(toDrain, server)
		}
		server.Handler = limitStalls(server.Handler, server.IdleTimeout)
		door.Listener = patientListener{door.Listener, server.IdleTimeout}
		g.logger.Info(strings.TrimSpace(door.Name+" listening"), "address", door.Listener.Addr().String(), "tls", door.TLS, "store", store)
		go func() { failed <- door.serve(server) }()
	}

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		g.drain(toDrain, &active)
	}
	cancelRequests()
	for _, server := range servers {
		server.Close()
	}

	closing, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if closeErr := g.Close(closing); closeErr != nil {
		g.logger.Warn("the store did not close in time", "error", closeErr)
	}
	return err
}

func (g *Gateway) newServer(handler http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler: handler, Protocols: &protocols,
		ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes, IdleTimeout: g.current.Load().Config.IdleTimeout,
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.current.Load().Config.Certificate, nil
		}},
		ErrorLog: slog.NewLogLogger(serverLog{g.logger.Handler()}, slog.LevelError),
	}
}

func (d Door) serve(server *http.Server) error {
	if d.TLS {
		return server.ServeTLS(d.Listener, "", "")
	}
	return server.Serve(d.Listener)
}

func counted(handler http.Handler, active *sync.WaitGroup) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		active.Add(1)
		defer active.Done()
		handler.ServeHTTP(w, r)
	})
}

func (g *Gateway) drain(servers []*http.Server, active *sync.WaitGroup) {
	cfg := g.current.Load().Config
	g.stopping.Store(true)
	g.logger.Info("shutting down", "delay", cfg.ShutdownDelay, "drain_timeout", cfg.DrainTimeout)
	time.Sleep(cfg.ShutdownDelay)

	ctx, cancel := context.WithTimeout(context.Background(), cfg.DrainTimeout)
	defer cancel()
	var shutdowns errgroup.Group
	for _, server := range servers {
		shutdowns.Go(func() error { return server.Shutdown(ctx) })
	}
	if shutdowns.Wait() == nil {
		// Shutdown does not wait for upgraded connections.
		drained := make(chan struct{})
		go func() {
			active.Wait()
			close(drained)
		}()
		select {
		case <-drained:
			return
		case <-ctx.Done():
		}
	}
	g.logger.Warn("the drain timeout has passed; closing the remaining connections")
}

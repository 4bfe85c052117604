package gateway

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	headerTimeout = 10 * time.Second
	closeTimeout  = 5 * time.Second
)

// Serve answers on listener until ctx ends. It then keeps serving for the
// shutdown delay, drains for at most the drain timeout, and closes the gateway.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	cfg := g.current.Load().config
	// Cancelling requests is the only way to end upgraded connections.
	requests, cancelRequests := context.WithCancel(context.Background())
	defer cancelRequests()
	var active sync.WaitGroup
	server := g.newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		active.Add(1)
		defer active.Done()
		g.ServeHTTP(w, r)
	}))
	server.BaseContext = func(net.Listener) context.Context { return requests }

	if err := g.store.Ping(ctx); err != nil && ctx.Err() == nil {
		g.logger.Error("cannot use the store; until it answers, each rule's on_store_error decides", "store", cfg.Store.Redacted(), "error", err)
	}
	g.logger.Info("listening", "address", listener.Addr().String(), "tls", cfg.Certificate != nil, "store", cfg.Store.Redacted())
	failed := make(chan error, 1)
	go func() {
		if cfg.Certificate != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		g.drain(server, &active)
	}
	cancelRequests()
	server.Close()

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
		ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes, IdleTimeout: g.current.Load().config.IdleTimeout,
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.current.Load().config.Certificate, nil
		}},
		ErrorLog: slog.NewLogLogger(serverLog{g.logger.Handler()}, slog.LevelError),
	}
}

func (g *Gateway) drain(server *http.Server, active *sync.WaitGroup) {
	cfg := g.current.Load().config
	g.logger.Info("shutting down", "delay", cfg.ShutdownDelay, "drain_timeout", cfg.DrainTimeout)
	time.Sleep(cfg.ShutdownDelay)

	ctx, cancel := context.WithTimeout(context.Background(), cfg.DrainTimeout)
	defer cancel()
	if server.Shutdown(ctx) == nil {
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

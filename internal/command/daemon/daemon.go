// Package daemon is a running Sluice: the gateway with its listeners, its log and its reloads.
package daemon

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/api/decide"
	"github.com/sluice/sluice/internal/api/envoy"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/check"
	"github.com/sluice/sluice/internal/observe/logpipe"
	"github.com/sluice/sluice/internal/observe/tracing"
	"github.com/sluice/sluice/internal/proxy"
	"github.com/sluice/sluice/internal/server"
)

// logPatience is how long a message waits to be written, so that it is out before a crash or an exit.
const logPatience = 100 * time.Millisecond

// Options are a daemon's surroundings.
type Options struct {
	// Load reads the configuration, at the start and at each reload. It passes
	// beforeRead on as its config.Options.BeforeRead.
	Load func(beforeRead func(path string)) (*config.Config, error)
	// Listen defaults to listening on a TCP address.
	Listen func(address string) (net.Listener, error)
	// Hangups asks for reloads. It may be nil.
	Hangups <-chan os.Signal
	// Stdout gets the access log, and Stderr the log.
	Stdout, Stderr io.Writer
	// ShowsToken prints a token that is made here to Stdout. Otherwise it goes to a file.
	ShowsToken bool
	// Version is shown in the list of replicas.
	Version string
	// DefaultsToFile is as in app.Options, and sets Spools too.
	DefaultsToFile bool
}

// Daemon is a gateway whose listeners are bound.
type Daemon struct {
	App *app.App
	// Proxy answers on the public listener.
	Proxy *proxy.Proxy
	// URL is the public listener's. Each is empty if its listener is closed.
	URL, DecisionsURL, EnvoyURL, AdminURL string

	options   Options
	log       *logpipe.Writer
	logger    *slog.Logger
	level     slog.LevelVar
	listeners []server.Listener
	// tracer is nil if tracing is off.
	tracer *tracing.Tracer
	token  atomic.Pointer[string]

	reloading sync.Mutex
	// read is the files as the last load found them, whether or not it succeeded.
	read      fingerprints
	madeToken bool
	// tokenFile has a token that was made here, if there is such a file.
	tokenFile string
}

// New loads the configuration and binds its listeners. Call Run next, which releases them.
func New(options Options) (*Daemon, error) {
	if options.Listen == nil {
		options.Listen = server.Listen
	}
	d := &Daemon{options: options}
	cfg, err := d.load()
	if err != nil {
		return nil, err
	}
	d.level.Set(cfg.Log.Level)
	d.log = logpipe.New(options.Stderr, logPatience)
	if handlerOptions := (&slog.HandlerOptions{Level: &d.level}); cfg.Log.JSON {
		d.logger = slog.New(slog.NewJSONHandler(d.log, handlerOptions))
	} else {
		d.logger = slog.New(slog.NewTextHandler(d.log, handlerOptions))
	}
	d.warn(cfg)
	d.tracer = tracing.New(cfg, d.logger)
	surroundings := app.Options{
		Logger: d.logger, AccessLog: options.Stdout, Unsent: options.Stderr, Version: options.Version,
		DefaultsToFile: options.DefaultsToFile, Spools: options.DefaultsToFile,
	}
	if d.tracer != nil {
		surroundings.Tracer = d.tracer
	}
	d.App, err = app.New(cfg, surroundings)
	if err != nil {
		d.tracer.Close()
		return nil, err
	}
	d.App.Monitor().WatchLog("main", d.log.Dropped)
	d.Proxy = proxy.New(d.App)
	if err := d.listen(cfg); err != nil {
		for _, l := range d.listeners {
			l.Socket.Close()
		}
		d.App.Close(context.Background())
		d.tracer.Close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) listen(cfg *config.Config) error {
	if cfg.Listen != "" {
		socket, err := d.options.Listen(cfg.Listen)
		if err != nil {
			return err
		}
		d.URL = d.add(server.Listener{Socket: socket, Handler: d.Proxy, TLS: cfg.Certificate != nil, FastPath: true})
	}
	if cfg.Decisions.Listen != "" {
		socket, err := d.options.Listen(cfg.Decisions.Listen)
		if err != nil {
			return fmt.Errorf("decisions: %w", err)
		}
		d.DecisionsURL = d.add(server.Listener{Name: "decisions", Socket: socket, Handler: decide.New(d.App), FastPath: true})
	}
	if cfg.Envoy.Listen != "" {
		socket, err := d.options.Listen(cfg.Envoy.Listen)
		if err != nil {
			return fmt.Errorf("envoy: %w", err)
		}
		service := envoy.New(d.App)
		d.EnvoyURL = d.add(server.Listener{
			Name: "envoy", Socket: socket, Handler: service, FastPath: true, GRPC: service.NewGRPCServer, TLS: cfg.Envoy.Certificate != nil,
			Certificates: func() (*tls.Certificate, *x509.CertPool) {
				current := &d.App.Current().Config.Envoy
				return current.Certificate, current.ClientCAs
			},
		})
	}
	if cfg.Admin.Listen != "" {
		socket, err := d.options.Listen(cfg.Admin.Listen)
		if err != nil {
			return fmt.Errorf("admin: %w", err)
		}
		handler := admin.New(admin.Config{App: d.App, Reload: d.Reload, Token: func() string { return *d.token.Load() }})
		d.AdminURL = d.add(server.Listener{Name: "admin", Socket: socket, Handler: handler, Admin: true})
	}
	return nil
}

// add returns the listener's URL, as seen from this machine.
func (d *Daemon) add(l server.Listener) string {
	d.listeners = append(d.listeners, l)
	addr := *l.Socket.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if l.TLS {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// Run serves, and reloads when asked to or when a file changes, until ctx ends and the drain is over.
func (d *Daemon) Run(ctx context.Context) error {
	d.adoptToken(d.App.Current().Config)
	defer d.stopUsingToken()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer d.tracer.Close()
	go d.watch(ctx)
	return server.Run(ctx, d.App, d.listeners...)
}

func (d *Daemon) warn(cfg *config.Config) {
	for _, warning := range check.Warnings(cfg) {
		d.logger.Warn(warning.String())
	}
}

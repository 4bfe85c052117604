package identity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

const (
	refreshEvery = 5 * time.Minute
	// Unknown key ids cause at most one fetch in this time, however many come.
	demandEvery  = 5 * time.Second
	firstRetry   = 500 * time.Millisecond
	longestRetry = 30 * time.Second
	fetchTimeout = 10 * time.Second
	// A request with an unknown key id waits at most this long for a fetch.
	requestPatience = time.Second
)

var errNoKeys = errors.New("the JWKS has no keys")

// remoteKeys keeps the last good JWKS of a URL, and refreshes it.
type remoteKeys struct {
	url     string
	logger  *slog.Logger
	client  *http.Client
	current atomic.Pointer[KeySet]
	users   atomic.Int32

	cancel  context.CancelFunc
	stopped chan struct{}
	demand  chan struct{}

	mu sync.Mutex
	// fetched closes when the fetch that is asked for or under way ends. It is nil between fetches.
	fetched    chan struct{}
	lastDemand time.Time
	failure    error
}

// jwksTransport is replaced by tests that run on a fake clock.
var jwksTransport = func() http.RoundTripper {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
}

func startRemoteKeys(jwksURL string, logger *slog.Logger) *remoteKeys {
	ctx, cancel := context.WithCancel(context.Background())
	k := &remoteKeys{
		url: jwksURL, logger: logger, client: &http.Client{Transport: jwksTransport(), Timeout: fetchTimeout},
		cancel: cancel, stopped: make(chan struct{}), demand: make(chan struct{}, 1), fetched: make(chan struct{}),
	}
	go k.run(ctx)
	return k
}

func (k *remoteKeys) stop() {
	k.cancel()
	<-k.stopped
}

func (k *remoteKeys) run(ctx context.Context) {
	defer close(k.stopped)
	for retry := firstRetry; ; {
		err := k.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		k.finish(err)
		pause := refreshEvery
		if err != nil {
			pause, retry = retry, min(2*retry, longestRetry)
		} else {
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-k.demand:
		case <-time.After(pause):
		}
	}
}

func (k *remoteKeys) finish(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fetched != nil {
		close(k.fetched)
		k.fetched = nil
	}
	if empty := errors.Is(err, errNoKeys); empty && !errors.Is(k.failure, errNoKeys) {
		k.logger.Error("no token of this provider is an identity", "error", err)
	} else if err != nil && k.failure == nil {
		k.logger.Error("cannot fetch the JWKS; the last good keys, if any, stay in use", "error", err)
	} else if err == nil && k.failure != nil {
		k.logger.Info("the JWKS is back")
	}
	k.failure = err
}

// refresh returns the keys after a brief wait for a fetch, if one is due. While
// the server is failing, only the retries go to it and nobody waits.
func (k *remoteKeys) refresh(ctx context.Context) *KeySet {
	k.mu.Lock()
	if k.fetched == nil && k.failure == nil && time.Since(k.lastDemand) >= demandEvery {
		k.fetched, k.lastDemand = make(chan struct{}), time.Now()
		select {
		case k.demand <- struct{}{}:
		default:
		}
	}
	fetched := k.fetched
	k.mu.Unlock()
	if fetched != nil {
		select {
		case <-fetched:
		case <-k.stopped:
		case <-ctx.Done():
		case <-time.After(requestPatience):
		}
	}
	return k.current.Load()
}

func (k *remoteKeys) fetch(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, k.url, nil)
	if err != nil {
		return errors.New("the URL is not valid")
	}
	response, err := k.client.Do(request)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err // without the URL, whose query may hold a secret
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("its server answered %d", response.StatusCode)
	}
	document, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, MaxJWKSBytes))
	if err != nil {
		return fmt.Errorf("reading at most 1 MiB of it: %w", err)
	}
	// The same keys stay the same KeySet, which keeps verified tokens cached.
	last := k.current.Load()
	if last != nil && !last.IsEmpty() && bytes.Equal(last.document, document) {
		return nil
	}
	keys, err := ParseKeySet(document)
	// A provider withdraws its last key by listing none.
	if keys != nil && (last != nil || !keys.IsEmpty()) {
		k.current.Store(keys)
	}
	if keys != nil && keys.IsEmpty() {
		return errors.Join(errNoKeys, err)
	}
	return err
}

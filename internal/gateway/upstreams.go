package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/config"
)

// An upstream that refuses a connection is passed over for this long.
const restAfterRefusal = 5 * time.Second

// upstreams sends a route's requests to its upstreams in turn.
type upstreams struct {
	targets []*target
	turn    atomic.Uint32
	origin  time.Time
}

type target struct {
	scheme, host, basePath string
	transport              http.RoundTripper
	// restUntil counts from the origin.
	restUntil atomic.Int64
}

func newUpstreams(route *config.Route, pool *transports) *upstreams {
	u := &upstreams{origin: time.Now()}
	for _, address := range route.Upstreams {
		t := &target{scheme: address.Scheme, host: address.Host, basePath: strings.TrimRight(address.EscapedPath(), "/")}
		h2c := t.scheme == "h2c"
		if t.transport = pool.get(transportKind{route.Timeout, h2c}); h2c {
			t.scheme = "http"
		}
		u.targets = append(u.targets, t)
	}
	return u
}

// RoundTrip moves on to another upstream only when one took no connection, so
// that none of the request has been sent or read.
func (u *upstreams) RoundTrip(request *http.Request) (response *http.Response, err error) {
	path := exchangeOf(request.Context()).path
	if len(u.targets) == 1 {
		return u.targets[0].send(request, path)
	}
	for _, t := range u.inTurn() {
		attempt := request.WithContext(request.Context())
		if attempt.URL = new(*request.URL); request.Body != nil {
			attempt.Body = io.NopCloser(request.Body)
		}
		if response, err = t.send(attempt, path); !isDialError(err) || request.Context().Err() != nil {
			break
		}
		t.restUntil.Store(int64(time.Since(u.origin) + restAfterRefusal))
	}
	return response, err
}

// inTurn returns the targets to try: the healthy in rotation, then the resting.
func (u *upstreams) inTurn() []*target {
	now := int64(time.Since(u.origin))
	var healthy, resting []*target
	for _, t := range u.targets {
		if t.restUntil.Load() > now {
			resting = append(resting, t)
		} else {
			healthy = append(healthy, t)
		}
	}
	first := int((u.turn.Add(1) - 1) % uint32(max(1, len(healthy))))
	return append(append(healthy[first:], healthy[:first]...), resting...)
}

func (t *target) send(request *http.Request, path string) (*http.Response, error) {
	path = t.basePath + path
	u := request.URL
	*u = url.URL{Scheme: t.scheme, Host: t.host, Opaque: path, RawQuery: u.RawQuery, ForceQuery: u.ForceQuery}
	// Opaque goes out byte for byte, but one that starts with // would be taken for a host.
	if strings.HasPrefix(path, "//") || strings.Contains(path, " ") {
		u.Opaque, u.RawPath = "", path
		u.Path, _ = url.PathUnescape(path) // the server has parsed it
	}
	return t.transport.RoundTrip(request)
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

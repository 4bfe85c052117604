package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/router"
	"github.com/sluice/sluice/internal/web"
)

const maxHeaderBytes = 64 << 10

// spellings are the limit headers as their specifications write them. Case means
// nothing in HTTP, but people grep for these.
var spellings = func() (pairs [][2]string) {
	for _, name := range []string{
		"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit", "RateLimit-Policy",
		"X-RateLimit-Replenish-Rate", "X-RateLimit-Burst-Capacity", "X-RateLimit-Requested-Tokens",
	} {
		pairs = append(pairs, [2]string{http.CanonicalHeaderKey(name), name})
	}
	return pairs
}()

// exchange is one request's way through the gateway.
type exchange struct {
	web.Writer
	route *router.Route
	// path is the upstream's, after rewrites.
	path string
	// upload is an HTTP/1 request's body, once it is being forwarded.
	upload *watchedBody
	// connected is set once the upstream may have seen the request.
	connected atomic.Bool
	// onAnswer, if set, is called when the upstream's headers arrive.
	onAnswer func()
	status   int
	// record is nil if the access log is off.
	record *accessRecord
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	e, _ := ctx.Value(exchangeKey{}).(*exchange)
	return e
}

// begin returns a request's exchange, and the request that carries it.
func (gen *Generation) begin(w http.ResponseWriter, r *http.Request) (*exchange, *http.Request) {
	e := &exchange{}
	e.Writer = web.Writer{ResponseWriter: w, Finisher: e}
	if gen.access != nil {
		e.record = &accessRecord{start: time.Now()}
	}
	return e, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	gen := g.current.Load()
	e, r := gen.begin(w, r)
	if gen.access != nil {
		// The proxy ends a broken response with a panic.
		defer gen.access.write(r, e)
	}
	if headerBytes(r) > maxHeaderBytes {
		gen.reject(e, http.StatusRequestHeaderFieldsTooLarge, "the headers are over 64 KiB")
		return
	}
	dropHopHeaders(r.Header, gen.Config.Proxies.Header)
	route, path, err := gen.Router.Match(r)
	if e.route = route; err == nil {
		e.path, err = route.Rewriter.Apply(path)
	}
	switch {
	case errors.Is(err, router.ErrNoRoute):
		gen.reject(e, http.StatusNotFound, err.Error())
	case err != nil:
		gen.reject(e, http.StatusBadRequest, err.Error())
	default:
		gen.handlers[route.Index].ServeHTTP(&e.Writer, r)
	}
}

// reject answers a request that cannot come before any rule.
func (gen *Generation) reject(e *exchange, status int, detail string) {
	gen.Board.Route(e.routeName()).CountRequest(httplimit.Invalid)
	web.Error(&e.Writer, status, detail)
}

func (e *exchange) routeName() string {
	if e.route == nil {
		return config.UnmatchedRoute
	}
	return e.route.Name
}

// dropHopHeaders removes the headers that Connection keeps from the upstream, so
// that no rule charges by a cost or a key that the upstream will not see.
func dropHopHeaders(header http.Header, clientIPHeader string) {
	for _, line := range header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			name = strings.TrimSpace(name)
			// The proxy reads these itself.
			if !slices.ContainsFunc([]string{"Connection", "Upgrade", "TE", clientIPHeader}, func(kept string) bool { return strings.EqualFold(kept, name) }) {
				header.Del(name)
			}
		}
	}
}

// headerBytes measures what net/http limits only to within 4 KiB.
func headerBytes(r *http.Request) int {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}

// Finish implements web.Finisher, for every response.
func (e *exchange) Finish(status int, header http.Header) {
	e.status = status
	if e.route != nil {
		for name, values := range e.route.ResponseHeaders {
			if header[name] = values; values[0] == "" {
				delete(header, name)
			}
		}
	}
	for _, pair := range spellings {
		if values, set := header[pair[0]]; set {
			delete(header, pair[0])
			header[pair[1]] = values
		}
	}
	if _, set := header["Content-Type"]; !set {
		// Otherwise net/http would guess one, and could turn an upload into a page.
		header["Content-Type"] = nil
	}
	// In full duplex, net/http cannot reuse a connection whose body the handler left unread.
	if e.upload != nil && !e.upload.ended.Load() && status != http.StatusSwitchingProtocols {
		header.Set("Connection", "close")
	}
}

type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.ended.Store(true)
	}
	return n, err
}

package replay

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/command/replay/logs"
	"github.com/sluice/sluice/internal/payload"
	"github.com/sluice/sluice/internal/request"
)

const (
	maxRemembered      = 4096
	maxRememberedBytes = 512
)

// routing finds requests' routes. It remembers recent ones, since most lines of
// a log repeat a few targets.
type routing struct {
	rules *app.Rules
	// host is that of the requests whose line names none.
	host   string
	recent *simplelru.LRU[requestLine, *routed]
}

func newRouting(rules *app.Rules, host string) routing {
	recent, _ := simplelru.NewLRU[requestLine, *routed](maxRemembered, nil) // the size is positive
	return routing{rules: rules, host: host, recent: recent}
}

type requestLine struct{ method, host, target string }

// routed is a request with its path's values set. Its route is nil if none matches.
type routed struct {
	request http.Request
	route   *app.Route
}

// find returns nil for a target that is no URL.
func (r *routing) find(e *logs.Entry) *routed {
	line := requestLine{e.Method, e.Host, e.Target}
	found, remembered := r.recent.Get(line)
	if !remembered {
		found = r.match(e)
		if found == nil {
			return nil
		}
		// A preflight's route depends on its headers too.
		if e.Method != http.MethodOptions && textBytes(e) <= maxRememberedBytes {
			r.recent.Add(line, found)
		}
	}
	return found
}

// textBytes is what remembering e's target keeps alive, as its fields share one allocation.
func textBytes(e *logs.Entry) int {
	return len(e.Method) + len(e.Host) + len(e.Target) + len(e.User) + len(e.Tenant) + len(e.APIKey) + len(e.Plan)
}

func (r *routing) match(e *logs.Entry) *routed {
	target, err := url.ParseRequestURI(e.Target)
	if err != nil {
		return nil
	}
	found := &routed{request: http.Request{
		Method: e.Method, URL: target, Host: cmp.Or(target.Host, e.Host, r.host), Header: e.Header, Body: http.NoBody,
	}}
	if route, path, err := r.rules.Match(&found.request); err == nil {
		_, err = route.Rewriter.Apply(path)
		if err == nil {
			found.route = route
		}
	}
	found.request.Header = nil
	return found
}

var errNoBody = &payload.Fault{Status: http.StatusBadRequest, Detail: "a log has no bodies"}

// loggedRequest is a request.Request. Its line and its route may be remembered
// from an earlier entry, and the rest is this entry's own.
type loggedRequest struct {
	request.HTTP
	entry *logs.Entry
}

func (l *loggedRequest) Header(name string) []string  { return l.entry.Header[name] }
func (l *loggedRequest) Peer() netip.Addr             { return l.entry.Client.Unmap().WithZone("") }
func (l *loggedRequest) Body() (*payload.Body, error) { return nil, errNoBody }

package proxy

import (
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/upstream"
)

// target is one upstream of one route.
type target struct {
	*upstream.Server
	// name is the upstream's scheme and host, for logs and metrics.
	name, basePath string
	*health
	// check is nil if the route has none.
	check *healthCheck
	probe lastProbe
}

func newTarget(address *url.URL, route *config.Route, pool *upstream.Pool) *target {
	return &target{
		Server: pool.Server(address, route.Timeout, route.UpstreamIdleTimeout),
		name:   address.Scheme + "://" + address.Host, basePath: strings.TrimRight(address.EscapedPath(), "/"),
	}
}

// setPath gives u a path under the target's own, byte for byte.
func (t *target) setPath(u *url.URL, path string) {
	path = t.basePath + path
	*u = url.URL{Opaque: path, RawQuery: u.RawQuery, ForceQuery: u.ForceQuery}
	// An Opaque that starts with // would be taken for a host.
	if strings.HasPrefix(path, "//") || strings.Contains(path, " ") {
		u.Opaque, u.RawPath = "", path
		u.Path, _ = url.PathUnescape(path) // the server has parsed it
	}
}

package proxy

import (
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/request"
)

const (
	forHeader    = "X-Forwarded-For"
	hostHeader   = "X-Forwarded-Host"
	protoHeader  = "X-Forwarded-Proto"
	prefixHeader = "X-Forwarded-Prefix"
	portHeader   = "X-Forwarded-Port"
)

// rewrite gives out, which has none yet, the headers that the upstream gets. Those that Connection names have gone already.
func (f *forwarding) rewrite(in, out *http.Request) {
	for name, values := range in.Header {
		if !isHopHeader(name) {
			out.Header[name] = slices.Clip(values)
		}
	}
	if httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers") {
		out.Header["Te"] = []string{"trailers"}
	}
	// A tunnel of h2c would carry any number of requests, to any path, for one token.
	if protocol := upgradeOf(in.Header); protocol != "" && !strings.Contains(strings.ToLower(protocol), "h2c") {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, []string{protocol}
	}
	f.setForwarded(in, out.Header)
	if !f.Route.PreserveHost {
		out.Host = ""
	}
	out.Header["Via"] = append(slices.Clip(out.Header["Via"]), via(in))
	if f.prefix != "" {
		// A trusted proxy may have stripped a prefix of its own.
		out.Header[prefixHeader] = []string{strings.TrimSuffix(out.Header.Get(prefixHeader), "/") + f.prefix}
	}
	f.TellIdentity(out.Header)
	if f.Span != nil {
		f.Span.Inject(out.Header)
	}
	var withheld []string
	if f.SkippedRules {
		withheld = f.Route.Credentials
	}
	setRouteHeaders(out, f.Route.Route, withheld)
	if out.Header[portHeader] == nil && f.Route.RequestHeaders[portHeader] == nil {
		out.Header[portHeader] = []string{publicPort(out.Header)}
	}
}

func via(in *http.Request) string {
	switch {
	case in.ProtoMajor == 2:
		return "2 sluice"
	case in.ProtoMinor == 0:
		return "1.0 sluice"
	default:
		return "1.1 sluice"
	}
}

// publicPort is the port that the client asked for. Behind a load balancer, it is not the listener's.
func publicPort(header http.Header) string {
	host, _, _ := strings.Cut(header.Get(hostHeader), ",")
	port := host[strings.LastIndexByte(host, ':')+1:]
	if len(port) < len(host) && port != "" && strings.Trim(port, "0123456789") == "" {
		return port
	}
	if scheme, _, _ := strings.Cut(header.Get(protoHeader), ","); strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "wss") {
		return "443"
	}
	return "80"
}

func setRouteHeaders(out *http.Request, route *config.Route, withheld []string) {
	for name, values := range route.RequestHeaders {
		switch {
		case name == "Host":
			out.Host = values[0]
		case values[0] == "" || slices.Contains(withheld, name):
			delete(out.Header, name)
		default:
			out.Header[name] = values
		}
	}
}

// setForwarded says who the client is. What the request said of that is kept
// only if a trusted proxy sent it.
func (f *forwarding) setForwarded(in *http.Request, out http.Header) {
	proxies := &f.Caller.Setup.Proxies
	if !request.Contains(proxies.Trusted, f.Caller.Peer()) {
		for name := range out {
			// Some servers take an underscore for a dash.
			dashed := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
			if name == proxies.Header || dashed == proxies.Header || dashed == "X-Real-Ip" || dashed == "Forwarded" || strings.HasPrefix(dashed, "X-Forwarded-") {
				delete(out, name)
			}
		}
	}
	if peer, _, err := net.SplitHostPort(in.RemoteAddr); err != nil {
		delete(out, forHeader)
	} else {
		out[forHeader] = []string{strings.Join(append(out[forHeader], peer), ", ")}
	}
	if out[hostHeader] == nil {
		out[hostHeader] = []string{in.Host}
	}
	switch {
	case out[protoHeader] != nil:
	case in.TLS != nil:
		out[protoHeader] = []string{"https"}
	default:
		out[protoHeader] = []string{"http"}
	}
}

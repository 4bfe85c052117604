package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	// offerHTTP2Every is how often an https:// server that has chosen HTTP/1.1 is asked again.
	offerHTTP2Every = time.Minute
	// maxSharedDials bounds the sockets of an h2c:// server that is slow to connect. Its requests do not count as connections.
	maxSharedDials = 4
)

var errNotHTTP2 = errors.New("the server does not speak HTTP/2")

func (s *Server) triesHTTP2(out *http.Request) bool {
	if s.http2 == nil || s.host.tls == nil {
		return s.http2 != nil
	}
	if out.Header["Upgrade"] != nil {
		return false
	}
	// One request finds out for all.
	declined, now := s.host.declinedHTTP2.Load(), time.Now().UnixNano()
	return declined == 0 || time.Duration(now-declined).Abs() >= offerHTTP2Every && s.host.declinedHTTP2.CompareAndSwap(declined, now)
}

// callKey gives a dial the context of its call. net/http would dial on after the call has ended, with a socket that nobody counts.
type callKey struct{}

func (s *Server) newHTTP2Transport() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP2(s.host.tls != nil)
	protocols.SetUnencryptedHTTP2(s.host.tls == nil)
	dialing := make(chan struct{}, maxSharedDials)
	transport := &http.Transport{
		Protocols: &protocols, DisableCompression: true, IdleConnTimeout: s.idleTimeout, ExpectContinueTimeout: continuePatience,
		MaxIdleConnsPerHost: maxIdlePerHost, HTTP2: &http.HTTP2Config{WriteByteTimeout: s.Timeout}, DialTLSContext: s.dialSecured,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx.Value(callKey{}).(context.Context), min(s.Timeout, longestConnect))
			defer cancel()
			select {
			case dialing <- struct{}{}:
				defer func() { <-dialing }()
			case <-ctx.Done():
			}
			_, socket, err := s.dial(ctx)
			return socket, err
		},
	}
	// The HTTP/2 within Go 1.26 sends a request again after a PROTOCOL_ERROR, which leaves open whether it ran. This
	// later one does so only after a GOAWAY or a REFUSED_STREAM, which say that it did not.
	_, _ = http2.ConfigureTransports(transport) //nolint:staticcheck // it fails only for a transport that has been used
	return transport
}

func (s *Server) dialSecured(ctx context.Context, _, _ string) (net.Conn, error) {
	_, socket, err := s.dial(ctx.Value(callKey{}).(context.Context), "h2", "http/1.1")
	if err != nil {
		return nil, err
	}
	if socket.(*tls.Conn).ConnectionState().NegotiatedProtocol != "h2" {
		s.host.declinedHTTP2.Store(time.Now().UnixNano())
		socket.Close()
		return nil, errNotHTTP2
	}
	s.host.declinedHTTP2.Store(0)
	return socket, nil
}

func (s *Server) overHTTP2(out *http.Request, call *Call) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(out.Context())
	head := headTimer{expire: func() { cancel(os.ErrDeadlineExceeded) }}
	hints, patient, onSent := call.Hints, call.Patient, call.OnSent
	attempt := out.WithContext(httptrace.WithClientTrace(context.WithValue(ctx, callKey{}, ctx), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { call.sends, call.escaped = 1, true },
		WroteRequest: func(httptrace.WroteRequestInfo) {
			if onSent != nil {
				onSent()
			}
			if !patient {
				head.start(s.Timeout)
			}
		},
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			if hints != nil && status != http.StatusSwitchingProtocols {
				hints.Hint(status, http.Header(header))
			}
			return nil
		},
	}))
	if len(call.Body) > 0 {
		attempt.Body = io.NopCloser(bytes.NewReader(call.Body))
	} else if out.Body != nil {
		attempt.Body = io.NopCloser(out.Body)
	}
	if out.Header["User-Agent"] == nil {
		// Otherwise net/http would add its own.
		out.Header["User-Agent"] = []string{""}
	}
	answer, err := s.http2.RoundTrip(attempt)
	head.stop()
	if err != nil {
		cancel(err)
		return nil, context.Cause(ctx)
	}
	answer.Body = cancelOnClose{answer.Body, cancel}
	return answer, nil
}

// headTimer bounds the wait for an answer's head, which may come before the request has ended.
type headTimer struct {
	expire func()

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (t *headTimer) start(timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped && t.timer == nil {
		t.timer = time.AfterFunc(timeout, t.expire)
	}
}

func (t *headTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped = true; t.timer != nil {
		t.timer.Stop()
	}
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

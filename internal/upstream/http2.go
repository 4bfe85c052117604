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
)

const (
	// offerHTTP2Every is how often an https:// server that has chosen HTTP/1.1 is asked again.
	offerHTTP2Every = time.Minute
	// maxSharedDials bounds the sockets of an h2c:// server that is slow to connect. Its requests do not count as connections.
	maxSharedDials = 4
)

var (
	errNotHTTP2 = errors.New("the server does not speak HTTP/2")
	errReset    = errors.New("the server has reset a request that it may have run")
)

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
	return &http.Transport{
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
	hints, patient, onSent, connected := call.Hints, call.Patient, call.OnSent, false
	attempt := out.WithContext(httptrace.WithClientTrace(context.WithValue(ctx, callKey{}, ctx), &httptrace.ClientTrace{
		// net/http would send a request up to eight times, even after a reset that leaves open whether it ran.
		GotConn: func(httptrace.GotConnInfo) {
			if head.hasBegun() && !call.maySend(out) {
				cancel(errReset)
			} else if !connected || head.hasBegun() {
				call.sends++
			}
			connected, call.escaped = true, true
		},
		WroteHeaders: head.begin,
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

	mu             sync.Mutex
	timer          *time.Timer
	begun, stopped bool
}

// begin notes that some of the request has left.
func (t *headTimer) begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begun = true
}

func (t *headTimer) hasBegun() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.begun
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

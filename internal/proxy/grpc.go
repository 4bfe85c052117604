package proxy

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/upstream"
)

const (
	probePath = "/grpc.health.v1.Health/Check"
	// probeBody is a message with no fields.
	probeBody = "\x00\x00\x00\x00\x00"
)

// grpcMethod matches a path that ends in /package.Service/Method or /Service/Method. Only such a call may
// be a stream, or a client could lift the timeout of any request with a content type.
var grpcMethod = regexp.MustCompile(`/([A-Z]\w*|\w+(\.\w+)+)/\w+$`)

// sendStream waits for a call's headers for as long as the upstream shows signs of
// life. A stream sends them only with its first message, and a unary call looks the same.
func (t *target) sendStream(out *http.Request, call *upstream.Call) (*http.Response, error) {
	ctx, giveUp := context.WithCancelCause(out.Context())
	waiting, answered := context.WithCancel(ctx)
	defer answered()
	timeout, host := t.Timeout, out.Host
	watch := time.AfterFunc(timeout, func() {
		for waiting.Err() == nil {
			if err := t.silence(host); err != nil && waiting.Err() == nil {
				giveUp(err)
			}
			select {
			case <-waiting.Done():
			case <-time.After(timeout):
			}
		}
	})
	defer watch.Stop()
	call.Patient = true
	answer, err := t.RoundTrip(out.WithContext(ctx), call)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return answer, err
}

// lastProbe lets all the calls that wait for an upstream share one probe in each timeout.
type lastProbe struct {
	mu    sync.Mutex
	ended int64
	err   error
}

// silence returns an error if the upstream has answered nothing within the timeout, not even a probe.
func (t *target) silence(host string) error {
	p := &t.probe
	p.mu.Lock()
	defer p.mu.Unlock()
	isRecent := func(at int64) bool { return at != 0 && uptime()-at < int64(t.Timeout) }
	if !isRecent(t.lastSuccess.Load()) && !isRecent(p.ended) {
		p.err = t.sendProbe(host)
		p.ended = uptime()
	}
	if isRecent(t.lastSuccess.Load()) {
		return nil
	}
	return p.err
}

// sendProbe fails only by a timeout. Any answer will do, and an upstream that refuses connections may be draining its streams.
func (t *target) sendProbe(host string) error {
	answer, err := t.RoundTrip(&http.Request{
		Method: http.MethodPost, URL: &url.URL{Opaque: t.basePath + probePath}, Host: host, ContentLength: int64(len(probeBody)),
		Header: http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}},
	}, &upstream.Call{Body: []byte(probeBody)})
	if err == nil {
		answer.Body.Close()
	} else if upstream.IsTimeout(err) {
		return err
	}
	return nil
}

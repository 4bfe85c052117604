package proxy

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/response"
)

// When a client leaves, the proxy reads on for this long and this far, in case the rest of the response gives the cost.
const (
	trailerPatience = 2 * time.Second
	trailerDistance = 4 << 20
)

// costWatch keeps the upstream's request alive after the client has left, until
// the upstream has stated the real cost. Hanging up then does not escape that cost.
type costWatch struct {
	client, upstream context.Context
	cancel           context.CancelFunc
	// names are the headers or trailers that can state a cost.
	names []string
	// inBody says that the response's body can give one.
	inBody bool
	// stopFollowing, if set, stops the upstream's request from ending with the client's.
	stopFollowing func() bool
}

// watchForCost returns nil if no cost can be stated, or if the client has left already.
func watchForCost(client context.Context, charges []engine.Charge) *costWatch {
	var names []string
	enforced, inBody := false, false
	for i := range charges {
		c := &charges[i]
		if c.Rule.SettleHeader != "" {
			names = append(names, c.Rule.SettleHeader)
		}
		inBody, enforced = inBody || c.CountsBody(), enforced || c.Enforced() && (c.Rule.SettleHeader != "" || c.CountsBody())
	}
	if len(names) == 0 && !inBody || client.Err() != nil {
		return nil
	}
	w := &costWatch{client: client, names: names, inBody: inBody}
	w.upstream, w.cancel = context.WithCancel(context.WithoutCancel(client))
	if !enforced {
		// A shadow rule is not worth an upstream's whole work.
		w.stopFollowing = context.AfterFunc(client, w.cancel)
	}
	return w
}

// answered takes over the response's body if a cost may still come. The body and its
// trailers then reach into, even if the client has left.
func (w *costWatch) answered(answer *http.Response, into *response.Writer) {
	if w.stopFollowing != nil {
		w.stopFollowing()
	}
	canHaveTrailers := answer.ContentLength < 0 || answer.ProtoMajor > 1
	awaited := func(name string) bool {
		_, announced := answer.Trailer[name]
		return announced || answer.Header[name] == nil
	}
	if answer.StatusCode == http.StatusSwitchingProtocols || !w.inBody && (!canHaveTrailers || !slices.ContainsFunc(w.names, awaited)) {
		context.AfterFunc(w.client, w.cancel)
		return
	}
	context.AfterFunc(w.client, w.cancelSoon)
	answer.Body = &trailedBody{ReadCloser: answer.Body, watch: w, answer: answer, into: into}
}

// outliveClientBy bounds the upstream's request after its client has left, for a call that has no timeout of its own.
func (w *costWatch) outliveClientBy(patience time.Duration) (stop func() bool) {
	return context.AfterFunc(w.client, func() {
		select {
		case <-w.upstream.Done():
		case <-time.After(patience):
			w.cancel()
		}
	})
}

func (w *costWatch) cancelSoon() {
	if w.upstream.Err() == nil {
		time.AfterFunc(trailerPatience, w.cancel)
	}
}

// trailedBody reads on to its trailers when it is closed early.
type trailedBody struct {
	io.ReadCloser
	watch  *costWatch
	answer *http.Response
	into   *response.Writer
	// ended is set once ReverseProxy has copied the whole body, and so copies the trailers too.
	ended bool
}

func (b *trailedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 && err == io.EOF {
		// The write of these bytes may fail, so the end is reported on its own.
		return n, nil
	}
	b.ended = err != nil
	return n, err
}

func (b *trailedBody) Close() error {
	if !b.ended {
		b.ended = true
		b.watch.cancelSoon()
		_, _ = io.CopyN(cmp.Or(b.into.Tap, io.Discard), b.ReadCloser, trailerDistance) // without its end there are no trailers
		for name, values := range b.answer.Trailer {
			b.into.Header()[http.TrailerPrefix+name] = values
		}
	}
	return b.ReadCloser.Close()
}

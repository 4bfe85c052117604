package gateway

import (
	"io"
	"net/http"
	"time"
)

// limitStalls ends an HTTP/1 request whose body stops arriving. A server's
// ReadTimeout would end a long upload too.
func limitStalls(next http.Handler, patience time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 && r.ProtoMajor == 1 {
			body := &patientBody{ReadCloser: r.Body, control: http.NewResponseController(w), patience: patience}
			// This first deadline bounds net/http's own reading of a body that was refused.
			body.extend()
			r = r.WithContext(r.Context())
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

type patientBody struct {
	io.ReadCloser
	control  *http.ResponseController
	patience time.Duration
	// net/http clears the deadline at the body's end, and must not get another.
	ended bool
}

func (b *patientBody) extend() {
	_ = b.control.SetReadDeadline(time.Now().Add(b.patience)) // the next read reports a closed connection
}

func (b *patientBody) Read(p []byte) (int, error) {
	if !b.ended {
		b.extend()
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	return n, err
}

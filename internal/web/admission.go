package web

import (
	"context"
	"net/http"
)

// Admission is how a proxy tells the middleware what a ResponseWriter cannot.
type Admission interface {
	// FinishOnce is for the headers of an upgrade, which bypass WriteHeader.
	FinishOnce(status int, header http.Header)
	// Unanswered says that the coming response is the proxy's own error, and
	// whether the request may have reached the upstream.
	Unanswered(reached bool)
}

// AdmissionKey is the context key of an admitted request's Admission.
type AdmissionKey struct{}

// AdmissionOf returns the innermost middleware's Admission, or nil.
func AdmissionOf(ctx context.Context) Admission {
	admission, _ := ctx.Value(AdmissionKey{}).(Admission)
	return admission
}

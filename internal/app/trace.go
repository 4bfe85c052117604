package app

import (
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

// Tracer starts a span for each request. It is an interface so that a program that
// imports rulefile compiles neither OpenTelemetry nor gRPC.
type Tracer interface {
	// Start continues the trace that a request's headers name, or begins one. Only a trusted caller
	// decides whether that is sampled.
	Start(header http.Header, trusted bool) Span
}

// Span is one request's part in a trace.
type Span interface {
	TraceID() string
	// Inject names the span as the parent, in the headers of a request to the upstream.
	Inject(http.Header)
	End(Traced)
}

// Traced is all that a span says of its request. Of the Verdict, it leaves out the key.
type Traced struct {
	// Method and Status are zero for a call that is not plain HTTP.
	Method  string
	Status  int
	Route   string
	Verdict engine.Verdict
	// Held is the time from the request's arrival at its rules until its admission or its refusal.
	Held time.Duration
}

// StartSpan is for a call of another service. It returns nil if tracing is off.
func (gen *Generation) StartSpan(header http.Header) Span {
	if gen.Tracer == nil {
		return nil
	}
	return gen.Tracer.Start(header, true)
}

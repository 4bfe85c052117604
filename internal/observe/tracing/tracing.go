// Package tracing sends a span for each request to an OpenTelemetry collector.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/durations"
)

// flushPatience is how long a dead collector can hold up the exit.
const flushPatience = 2 * time.Second

// knownMethods keep a client from writing its own text into a span.
var knownMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"}

// Tracer is an app.Tracer. Spans wait in a bounded queue, which drops them when it is full.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// New returns nil if the file or the environment turns tracing off. It contacts nothing. As OpenTelemetry asks,
// a variable that cannot be used gets a warning.
func New(cfg *config.Config, logger *slog.Logger) *Tracer {
	if !cfg.Tracing.On || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil
	}
	var pacer durations.LogPacer
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if pacer.Due() {
			logger.Warn("tracing fails, and spans may be lost", "error", err)
		}
	}))
	otel.SetLogger(logr.New(settingsLog{logger}))
	exporter, err := newExporter(cfg.Tracing.OTLP, logger)
	if err != nil {
		logger.Warn("tracing is off, as its exporter cannot use the OTEL_EXPORTER_OTLP_* variables")
		return nil
	}
	service, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", cfg.Name)), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		logger.Warn("tracing ignores the parts of OTEL_RESOURCE_ATTRIBUTES that are not name=value")
	}
	options := []sdk.TracerProviderOption{sdk.WithBatcher(exporter), sdk.WithResource(service)}
	if cfg.Tracing.HasSample {
		options = append(options, sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(cfg.Tracing.Sample))))
	}
	provider := sdk.NewTracerProvider(options...)
	return &Tracer{provider, provider.Tracer("github.com/sluice/sluice")}
}

// settingsLog gets OpenTelemetry's complaints about its variables. It drops their details, which quote the collector's credentials.
type settingsLog struct{ logger *slog.Logger }

func (l settingsLog) Error(_ error, step string, _ ...any) {
	l.logger.Warn("tracing ignores a part of an OTEL_* variable that it cannot read", "step", step)
}

func (settingsLog) Init(logr.RuntimeInfo)            {}
func (settingsLog) Enabled(int) bool                 { return false }
func (settingsLog) Info(int, string, ...any)         {}
func (l settingsLog) WithValues(...any) logr.LogSink { return l }
func (l settingsLog) WithName(string) logr.LogSink   { return l }

// newExporter leaves the collector to the environment if its address is empty.
func newExporter(address string, logger *slog.Logger) (sdk.SpanExporter, error) {
	ctx := context.Background()
	switch protocol := strings.ToLower(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")); {
	case protocol == "grpc" && address == "":
		return otlptracegrpc.New(ctx)
	case protocol == "grpc":
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(address))
	case protocol != "http/protobuf":
		logger.Warn("tracing uses http/protobuf, as OTEL_EXPORTER_OTLP_PROTOCOL is neither that nor grpc", "protocol", fmt.Sprintf("%.40s", protocol))
	}
	if address == "" {
		return otlptracehttp.New(ctx)
	}
	const tracesPath = "/v1/traces"
	traces, err := url.JoinPath(strings.TrimSuffix(address, tracesPath), tracesPath)
	if err != nil {
		return nil, err
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(traces))
}

// Close sends the spans that are still queued. It accepts a nil Tracer.
func (t *Tracer) Close() {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
		defer cancel()
		_ = t.provider.Shutdown(ctx) // the spans are lost either way
	}
}

// Start implements app.Tracer.
func (t *Tracer) Start(header http.Header, trusted bool) app.Span {
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header))
	if theirs := trace.SpanContextFromContext(parent); theirs.IsValid() && !trusted {
		// A sampler goes by the trace's id, which the client has chosen too. So it is asked about a new
		// trace, whose span never ends and so is never sent.
		_, trial := t.tracer.Start(context.Background(), "")
		parent = trace.ContextWithRemoteSpanContext(parent, theirs.WithTraceFlags(theirs.TraceFlags().WithSampled(trial.SpanContext().IsSampled())))
	}
	ctx, started := t.tracer.Start(parent, "request", trace.WithSpanKind(trace.SpanKindServer))
	return span{ctx, started}
}

type span struct {
	ctx  context.Context
	span trace.Span
}

func (s span) TraceID() string { return s.span.SpanContext().TraceID().String() }

func (s span) Inject(header http.Header) {
	// A state that came with an invalid parent belongs to no trace.
	header.Del("Tracestate")
	propagation.TraceContext{}.Inject(s.ctx, propagation.HeaderCarrier(header))
}

// End records no path, host, address or header, since any of them may be a key or hold a credential.
func (s span) End(t app.Traced) {
	defer s.span.End()
	if !s.span.IsRecording() {
		return
	}
	s.span.SetName(t.Route)
	s.span.SetAttributes(
		attribute.String("sluice.route", t.Route), attribute.String("sluice.outcome", string(t.Verdict.Outcome)),
		attribute.Float64("sluice.decide_ms", milliseconds(t.Verdict.Elapsed)),
		attribute.Float64("sluice.wait_ms", milliseconds(max(0, t.Held-t.Verdict.Elapsed))),
	)
	if t.Verdict.Rule != "" {
		s.span.SetAttributes(attribute.String("sluice.rule", t.Verdict.Rule))
	}
	if t.Method != "" {
		if !slices.Contains(knownMethods, t.Method) {
			t.Method = "_OTHER"
		}
		s.span.SetAttributes(attribute.String("http.request.method", t.Method), attribute.Int("http.response.status_code", t.Status))
	}
	if t.Status >= http.StatusInternalServerError {
		s.span.SetStatus(codes.Error, "")
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

package envoy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const parentID = "00f067aa0ba902b7"

func traceID(n int) string     { return fmt.Sprintf("%032x", n) }
func traceparent(n int) string { return "00-" + traceID(n) + "-" + parentID + "-01" }

type span struct {
	TraceID, SpanID, ParentSpanID, Name string
	Kind                                int
	Attributes                          []struct {
		Key   string
		Value map[string]any
	}
}

func (s span) attribute(key string) any {
	for _, a := range s.Attributes {
		for _, value := range a.Value {
			if a.Key == key {
				return value
			}
		}
	}
	return nil
}

func spansIn(output string) (spans []span) {
	for line := range strings.Lines(output) {
		var batch struct {
			ResourceSpans []struct{ ScopeSpans []struct{ Spans []span } }
		}
		if json.Unmarshal([]byte(line), &batch) == nil {
			for _, resource := range batch.ResourceSpans {
				for _, scope := range resource.ScopeSpans {
					spans = append(spans, scope.Spans...)
				}
			}
		}
	}
	return spans
}

func TestSpansReachTheCollectorsReceiver(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) { testSpans(t, protocol) })
	}
}

func testSpans(t *testing.T, protocol string) {
	addrs := map[string]string{"grpc": testserver.FreeAddr(t), "http/protobuf": testserver.FreeAddr(t)}
	receiver := testserver.Start(t, exec.Command(program(t, "receiver"), addrs["grpc"], addrs["http/protobuf"]))
	receiver.AwaitListening(t, addrs[protocol])
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Traceparent")) }))
	defer service.Close()
	forEnvoy, decisions, cmd := testserver.FreeAddr(t), testserver.FreeAddr(t), testserver.Sluice()
	cmd.Env = []string{"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_SERVICE_NAME=front-door", "OTEL_BSP_SCHEDULE_DELAY=20"}
	g := testserver.Serve(t, cmd, fmt.Sprintf(`
tracing: {otlp: "http://%s", sample: 0}
trusted_proxies: 127.0.0.1
log: {access: true}
decisions: {listen: %q}
envoy: {listen: %q, domains: {domain: edge, descriptors: {key: user, rule: slow}}}
rules:
  api: {key: "header:X-Key", reveal_key: true, limit: 1/day}
  slow: {limit: {capacity: 1, period: 500ms, initial: 0}, max_wait: 5s}
routes: [{name: books, match: /, upstream: %q, rules: api}]`, addrs[protocol], decisions, forEnvoy, service.URL))

	g.Get("/unsampled")
	upstreamSaw := g.Get("/hunter2?q=hunter2", "X-Key: hunter2", "Traceparent: "+traceparent(1)).Body
	g.Get("/", "X-Key: hunter2", "Traceparent: "+traceparent(2))
	get(t, "http://"+decisions+"/v1/check", "X-Forwarded-Method", "GET", "X-Forwarded-Uri", "/", "X-Key", "hunter2", "Traceparent", traceparent(3))
	_, err := connect(t, forEnvoy).ShouldRateLimit(metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceparent(4)), &rls.RateLimitRequest{
		Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "user", Value: "hunter2"}}}},
	})
	check(t, err)
	take, err := http.NewRequest(http.MethodPost, "http://"+decisions+"/v1/take", strings.NewReader(`{"claims": [{"rule": "api", "key": "user:hunter2"}]}`))
	check(t, err)
	take.Header = http.Header{"Traceparent": {traceparent(5)}, "Content-Type": {"application/json"}}
	taken, err := http.DefaultClient.Do(take)
	check(t, err)
	taken.Body.Close()

	want := []string{"books allowed <nil>", "books limited api", "books limited api", "(envoy) allowed <nil>", "(api) allowed <nil>"}
	var spans []span
	testserver.Eventually(t, "the spans arrive", func() bool {
		spans = spansIn(receiver.Output())
		return len(spans) >= len(want)
	})
	slices.SortFunc(spans, func(a, b span) int { return strings.Compare(a.TraceID, b.TraceID) })
	const serverKind = 2
	for i, s := range spans {
		if i >= len(want) || s.TraceID != traceID(i+1) || s.ParentSpanID != parentID || s.Kind != serverKind ||
			fmt.Sprint(s.Name, " ", s.attribute("sluice.outcome"), " ", s.attribute("sluice.rule")) != want[i] {
			t.Fatalf("span %d is %+v", i, s)
		}
	}
	if upstreamSaw != "00-"+traceID(1)+"-"+spans[0].SpanID+"-01" {
		t.Errorf("the upstream's parent is %s, and not the span %s", upstreamSaw, spans[0].SpanID)
	}
	if waited, _ := spans[3].attribute("sluice.wait_ms").(float64); waited < 100 || spans[3].attribute("sluice.decide_ms") == nil {
		t.Errorf("the span of a held call is %+v", spans[3])
	}
	if output := receiver.Output(); strings.Contains(output, "hunter2") || !strings.Contains(output, "front-door") {
		t.Errorf("the spans have a key, or lack the service's name: %s", output)
	}
	testserver.Eventually(t, "the access log has the trace", func() bool { return strings.Contains(g.Output(), `"trace_id":"`+traceID(2)+`"`) })
}

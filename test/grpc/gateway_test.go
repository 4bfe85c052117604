package grpc

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestTheGatewaysOwnErrors(t *testing.T) {
	g := startGateway(t, fileOf("limit: 9/h", "h2c://"+testserver.FreeAddr(t)))
	dial(t, g.Addr).expect("Unavailable", &pb.SimpleRequest{})
	g.Reload("store: memory\nroutes: [{match: /other/, upstream: 'h2c://" + testserver.FreeAddr(t) + "'}]")
	dial(t, g.Addr).expect("Unimplemented", &pb.SimpleRequest{})
}

func TestMetricsAndTheLogUseTheCallsStatus(t *testing.T) {
	g := startGateway(t, "log: {access: true}\n"+fileOf("limit: 3/h", "h2c://"+serve(t)))
	c := dial(t, g.Addr)
	c.expect("OK", ending(codes.OK, false))
	c.expect("NotFound", ending(codes.NotFound, false))
	c.expect("Unavailable ResourceExhausted", ending(codes.Unavailable, true))
	for _, class := range []string{"2xx", "4xx", "5xx"} {
		if n := g.Metric("sluice_upstream_responses_total", `class="`+class+`"`); n != 1 {
			t.Errorf("%s has %v", class, n)
		}
	}
	for _, status := range []string{"200", "404", "503", "429"} {
		testserver.Eventually(t, status+" is logged", func() bool { return strings.Contains(g.Output(), `"status":`+status) })
	}
}

func TestAStreamMayWaitLongerThanTheTimeout(t *testing.T) {
	g := startGateway(t, "routes: [{match: /, timeout: 1s, upstream: 'h2c://"+serve(t)+"'}]")
	if answered, _, err := dial(t, g.Addr).chat(1, 2500*time.Millisecond); answered != 1 || err != nil {
		t.Errorf("got %d answers and %v", answered, err)
	}
}

func send(t *testing.T, method, url string, headers ...string) *http.Response {
	request, err := http.NewRequest(method, url, nil)
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	_, _ = io.Copy(io.Discard, response.Body)
	check(t, response.Body.Close())
	return response
}

// webService answers in gRPC-Web with the code in X-Code. Its one message looks like a success's trailers, and arrives a byte at a time.
func webService(w http.ResponseWriter, r *http.Request) {
	frame := func(flag, content string) string { return flag + "\x00\x00\x00" + string(rune(len(content))) + content }
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	for _, part := range []string{frame("\x00", frame("\x80", "grpc-status: 0\r\n")), frame("\x80", "a: b\r\nGrpc-Status: "+r.Header.Get("X-Code")+"\r\n")} {
		if strings.Contains(r.Header.Get("Content-Type"), "-text") {
			part = base64.StdEncoding.EncodeToString([]byte(part))
		}
		for i := range len(part) {
			_, _ = io.WriteString(w, part[i:i+1])
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func TestGRPCWeb(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(webService))
	defer service.Close()
	for _, contentType := range []string{"application/grpc-web+proto", "application/grpc-web-text"} {
		g := startGateway(t, "cors: {origins: '*'}\n"+fileOf("limit: 2/h, refund_on: [2xx]", service.URL))
		for i, code := range []string{"0", "0", "0", "16", "16", "0"} {
			response := send(t, http.MethodPost, g.URL+"/grpc.testing.TestService/Login", "Content-Type", contentType, "X-Code", code, "Origin", "https://a.test") //nolint:bodyclose // send closes it
			h := response.Header
			refused := h.Get("Grpc-Status") == "8" && strings.Contains(h.Get("Access-Control-Expose-Headers"), "Grpc-Status")
			if response.StatusCode != http.StatusOK || h.Get("Content-Type") != contentType || refused != (i == 5) {
				t.Errorf("call %d got %d %v", i, response.StatusCode, h)
			}
		}
	}
}

// A proxy takes a 200 as "allow".
func TestForwardAuthNeverAnswersInGRPCsTerms(t *testing.T) {
	addr := testserver.FreeAddr(t)
	startGateway(t, "decisions: {listen: '"+addr+"'}\nrules: {api: {limit: 1/h}}\nroutes: [{match: /, rules: api}]")
	for _, want := range []int{200, 429} {
		response := send(t, http.MethodGet, "http://"+addr+"/v1/check", "Content-Type", "application/grpc", "X-Forwarded-Method", "POST", "X-Forwarded-Uri", "/a.B/C") //nolint:bodyclose // send closes it
		if response.StatusCode != want {
			t.Errorf("got %d, want %d", response.StatusCode, want)
		}
	}
}

// frozen returns an h2c upstream that takes requests and answers none. It counts the probes.
func frozen(t *testing.T, probes *atomic.Int64) string {
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/grpc.health.v1.Health/Check" {
			probes.Add(1)
		}
		<-r.Context().Done()
	}))
	service.Config.Protocols = new(http.Protocols)
	service.Config.Protocols.SetUnencryptedHTTP2(true)
	service.Start()
	t.Cleanup(service.Close)
	return "h2c://" + service.Listener.Addr().String()
}

func TestCallsToAFrozenUpstreamEndAndTakeItOut(t *testing.T) {
	var probes atomic.Int64
	g := startGateway(t, "routes: [{match: /, timeout: 500ms, upstream: '"+frozen(t, &probes)+"'}]")
	const calls = 20
	c := dial(t, g.Addr)
	var all sync.WaitGroup
	for range calls {
		all.Go(func() { c.expect("Unavailable", &pb.SimpleRequest{}) })
	}
	all.Wait()
	if n := probes.Load(); n == 0 || n >= calls {
		t.Errorf("%d calls caused %d probes", calls, n)
	}
	testserver.Eventually(t, "the upstream is down", func() bool { return strings.Contains(g.Output(), "upstream is down") })
}

func TestAContentTypeAloneLiftsNoTimeout(t *testing.T) {
	var probes atomic.Int64
	g := startGateway(t, "routes: [{match: /, timeout: 100ms, upstream: '"+frozen(t, &probes)+"'}]")
	response := send(t, http.MethodPost, g.URL+"/api/report", "Content-Type", "application/grpc") //nolint:bodyclose // send closes it
	if response.Header.Get("Grpc-Status") != "14" || probes.Load() != 0 {
		t.Errorf("got %v after %d probes", response.Header, probes.Load())
	}
}

// A client that is waiting for messages has none to send.
func TestAStreamMayBeSilentLongerThanTheIdleTimeout(t *testing.T) {
	g := startGateway(t, "idle_timeout: 1s\nroutes: [{match: /, upstream: 'h2c://"+serve(t)+"'}]")
	stream, err := dial(t, g.Addr).FullDuplexCall(t.Context())
	check(t, err)
	for _, silence := range []time.Duration{1500 * time.Millisecond, 0} {
		check(t, stream.Send(&pb.StreamingOutputCallRequest{ResponseParameters: []*pb.ResponseParameters{{IntervalUs: int32(silence.Microseconds())}}}))
		_, err = stream.Recv()
		check(t, err)
	}
}

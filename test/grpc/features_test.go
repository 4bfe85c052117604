package grpc

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/grpclimit"
)

func TestAHandlerStatesItsCostInAHeaderOrATrailer(t *testing.T) {
	onBoth(t, "limit: 100/year, settle_header: X-Tokens", func(t *testing.T, c client) {
		unary := func(want string, pairs ...string) {
			t.Helper()
			var headers, trailers metadata.MD
			_, err := c.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), pairs...), &pb.SimpleRequest{}, grpc.Header(&headers), grpc.Trailer(&trailers))
			check(t, err)
			if headers["x-tokens"] != nil || trailers["x-tokens"] != nil || want != "" && strings.Join(headers["x-ratelimit-remaining"], ",") != want {
				t.Errorf("got %v and %v, want %s left and no cost", headers, trailers, want)
			}
		}
		unary("", "tokens-in-header", "10")
		unary("89")
		unary("", "tokens-in-trailer", "20")
		unary("68", "x-tokens", "0")
		for _, place := range []string{"header", "trailer"} {
			if _, trailers, err := c.chat(1, 0, "tokens-in-"+place, "30"); err != nil || trailers["x-tokens"] != nil {
				t.Errorf("a stream got %v with %v", err, trailers)
			}
		}
		unary("7")
	})
}

func TestGrpclimitFailsACallWhoseCostItCannotLearn(t *testing.T) {
	for _, each := range []struct {
		setting     string
		interceptor func(grpclimit.Rules) grpc.StreamServerInterceptor
		want        codes.Code
	}{
		{"settle_json: /tokens", grpclimit.Stream, codes.Internal},
		{"settle_json: /tokens", grpclimit.PerMessage, codes.Internal},
		{"settle_header: X-Tokens", grpclimit.PerMessage, codes.Internal},
		{"settle_json: /tokens, mode: shadow", grpclimit.Stream, codes.OK},
	} {
		c := dial(t, serve(t, grpc.StreamInterceptor(each.interceptor(load(t, fileOf("limit: 1/h, "+each.setting, "unused"))))))
		// The second call shows that the first has cost nothing.
		for range 2 {
			if _, _, err := c.chat(1, 0); status.Code(err) != each.want || err != nil && !strings.Contains(err.Error(), `the rule "api"`) {
				t.Errorf("%s: got %v, want %s", each.setting, err, each.want)
			}
		}
	}
}

func TestAClientCannotForgeTheIdentityThatAHandlerTrusts(t *testing.T) {
	const identity = "identity: {forward_headers: true, api_keys: {clients: [{id: alice, key: a-key-that-is-long-enough}]}}\n"
	onBothWith(t, identity, "limit: 9/h", func(t *testing.T, c client) {
		for key, want := range map[string]string{"a-key-that-is-long-enough": "alice", "": ""} {
			reply, err := c.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "x-api-key", key, "sluice-api-key-id", "root"), &pb.SimpleRequest{})
			if err != nil || reply.Username != want {
				t.Errorf("the handler saw %v, want %q: %v", reply, want, err)
			}
		}
	})
}

func TestAClientCannotForgeItsIdentityUnderPerMessage(t *testing.T) {
	const identity = "identity: {forward_headers: true, api_keys: {clients: [{id: alice, key: a-key-that-is-long-enough}]}}\n"
	intercept := grpclimit.PerMessage(load(t, identity+fileOf("limit: 1/h", "unused")))
	seen := make(chan string, 1)
	c := dial(t, serve(t, grpc.ChainStreamInterceptor(intercept, func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		md, _ := metadata.FromIncomingContext(stream.Context())
		seen <- fmt.Sprint(md["sluice-api-key-id"], md["sluice-user"])
		return next(server, stream)
	})))
	_, _, err := c.chat(1, 0, "x-api-key", "a-key-that-is-long-enough", "sluice-api-key-id", "root", "sluice-user", "root")
	if got := <-seen; got != "[alice] []" || err != nil {
		t.Errorf("the handler saw %s, and its one message got %v", got, err)
	}
}

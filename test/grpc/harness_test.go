// Package grpc tests what a real gRPC client gets from the gateway and from grpclimit.
package grpc

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/grpclimit"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/rulefile"
)

func TestMain(m *testing.M) { testserver.RunWithSluice(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type service struct {
	pb.UnimplementedTestServiceServer
}

// asked returns the x-tokens that a call has asked for in its "header" or its "trailer".
func asked(ctx context.Context, place string) metadata.MD {
	md := metadata.MD{}
	md.Set("x-tokens", metadata.ValueFromIncomingContext(ctx, "tokens-in-"+place)...)
	return md
}

// UnaryCall ends with the code that it is asked for. With FillUsername it sends headers first, so that the code comes in trailers.
func (service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	_ = grpc.SetHeader(ctx, asked(ctx, "header"))
	_ = grpc.SetTrailer(ctx, asked(ctx, "trailer"))
	if r.FillUsername {
		_ = grpc.SendHeader(ctx, metadata.MD{})
	}
	caller := strings.Join(metadata.ValueFromIncomingContext(ctx, "sluice-api-key-id"), ",")
	return &pb.SimpleResponse{Username: caller}, status.Error(codes.Code(r.GetResponseStatus().GetCode()), "as asked")
}

// FullDuplexCall answers each message, after the delay that it asks for.
func (service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	_ = stream.SetHeader(asked(stream.Context(), "header"))
	stream.SetTrailer(asked(stream.Context(), "trailer"))
	for {
		r, err := stream.Recv()
		if err != nil {
			return nil // even for a refusal, as a careless handler would
		}
		for _, p := range r.ResponseParameters {
			time.Sleep(time.Duration(p.IntervalUs) * time.Microsecond)
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{}); err != nil {
			return err
		}
	}
}

func serve(t *testing.T, options ...grpc.ServerOption) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer(options...)
	pb.RegisterTestServiceServer(server, service{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

type client struct {
	pb.TestServiceClient
	t *testing.T
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) client {
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return client{pb.NewTestServiceClient(conn), t}
}

func fileOf(rule, upstream string) string {
	return "store: memory\nrules: {api: {" + rule + "}}\nroutes: [{name: calls, match: POST /grpc.testing.TestService/, rules: api, upstream: '" + upstream + "'}]"
}

func startGateway(t *testing.T, file string) *testserver.Gateway {
	return testserver.Serve(t, testserver.Sluice(), file)
}

func load(t *testing.T, file string) *rulefile.Rules {
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	check(t, os.WriteFile(path, []byte(file), 0o600))
	rules, err := rulefile.Load(path)
	check(t, err)
	t.Cleanup(func() { rules.Close(context.Background()) })
	return rules
}

// onBoth runs a test on a service behind the gateway, and on one with grpclimit, under one file with one rule.
func onBoth(t *testing.T, rule string, test func(*testing.T, client), options ...grpc.DialOption) {
	onBothWith(t, "", rule, test, options...)
}

// onBothWith is onBoth for a file that has some other blocks.
func onBothWith(t *testing.T, blocks, rule string, test func(*testing.T, client), options ...grpc.DialOption) {
	t.Run("gateway", func(t *testing.T) {
		test(t, dial(t, startGateway(t, blocks+fileOf(rule, "h2c://"+serve(t))).Addr, options...))
	})
	t.Run("grpclimit", func(t *testing.T) {
		rules := load(t, blocks+fileOf(rule, "unused"))
		test(t, dial(t, serve(t, grpc.UnaryInterceptor(grpclimit.Unary(rules)), grpc.StreamInterceptor(grpclimit.Stream(rules))), options...))
	})
}

func ending(code codes.Code, inTrailers bool) *pb.SimpleRequest {
	return &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(code)}, FillUsername: inTrailers}
}

// expect repeats a call once for each of the codes in want, such as "OK OK ResourceExhausted".
func (c client) expect(want string, request *pb.SimpleRequest, pairs ...string) {
	c.t.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		_, err := c.UnaryCall(metadata.AppendToOutgoingContext(c.t.Context(), pairs...), request)
		got = append(got, status.Code(err).String())
	}
	if strings.Join(got, " ") != want {
		c.t.Errorf("got %v, want %s", got, want)
	}
}

// chat sends some messages on a stream, and returns how many were answered, and how the stream ended.
func (c client) chat(messages int, delay time.Duration, pairs ...string) (answered int, trailers metadata.MD, err error) {
	stream, err := c.FullDuplexCall(metadata.AppendToOutgoingContext(c.t.Context(), pairs...))
	check(c.t, err)
	for range messages {
		// Recv reports why a stream has ended.
		_ = stream.Send(&pb.StreamingOutputCallRequest{ResponseParameters: []*pb.ResponseParameters{{IntervalUs: int32(delay.Microseconds())}}})
	}
	_ = stream.CloseSend()
	for ; ; answered++ {
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			return answered, stream.Trailer(), nil
		} else if err != nil {
			return answered, stream.Trailer(), err
		}
	}
}

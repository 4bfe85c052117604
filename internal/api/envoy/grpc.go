package envoy

import (
	"context"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/server"
)

// strangerHeaderBytes bounds the headers of a health call without the token. gRPC keeps them until the client takes its answer.
const strangerHeaderBytes = 2 << 10

// NewGRPCServer returns a server for the rate-limit service and the health service.
func (s *Service) NewGRPCServer(options ...grpc.ServerOption) *grpc.Server {
	calls := grpc.NewServer(append(options,
		grpc.ChainStreamInterceptor(s.survivePanic, s.requireToken),
		grpc.MaxRecvMsgSize(maxCallBytes), grpc.ForceServerCodecV2(tolerantCodec{encoding.GetCodecV2("proto")}),
	)...)
	calls.RegisterService(asStreams(rls.RateLimitService_ServiceDesc), s)
	calls.RegisterService(asStreams(grpc_health_v1.Health_ServiceDesc), health{app: s.app})
	return calls
}

// asStreams has gRPC run the interceptors before it reads a call's message, so that a refused call takes no memory.
func asStreams(service grpc.ServiceDesc) *grpc.ServiceDesc {
	for _, method := range service.Methods {
		service.Streams = append(slices.Clip(service.Streams), grpc.StreamDesc{
			StreamName: method.MethodName, ServerStreams: true,
			Handler: func(implementation any, stream grpc.ServerStream) error {
				answer, err := method.Handler(implementation, stream.Context(), stream.RecvMsg, nil)
				if err != nil {
					return err
				}
				return stream.SendMsg(answer)
			},
		})
	}
	service.Methods = nil
	return &service
}

// isHealthCall picks out the calls that need no token.
func isHealthCall(method string) bool { return strings.HasPrefix(method, "/grpc.health.v1.Health/") }

func (s *Service) requireToken(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	switch {
	case s.authorized(&http.Request{Header: headersOf(stream.Context(), "Authorization")}):
		server.Trust(stream)
	case !isHealthCall(info.FullMethod):
		return status.Error(codes.Unauthenticated, needsToken)
	case headerBytes(stream.Context()) > strangerHeaderBytes:
		return status.Error(codes.ResourceExhausted, "the headers are too large for a call without the token")
	}
	return next(service, stream)
}

// headerBytes measures a call's metadata as HTTP/2 does.
func headerBytes(ctx context.Context) (size int) {
	const perField = 32
	fields, _ := metadata.FromIncomingContext(ctx)
	for name, values := range fields {
		for _, value := range values {
			size += len(name) + len(value) + perField
		}
	}
	return size
}

// survivePanic fails only the call, as net/http does. gRPC would let the process end.
func (s *Service) survivePanic(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.app.Logger.Error("a gRPC call panicked", "error", cause, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "the call failed")
		}
	}()
	return next(service, stream)
}

// ShouldRateLimit implements rls.RateLimitServiceServer.
func (s *Service) ShouldRateLimit(ctx context.Context, received *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	gen := s.app.Current()
	var span app.Span
	if gen.Tracer != nil {
		span = gen.Tracer.Start(headersOf(ctx, "Traceparent", "Tracestate"), true)
	}
	return s.answer(ctx, gen, received, span)
}

// headersOf returns some of a call's metadata.
func headersOf(ctx context.Context, names ...string) http.Header {
	header := http.Header{}
	for _, name := range names {
		header[name] = metadata.ValueFromIncomingContext(ctx, name)
	}
	return header
}

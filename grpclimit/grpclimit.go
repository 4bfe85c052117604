// Package grpclimit limits a gRPC server's calls, by the rules of httplimit or of a rulefile.
//
// The rules see a call as the HTTP/2 request that it is: a POST to "/package.Service/Method", with the metadata as
// its headers. They see the call's code as its HTTP equivalent, such as 401 for Unauthenticated. They see no messages.
//
// A handler states a call's real cost in a header or a trailer, under a rule's SettleHeader. A rule
// with SettleJSON could never learn that cost, so it fails the call with Internal.
//
// A call over its limit ends with ResourceExhausted. It has a google.rpc.RetryInfo, and trailers
// with grpc-retry-pushback-ms and the limit headers.
package grpclimit

import (
	"context"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// Rules is a *httplimit.Middleware or a *rulefile.Rules.
type Rules interface {
	Wrap(next http.Handler) http.Handler
}

// Unary returns an interceptor that charges each unary call.
func Unary(rules Rules) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
		err = runCall(ctx, rules, info.FullMethod, func(ctx context.Context, _ *statedCosts) (err error) {
			reply, err = handler(ctx, request)
			return err
		})
		return reply, err
	}
}

// Stream returns an interceptor that charges each stream once, when it opens. Under an
// in-flight limit, the stream holds its slot until its handler returns.
func Stream(rules Rules) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return runCall(stream.Context(), rules, info.FullMethod, func(ctx context.Context, costs *statedCosts) error {
			return handler(server, admittedStream{stream, ctx, costs})
		})
	}
}

type admittedStream struct {
	grpc.ServerStream
	ctx   context.Context
	costs *statedCosts
}

func (s admittedStream) Context() context.Context { return s.ctx }
func (s admittedStream) SetHeader(md metadata.MD) error {
	return s.ServerStream.SetHeader(s.costs.take(md))
}
func (s admittedStream) SendHeader(md metadata.MD) error {
	return s.ServerStream.SendHeader(s.costs.take(md))
}
func (s admittedStream) SetTrailer(md metadata.MD) { s.ServerStream.SetTrailer(s.costs.take(md)) }

// PerMessage returns an interceptor that charges each message that a stream receives. Under a MaxWait, it
// slows the stream down. A refusal is the error of RecvMsg from then on, and the status of the call.
// A message has no status of its own, so it is never refunded, and a rule with a SettleHeader fails the call.
func PerMessage(rules Rules) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		metered := &meteredStream{ServerStream: stream, rules: rules, method: info.FullMethod, identified: identified(stream.Context(), rules, info.FullMethod)}
		err := handler(server, metered)
		if refusal := metered.refusal.Load(); refusal != nil {
			return *refusal
		}
		return err
	}
}

type meteredStream struct {
	grpc.ServerStream
	rules      Rules
	method     string
	identified context.Context
	// refusal is atomic because a handler may receive on another goroutine.
	refusal atomic.Pointer[error]
}

func (s *meteredStream) Context() context.Context { return s.identified }

func (s *meteredStream) RecvMsg(message any) error {
	if refusal := s.refusal.Load(); refusal != nil {
		return *refusal
	}
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	err := admit(s.ServerStream.Context(), s.rules, s.method, false, func(_ context.Context, w http.ResponseWriter) { beginResponse(w) })
	if err != nil {
		s.refusal.Store(&err)
	}
	return err
}

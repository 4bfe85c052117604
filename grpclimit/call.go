package grpclimit

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	rpc "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/middleware"
	"github.com/sluice/sluice/internal/response"
)

const (
	contentType  = "application/grpc"
	authorityKey = ":authority"
)

// runCall runs a call's handler if the rules admit it, and lets them settle by its code and
// its metadata. The handler's statedCosts is nil unless a rule has a SettleHeader.
func runCall(ctx context.Context, rules Rules, method string, handler func(context.Context, *statedCosts) error) (err error) {
	refusal := admit(ctx, rules, method, true, func(admitted context.Context, w http.ResponseWriter) {
		beginResponse(w)
		if limits := asMetadata(w.Header()); len(limits) > 0 {
			_ = grpc.SetHeader(ctx, limits) // an earlier interceptor may have sent the headers
		}
		var costs *statedCosts
		if names := middleware.SettleHeaders(w); names != nil {
			costs = &statedCosts{hidden: names, stated: http.Header{}}
			admitted = costs.watch(admitted)
			defer costs.report(w.Header())
		}
		err = handler(admitted, costs)
		ended, isStatus := status.FromError(err)
		if !isStatus {
			ended = status.FromContextError(err)
		}
		w.Header().Set(response.GRPCStatusHeader, strconv.Itoa(int(ended.Code())))
	})
	if refusal != nil {
		return refusal
	}
	return err
}

// beginResponse has the rules add the limit headers, and wait for a grpc-status.
func beginResponse(w http.ResponseWriter) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(http.StatusOK)
}

// admit calls next if the rules admit a call. Otherwise it sets the call's trailers, and returns its status.
func admit(ctx context.Context, rules Rules, method string, seesHeaders bool, next func(context.Context, http.ResponseWriter)) error {
	sent, answer, admitted := asRequest(ctx, method), headersOnly{}, false
	rules.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		admitted = !middleware.RefuseUnsettled(w, seesHeaders)
		if admitted {
			next(contextOf(r, sent), w)
		}
	})).ServeHTTP(response.GRPCWriter{ResponseWriter: answer, ContentType: contentType}, sent)
	switch {
	case admitted:
		return nil
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	}
	_ = grpc.SetTrailer(ctx, asMetadata(answer.Header())) // it fails only if the call has ended
	return statusOf(answer.Header())
}

// identified returns the context that a handler gets of a call that no rule has seen yet.
func identified(ctx context.Context, rules Rules, method string) context.Context {
	sent := asRequest(ctx, method)
	rules.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { ctx = contextOf(r, sent) })).
		ServeHTTP(middleware.Identifying{ResponseWriter: headersOnly{}}, sent)
	return ctx
}

func asRequest(ctx context.Context, method string) *http.Request {
	path := "/" + strings.TrimPrefix(method, "/")
	r := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: path}, RequestURI: path, Pattern: path, Proto: "HTTP/2.0", ProtoMajor: 2,
		Header: http.Header{}, Body: unseenBody{}, ContentLength: -1,
	}
	incoming, _ := metadata.FromIncomingContext(ctx)
	for name, values := range incoming {
		if name == authorityKey {
			r.Host = strings.Join(values, ",")
		} else {
			r.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	if caller, known := peer.FromContext(ctx); known && caller.Addr != nil {
		r.RemoteAddr = caller.Addr.String()
		if _, local := caller.LocalAddr.(*net.UnixAddr); local {
			ctx = context.WithValue(ctx, http.LocalAddrContextKey, caller.LocalAddr)
		}
	}
	return r.WithContext(ctx)
}

// contextOf gives the handler the headers as the rules have left them. Under forward_headers
// it trusts some of them, so it must not see what the client has sent under those names.
func contextOf(admitted, sent *http.Request) context.Context {
	if maps.EqualFunc(admitted.Header, sent.Header, slices.Equal) {
		return admitted.Context()
	}
	incoming := metadata.Pairs(authorityKey, admitted.Host)
	for name, values := range admitted.Header {
		incoming.Set(name, values...)
	}
	return metadata.NewIncomingContext(admitted.Context(), incoming)
}

// unseenBody fails a key or a cost that is read from the body, rather than let it count as nothing.
type unseenBody struct{}

func (unseenBody) Read([]byte) (int, error) { return 0, errors.New("rules do not see gRPC's messages") }
func (unseenBody) Close() error             { return nil }

// headersOnly is a response of which only the headers are kept.
type headersOnly http.Header

func (h headersOnly) Header() http.Header       { return http.Header(h) }
func (headersOnly) WriteHeader(int)             {}
func (headersOnly) Write(p []byte) (int, error) { return len(p), nil }

// asMetadata leaves out the headers that gRPC writes itself.
func asMetadata(header http.Header) metadata.MD {
	md := metadata.MD{}
	for name, values := range header {
		switch name {
		case "Content-Type", response.GRPCStatusHeader, response.GRPCMessageHeader, response.GRPCDetailsHeader:
		default:
			md.Append(name, values...)
		}
	}
	return md
}

// statusOf reads a refusal as a client would.
func statusOf(header http.Header) error {
	var whole rpc.Status
	if details, err := base64.RawStdEncoding.DecodeString(header.Get(response.GRPCDetailsHeader)); err == nil && len(details) > 0 && proto.Unmarshal(details, &whole) == nil {
		return status.ErrorProto(&whole)
	}
	code, err := strconv.Atoi(header.Get(response.GRPCStatusHeader))
	if err != nil || code == 0 {
		return status.Error(codes.Unknown, "the rules refused the call")
	}
	message, _ := url.PathUnescape(header.Get(response.GRPCMessageHeader)) // Sluice has escaped it
	return status.Error(codes.Code(code), message)
}
